"""Languages that are easier to learn forward than backward, after Papadopoulos, Wenger and Hongler."""

import math
from typing import NamedTuple

import numpy as np

from pgn_pipeline.rules.jit import Ints


class Language(NamedTuple):
    rows: Ints  # distinct samples, in a random order
    vocabulary: int
    entropy: float  # of a sample in nats, which is the same in both directions


def prime_products(digits: int, count: int, dice: np.random.Generator) -> Language:
    """p, q and pq, for primes p < q. The product's digits are reversed. Backward, a model must factorise."""
    is_prime = np.arange(10**digits) > 1
    for factor in range(2, math.isqrt(10**digits) + 1):
        is_prime[factor * factor :: factor] = False
    primes = np.flatnonzero(is_prime)
    pairs = math.comb(len(primes), 2)
    numbers = dice.choice(pairs, min(count, pairs), replace=False)
    larger = ((1 + np.sqrt(1 + 8 * numbers)) / 2).astype(np.int64)  # pairs are numbered row by row
    p, q = primes[numbers - larger * (larger - 1) // 2], primes[larger]
    parts = _digits(p, digits, 10)[:, ::-1], _digits(q, digits, 10)[:, ::-1], _digits(p * q, 2 * digits, 10)
    return Language(np.concatenate(parts, 1), 10, math.log(pairs))


def sparse_linear(bits: int, count: int, dice: np.random.Generator) -> Language:
    """x and Ax over GF(2). No bit of Ax needs more than two of x, but the inverse of A is dense."""
    matrix = np.eye(bits, dtype=np.int64) + np.eye(bits, k=-1, dtype=np.int64)
    matrix = matrix[dice.permutation(bits)][:, dice.permutation(bits)]
    x = _digits(dice.choice(2**bits, min(count, 2**bits), replace=False), bits, 2)
    return Language(np.concatenate([x, x @ matrix.T % 2], 1), 2, bits * math.log(2))


def _digits(numbers: Ints, count: int, base: int) -> Ints:
    """The least significant first."""
    return np.asarray(numbers[:, None] // base ** np.arange(count) % base)
