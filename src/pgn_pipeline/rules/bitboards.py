"""Sets of squares as 64-bit integers, a1 in the lowest bit, and what each piece attacks.

They are signed, because numba turns a mix of signed and unsigned into floats. So never shift one to
the right or subtract from it: h8 is the sign bit.
"""

from collections.abc import Iterable

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from pgn_pipeline.rules.jit import Ints, inner

Step = tuple[int, int]  # files, ranks

# The first four run towards higher squares.
DIRECTIONS = ((0, 1), (1, 0), (1, 1), (-1, 1), (0, -1), (-1, 0), (-1, -1), (1, -1))
NORTH, EAST, NORTH_EAST, NORTH_WEST, SOUTH, WEST, SOUTH_WEST, SOUTH_EAST = range(8)
KNIGHT_JUMPS = ((1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2))


def squares(members: Iterable[int]) -> int:
    """The bitboard that holds these squares."""
    return int(np.uint64(sum(1 << square for square in members)).astype(np.int64))


def reachable(square: int, steps: Iterable[Step], reach: int = 1) -> list[int]:
    """The squares that up to `reach` repeats of a step lead to, on an empty board."""
    places = [(square % 8 + x * n, square // 8 + y * n) for x, y in steps for n in range(1, reach + 1)]
    return [8 * rank + file for file, rank in places if 0 <= file < 8 and 0 <= rank < 8]


def _table(steps: tuple[Step, ...], reach: int = 1) -> Ints:
    return np.array([squares(reachable(square, steps, reach)) for square in range(64)], np.int64)


RAYS = np.stack([_table((direction,), 7) for direction in DIRECTIONS])
STRAIGHT_LINES = RAYS[NORTH] | RAYS[EAST] | RAYS[SOUTH] | RAYS[WEST]
DIAGONAL_LINES = RAYS[NORTH_EAST] | RAYS[NORTH_WEST] | RAYS[SOUTH_WEST] | RAYS[SOUTH_EAST]
KING_ATTACKS = _table(DIRECTIONS)
KNIGHT_ATTACKS = _table(KNIGHT_JUMPS)
PAWN_ATTACKS = np.stack([_table(((-1, 1), (1, 1))), _table(((-1, -1), (1, -1)))])  # by colour
FILES = np.array([squares(range(file, 64, 8)) for file in range(8)], np.int64)
RANKS = np.array([squares(range(8 * rank, 8 * rank + 8)) for rank in range(8)], np.int64)
BACK_RANKS = int(RANKS[0] | RANKS[7])
DARK_SQUARES = squares(square for square in range(64) if (square + square // 8) % 2 == 0)
EVERYWHERE = -1
_A1, _H8 = squares([0]), squares([63])


@inner
def lowest(board: int) -> int:
    return int(trailing_zeros(board))


@inner
def without_lowest(board: int) -> int:
    return board ^ (1 << lowest(board))


@inner
def _rising_ray(direction: int, square: int, occupied: int) -> int:
    # The corner stands in for "no blocker": no rising ray leaves it.
    ray = RAYS[direction, square]
    return int(ray ^ RAYS[direction, lowest(ray & occupied | _H8)])


@inner
def _falling_ray(direction: int, square: int, occupied: int) -> int:
    ray = RAYS[direction, square]
    return int(ray ^ RAYS[direction, 63 - leading_zeros(ray & occupied | _A1)])


@inner
def rook_attacks(square: int, occupied: int) -> int:
    return (
        _rising_ray(NORTH, square, occupied)
        | _rising_ray(EAST, square, occupied)
        | _falling_ray(SOUTH, square, occupied)
        | _falling_ray(WEST, square, occupied)
    )


@inner
def bishop_attacks(square: int, occupied: int) -> int:
    return (
        _rising_ray(NORTH_EAST, square, occupied)
        | _rising_ray(NORTH_WEST, square, occupied)
        | _falling_ray(SOUTH_WEST, square, occupied)
        | _falling_ray(SOUTH_EAST, square, occupied)
    )
