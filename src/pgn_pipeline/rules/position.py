"""A position as an immutable value, and how a move changes it."""

from typing import NamedTuple

import numpy as np

from pgn_pipeline.rules.bitboards import (
    BACK_RANKS,
    DIAGONAL_LINES,
    FILES,
    KING_ATTACKS,
    KNIGHT_ATTACKS,
    PAWN_ATTACKS,
    RANKS,
    STRAIGHT_LINES,
    bishop_attacks,
    lowest,
    rook_attacks,
)
from pgn_pipeline.rules.jit import Ints, inlined, inner
from pgn_pipeline.rules.moves import (
    BISHOP,
    KING,
    KNIGHT,
    PAWN,
    QUEEN,
    ROOK,
    WHITE,
    capture_of,
    is_castling,
    origin_of,
    piece_of,
    promotion_of,
    target_of,
)


class Position(NamedTuple):
    pawns: int
    knights: int
    bishops: int
    rooks: int
    queens: int
    kings: int
    ours: int  # the pieces of the side to move
    theirs: int
    turn: int
    castling: int  # the rooks that may still castle
    en_passant: int  # the square that a pawn has just passed over
    clock: int  # plies since a capture or a pawn's move


def _on_back_ranks(files: str) -> int:
    return int(np.bitwise_or.reduce([FILES["abcdefgh".index(file)] for file in files])) & BACK_RANKS


START = Position(
    pawns=int(RANKS[1] | RANKS[6]),
    knights=_on_back_ranks("bg"),
    bishops=_on_back_ranks("cf"),
    rooks=_on_back_ranks("ah"),
    queens=_on_back_ranks("d"),
    kings=_on_back_ranks("e"),
    ours=int(RANKS[0] | RANKS[1]),
    theirs=int(RANKS[6] | RANKS[7]),
    turn=WHITE,
    castling=_on_back_ranks("ah"),
    en_passant=0,
    clock=0,
)


@inner
def load(row: Ints) -> Position:
    return Position(
        row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8], row[9], row[10], row[11]
    )


@inner
def store(position: Position, row: Ints) -> None:
    for field in range(len(position)):
        row[field] = position[field]


@inner
def pieces(position: Position, piece: int) -> int:
    """Both sides' pieces of one kind."""
    return position[piece - PAWN]


@inner
def piece_on(position: Position, square: int) -> int:
    return (
        PAWN * (position.pawns >> square & 1)
        + KNIGHT * (position.knights >> square & 1)
        + BISHOP * (position.bishops >> square & 1)
        + ROOK * (position.rooks >> square & 1)
        + QUEEN * (position.queens >> square & 1)
        + KING * (position.kings >> square & 1)
    )


@inlined
def is_attacked(position: Position, square: int, enemies: int, occupied: int) -> bool:
    """Whether any of `enemies`, which belong to the side that is not to move, attacks the square."""
    steppers = (
        PAWN_ATTACKS[position.turn, square] & position.pawns
        | KNIGHT_ATTACKS[square] & position.knights
        | KING_ATTACKS[square] & position.kings
    )
    if steppers & enemies:
        return True
    straight = (position.rooks | position.queens) & enemies & STRAIGHT_LINES[square]
    if straight and rook_attacks(square, occupied) & straight:
        return True
    diagonal = (position.bishops | position.queens) & enemies & DIAGONAL_LINES[square]
    return bool(diagonal != 0 and bishop_attacks(square, occupied) & diagonal != 0)


@inner
def in_check(position: Position) -> bool:
    king = lowest(position.kings & position.ours)
    return is_attacked(position, king, position.theirs, position.ours | position.theirs)


@inner
def pawn_step(position: Position) -> int:
    return 8 - 16 * position.turn


@inlined
def victim_square(position: Position, move: int) -> int:
    """Where a piece that this move takes would stand: its target, except en passant."""
    target = target_of(move)
    passing = piece_of(move) == PAWN and position.en_passant == 1 << target
    return target - pawn_step(position) if passing else target


@inlined
def play(position: Position, move: int) -> Position:
    """The position after a legal move."""
    origin, target, piece = origin_of(move), target_of(move), piece_of(move)
    arrival = 1 << target
    vacated = 1 << origin | arrival | 1 << victim_square(position, move)
    placed = promotion_of(move) or piece
    halfway = 1 << (origin + target) // 2
    rook_arrival = 0
    if is_castling(move):
        vacated |= 1 << (origin + 3 if target > origin else origin - 4)
        rook_arrival = halfway
    kept = ~vacated
    return Position(
        position.pawns & kept | (arrival if placed == PAWN else 0),
        position.knights & kept | (arrival if placed == KNIGHT else 0),
        position.bishops & kept | (arrival if placed == BISHOP else 0),
        position.rooks & kept | (arrival if placed == ROOK else 0) | rook_arrival,
        position.queens & kept | (arrival if placed == QUEEN else 0),
        position.kings & kept | (arrival if placed == KING else 0),
        position.theirs & kept,
        position.ours & kept | arrival | rook_arrival,
        1 - position.turn,
        position.castling & kept & ~(RANKS[7 * position.turn] if piece == KING else 0),
        halfway if piece == PAWN and abs(target - origin) == 16 else 0,
        0 if piece == PAWN or capture_of(move) else position.clock + 1,
    )
