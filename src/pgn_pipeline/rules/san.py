"""One move as text. Writes canonical SAN; reads SAN, long algebraic and UCI."""

import numpy as np

from pgn_pipeline.rules.bitboards import EVERYWHERE, FILES, RANKS
from pgn_pipeline.rules.jit import Bytes, inlined, inner
from pgn_pipeline.rules.legality import KING_HOMES, complete_move, find_move, legal_origins
from pgn_pipeline.rules.moves import (
    KING,
    NO_MOVE,
    NO_PIECE,
    PAWN,
    capture_of,
    check_of,
    identify,
    is_castling,
    origin_of,
    piece_of,
    promotion_of,
    target_of,
)
from pgn_pipeline.rules.position import Position

LONGEST_SAN = 7  # Qa1xb2#, exd8=Q+

_PIECE_LETTERS = np.frombuffer(b" PNBRQK", np.uint8).copy()
_CHECK_MARKS = np.frombuffer(b" +#", np.uint8).copy()
_LONG_CASTLING = np.frombuffer(b"O-O-O", np.uint8).copy()
_PIECE_BY_LETTER = np.zeros(256, np.int64)
_PIECE_BY_LETTER[_PIECE_LETTERS[PAWN:]] = range(PAWN, KING + 1)
_IS_MARK = np.isin(np.arange(256), list(b"+#!?"))
_IS_CASTLING_LETTER = np.isin(np.arange(256), list(b"O0o"))
_IS_JOINER = np.isin(np.arange(256), list(b"x-:"))
_FILE_A, _RANK_1, _TAKES, _EQUALS, _DASH = b"a1x=-"
_LOWER_CASE = 32


@inner
def put(out: Bytes, at: int, byte: int) -> int:
    out[at] = byte
    return at + 1


@inner
def write_san(position: Position, move: int, out: Bytes, at: int) -> int:
    """Write a legal move at `at`, with the check mark that it carries, and return where it ends."""
    origin, target, piece = origin_of(move), target_of(move), piece_of(move)
    if is_castling(move):
        for index in range(3 if target > origin else 5):
            at = put(out, at, _LONG_CASTLING[index])
    else:
        needs_file, needs_rank = capture_of(move) == 1, False
        if piece != PAWN:
            at = put(out, at, _PIECE_LETTERS[piece])
            rivals = legal_origins(position, piece, ~(1 << origin), target)
            needs_rank = rivals & FILES[origin & 7] != 0
            needs_file = rivals & RANKS[origin >> 3] != 0 or (rivals != 0 and not needs_rank)
        if needs_file:
            at = put(out, at, _FILE_A + (origin & 7))
        if needs_rank:
            at = put(out, at, _RANK_1 + (origin >> 3))
        if capture_of(move):
            at = put(out, at, _TAKES)
        at = put(out, put(out, at, _FILE_A + (target & 7)), _RANK_1 + (target >> 3))
        if promotion_of(move):
            at = put(out, put(out, at, _EQUALS), _PIECE_LETTERS[promotion_of(move)])
    return put(out, at, _CHECK_MARKS[check_of(move)]) if check_of(move) else at


@inner
def _read_castling(position: Position, text: Bytes, start: int, end: int) -> int:
    letters = 0
    for at in range(start, end):
        if _IS_CASTLING_LETTER[text[at]]:
            letters += 1
        elif text[at] != _DASH:
            return NO_MOVE
    king = KING_HOMES[position.turn]
    if not 2 <= letters <= 3:
        return NO_MOVE
    return find_move(position, KING, 1 << king, king + 2 if letters == 2 else king - 2, NO_PIECE)


@inlined
def read_move(position: Position, text: Bytes, start: int, end: int) -> int:
    """The legal move that text[start:end] names, or NO_MOVE. Capture and check marks need not be right."""
    while end > start and _IS_MARK[text[end - 1]]:
        end -= 1
    if end - start < 2:
        return NO_MOVE
    if _IS_CASTLING_LETTER[text[start]]:
        return _read_castling(position, text, start, end)

    piece = _PIECE_BY_LETTER[text[start]]
    start += piece != NO_PIECE
    promotion = _PIECE_BY_LETTER[text[end - 1] & ~_LOWER_CASE]
    if promotion:
        end -= 2 if text[end - 2] == _EQUALS else 1
    if end - start < 2:
        return NO_MOVE
    file, rank = text[end - 2] - _FILE_A, text[end - 1] - _RANK_1
    if not (0 <= file < 8 and 0 <= rank < 8):
        return NO_MOVE
    target, end = 8 * rank + file, end - 2
    if end > start and _IS_JOINER[text[end - 1]]:
        end -= 1

    candidates, origin_file, origin_rank = EVERYWHERE, -1, -1
    if end > start and 0 <= text[start] - _FILE_A < 8:
        origin_file, start = text[start] - _FILE_A, start + 1
        candidates &= FILES[origin_file]
    if end > start and 0 <= text[start] - _RANK_1 < 8:
        origin_rank, start = text[start] - _RANK_1, start + 1
        candidates &= RANKS[origin_rank]
    if start != end:
        return NO_MOVE
    if piece == NO_PIECE and origin_file >= 0 and origin_rank >= 0:
        return complete_move(position, identify(8 * origin_rank + origin_file, target, promotion))
    if piece <= PAWN and origin_file < 0:
        candidates &= FILES[file]
    move = find_move(position, max(piece, PAWN), candidates, target, promotion)
    # Ke1-g1 is castling in long algebraic, but Kg1 is only a step that the king cannot take.
    return NO_MOVE if is_castling(move) and min(origin_file, origin_rank) < 0 else move
