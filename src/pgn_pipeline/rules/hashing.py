"""One mixing function, for position keys, held-out splits, duplicates and repeatable dice."""

import numpy as np

from pgn_pipeline.rules.jit import Ints, inner, kernel


@inner
def mix(state: int, value: int) -> int:
    """Fold a value into a hash, with SplitMix64's finaliser. Stored splits depend on it: never change it."""
    bits = (np.uint64(state) ^ np.uint64(value)) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(bits ^ bits >> np.uint64(31)))


@inner
def uniform(seed: int, ply: int, stream: int) -> float:
    """A number in [0, 1) that depends on these alone, and so not on how games are batched."""
    return (mix(mix(mix(0, seed), ply), stream) & (1 << 53) - 1) / (1 << 53)


@kernel
def hash_rows(values: Ints, offsets: Ints, keys: Ints) -> None:
    """Fold each row of a ragged array into its key."""
    for row in range(len(keys)):
        key = keys[row]
        for at in range(offsets[row], offsets[row + 1]):
            key = mix(key, values[at])
        keys[row] = key
