"""How games end."""

from enum import IntEnum

from pgn_pipeline.rules.bitboards import DARK_SQUARES, EVERYWHERE, lowest, without_lowest
from pgn_pipeline.rules.hashing import mix
from pgn_pipeline.rules.jit import Ints, inner
from pgn_pipeline.rules.legality import legal_origins
from pgn_pipeline.rules.moves import PAWN
from pgn_pipeline.rules.position import Position, in_check

RESULTS = ("1-0", "0-1", "1/2-1/2", "*")
WHITE_WON, BLACK_WON, DRAWN, UNFINISHED = range(4)


class Ending(IntEnum):
    """Draws by repetition and by the fifty-move rule need no claim."""

    NONE = 0
    CHECKMATE = 1
    STALEMATE = 2
    INSUFFICIENT_MATERIAL = 3
    FIFTY_MOVES = 4
    REPETITION = 5
    MOVE_LIMIT = 6
    FORFEIT = 7  # the side to move found no legal move


@inner
def repetition_key(position: Position) -> int:
    """Equal for positions that the repetition rule calls the same."""
    key = 0
    for part in position[:10]:
        key = mix(key, part)
    if position.en_passant and legal_origins(position, PAWN, EVERYWHERE, lowest(position.en_passant)):
        key = mix(key, position.en_passant)
    return key


@inner
def _nobody_can_mate(position: Position) -> bool:
    if position.pawns | position.rooks | position.queens:
        return False
    if position.knights:
        return position.bishops == 0 and without_lowest(position.knights) == 0
    return position.bishops & DARK_SQUARES == 0 or position.bishops & ~DARK_SQUARES == 0


@inner
def _is_third_occurrence(keys: Ints, ply: int, clock: int) -> bool:
    occurrences = 1
    for earlier in range(ply - 4, max(ply - clock, 0) - 1, -2):
        occurrences += keys[earlier] == keys[ply]
    return occurrences >= 3


@inner
def ending_of(position: Position, legal_count: int, keys: Ints, ply: int, ply_limit: int) -> Ending:
    """`keys` holds the repetition key at each ply so far, this one included."""
    if legal_count == 0:
        return Ending.CHECKMATE if in_check(position) else Ending.STALEMATE
    if _nobody_can_mate(position):
        return Ending.INSUFFICIENT_MATERIAL
    if position.clock >= 100:
        return Ending.FIFTY_MOVES
    if _is_third_occurrence(keys, ply, position.clock):
        return Ending.REPETITION
    return Ending.MOVE_LIMIT if ply >= ply_limit else Ending.NONE
