"""Reads the moves, comments and variations that follow a game's tags."""

from typing import NamedTuple

from pgn_pipeline.rules.jit import Bytes, Ints, inlined, inner
from pgn_pipeline.rules.moves import IDENTITY, NO_MOVE
from pgn_pipeline.rules.position import START, play
from pgn_pipeline.rules.san import read_move
from pgn_pipeline.scanner.boundaries import opens_game, skip_comment
from pgn_pipeline.scanner.search import NEWLINE, RETURN, find
from pgn_pipeline.scanner.syntax import (
    CLOSE_BRACE,
    DOT,
    IS_DIGIT,
    IS_LETTER,
    NO_RESULT,
    OPEN_BRACE,
    QUOTE,
    ascii_array,
    byte_set,
    line_end,
    read_result,
    skip_space,
    starts_with,
    tag_opening,
    word_end,
)

_EN_PASSANT, _ZERO_DASH, _ELLIPSIS = map(ascii_array, ["e.p", "0-", "\u2026"])
_NULL_MOVE, _UCI_NULL_MOVE = ascii_array("--"), ascii_array("0000")
_OPEN_VARIATION, _CLOSE_VARIATION, _SEMICOLON, _PERCENT, _DOLLAR, _SPACE = b"();%$ "
_IS_GLYPH = byte_set(b",!?+-=/#~")
_PRECEDES_LINE = byte_set(b"\n\r\xbf")  # the last of them ends a byte order mark
UNSEEN = -1


@inlined
def _move_number_end(text: Bytes, at: int, end: int) -> int:
    """Where `12.` or `12...` ends if it stands here, or else 0."""
    while at < end and IS_DIGIT[text[at]]:
        at += 1
    dots = at
    while at < end and text[at] == DOT:
        at += 1
    return at if at > dots else 0


class Movetext(NamedTuple):
    end: int
    result: int
    plies: int
    legal: bool
    open_comment: int  # where a comment that ran to the end began, or UNSEEN


@inner
def _is_in_nested_comment(text: Bytes, at: int, end: int) -> bool:
    """Whether a brace closes later on this line. Comments do not nest, but people write them so."""
    stop = line_end(text, at, end)
    brace = find(text, at, stop, OPEN_BRACE, CLOSE_BRACE, CLOSE_BRACE)
    return brace < stop and text[brace] == CLOSE_BRACE


@inner
def read_movetext(text: Bytes, at: int, end: int, checking: bool, moves: Ints) -> Movetext:
    """Read up to a result or the next game. Moves of the main line go to `moves`, if `checking`."""
    position, words, plies, depth, legal = START, 0, 0, 0, True
    while True:
        at = skip_space(text, at, end)
        if at >= end:
            break
        byte = text[at]
        number_end = _move_number_end(text, at, end)
        if number_end:
            if number_end == at + 2 and words > 1 and depth == 0 and opens_game(text, at, end):
                break
            at = number_end
        elif byte == OPEN_BRACE:
            after, closed = skip_comment(text, at, end)
            if not closed:
                return Movetext(after, NO_RESULT, plies, False, at if after == end else UNSEEN)
            at = after
        elif IS_LETTER[byte] or (
            starts_with(text, at, end, _ZERO_DASH) and read_result(text, at, end)[0] < 0
        ):
            start, at = at, word_end(text, at, end)
            if at < end and text[at] == DOT and starts_with(text, at - 1, end, _EN_PASSANT):
                stop, at = at - 1, at - 1 + len(_EN_PASSANT)
            else:
                stop = at
            words += depth == 0
            if checking and legal and depth == 0 and start < stop:
                move = read_move(position, text, start, stop)
                legal = move != NO_MOVE
                if legal:
                    moves[plies], plies = move & IDENTITY, plies + 1
                    position = play(position, move)
        else:
            result, after = read_result(text, at, end)
            if result != NO_RESULT and depth == 0 and not _is_in_nested_comment(text, after, end):
                return Movetext(after, result, plies, legal, UNSEEN)
            if tag_opening(text, at, end):
                break
            at, depth, harmless = _skip_mark(text, at, end, depth)
            legal &= harmless
    return Movetext(at, NO_RESULT, plies, legal and depth == 0, UNSEEN)


@inner
def _skip_mark(text: Bytes, at: int, end: int, depth: int) -> tuple[int, int, bool]:
    """Pass over what is no move, comment or result. Returns the place, the depth, and if it was harmless."""
    byte = text[at]
    is_null = starts_with(text, at, end, _NULL_MOVE) or starts_with(text, at, end, _UCI_NULL_MOVE)
    if byte == _DOLLAR or IS_DIGIT[byte]:
        at += 1
        while at < end and IS_DIGIT[text[at]]:
            at += 1
        return at, depth, depth > 0 or not is_null
    if byte == _SEMICOLON or (byte == _PERCENT and _PRECEDES_LINE[text[at - 1]]):
        return line_end(text, at, end), depth, True
    if byte == _OPEN_VARIATION:
        return at + 1, depth + 1, True
    if byte == _CLOSE_VARIATION and depth > 0:
        return at + 1, depth - 1, True
    if starts_with(text, at, end, _ELLIPSIS):
        return at + len(_ELLIPSIS), depth, True
    return at + 1, depth, bool(depth > 0 or (_IS_GLYPH[byte] and not is_null))


@inner
def pass_over_movetext(text: Bytes, at: int, end: int, moves: Ints) -> Movetext:
    """For a game whose moves do not matter. Lichess writes them on one line, so only its end needs a look."""
    stop = find(text, at, end, NEWLINE, RETURN, QUOTE)
    if (
        stop < end
        and text[stop] != QUOTE
        and find(text, at, stop, _OPEN_VARIATION, _SEMICOLON, _SEMICOLON) == stop
    ):
        last_word = stop
        while last_word > at and text[last_word - 1] > _SPACE:
            last_word -= 1
        brace = last_word - 1
        while brace >= at and text[brace] != OPEN_BRACE and text[brace] != CLOSE_BRACE:
            brace -= 1
        result, after = read_result(text, last_word, stop)
        if result != NO_RESULT and after == stop and (brace < at or text[brace] == CLOSE_BRACE):
            return Movetext(stop, result, 0, True, UNSEEN)
    return read_movetext(text, at, end, False, moves)
