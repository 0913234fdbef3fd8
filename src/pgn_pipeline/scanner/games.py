"""Reads games from PGN bytes, checking every move.

Between games the scanner holds no state, and it trusts nothing that touches the end of its buffer.
So text can be cut at any byte, and reads the same.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pgn_pipeline.rules.endings import UNFINISHED
from pgn_pipeline.rules.jit import Bytes, Ints, inner, kernel
from pgn_pipeline.rules.moves import IDENTITY, NO_MOVE
from pgn_pipeline.rules.position import START, play
from pgn_pipeline.rules.san import put, read_move
from pgn_pipeline.scanner.syntax import (
    BACKSLASH,
    CLOSE_BRACE,
    DOT,
    IS_DIGIT,
    IS_LETTER,
    NO_RESULT,
    OPEN_BRACE,
    OPEN_BRACKET,
    QUOTE,
    UNKNOWN_RATING,
    ascii_array,
    byte_set,
    is_line_break,
    key_of,
    line_end,
    read_rating,
    read_result,
    skip_blanks,
    skip_space,
    starts_with,
    tag_closing,
    tag_opening,
    word_end,
    word_key,
)

MOST_GAME_BYTES = 2**20
MOST_PLIES = 20_000  # the rules allow no game longer than 17,697


class SkipReason(IntEnum):
    """Why a game was left out. Of several that apply, the first is given."""

    NONE = 0
    TRUNCATED = 1
    TOO_LONG = 2
    VARIANT = 3
    CUSTOM_START = 4
    BOT = 5
    RATING = 6
    ILLEGAL_MOVE = 7
    NO_MOVES = 8
    CONFLICTING_RESULT = 9


class Wanted(NamedTuple):
    """What tags alone can decide, so that the moves of other games need no checking."""

    min_elo: int = -(2**15)
    max_elo: int = 2**15
    rated_only: bool = False
    tags_only: bool = False  # keep every game, and none of its moves


# A game's row: these numbers, and then where each tag's value starts and ends (0 and 0 if it is absent).
OFFSET, REASON, RESULT, WHITE_ELO, BLACK_ELO, PLIES, _SPANS = range(7)
TAGS = (
    "Event", "Site", "Date", "UTCDate", "White", "Black", "Result", "WhiteElo", "BlackElo", "WhiteTitle",
    "BlackTitle", "Variant", "FEN", "TimeControl", "Termination",
)  # fmt: skip
SPAN = {tag: _SPANS + 2 * index for index, tag in enumerate(TAGS)}
ROW_SIZE = _SPANS + 2 * len(TAGS)

_TAG_KEYS = np.array([key_of(tag) for tag in TAGS])
_RESULT_TAG, _VARIANT, _FEN = SPAN["Result"], SPAN["Variant"], SPAN["FEN"]
_RATING_TAGS, _TITLE_TAGS = (SPAN["WhiteElo"], SPAN["BlackElo"]), (SPAN["WhiteTitle"], SPAN["BlackTitle"])
_BOT = key_of("BOT")
_USUAL_RULES = tuple(map(key_of, ["", "Standard", "Chess", "Normal", "Classical", "From Position"]))
_USUAL_START = ascii_array("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq")
_FIRST_NUMBER, _EN_PASSANT, _NULL_MOVE, _ZERO_DASH = map(ascii_array, ["1.", "e.p", "--", "0-"])
_ELLIPSIS = ascii_array("\u2026")
_OPEN_VARIATION, _CLOSE_VARIATION, _SEMICOLON, _PERCENT, _NEWLINE = b"();%\n"
_IS_GLYPH = byte_set(b".,$!?+-=/#~")
_UNSEEN = -1


@inner
def _opens_with_move(text: Bytes, at: int, end: int) -> bool:
    if not starts_with(text, at, end, _FIRST_NUMBER):
        return False
    at = skip_blanks(text, at + len(_FIRST_NUMBER), end)
    return read_move(START, text, at, word_end(text, at, end)) != NO_MOVE


@inner
def _next_game_start(text: Bytes, at: int, end: int) -> int:
    """The first run of tag lines that a first move follows, or `end`."""
    run = end
    while at < end:
        at = skip_space(text, line_end(text, at, end), end)
        if tag_opening(text, at, end):
            run = min(run, at)
        elif run < end and _opens_with_move(text, at, end):
            return run
        else:
            run = end
    return end


@inner
def _skip_comment(text: Bytes, at: int, end: int) -> tuple[int, bool]:
    """Where a comment ends, and whether it was closed. An unclosed one ends where the next game starts."""
    closing, last_opening = at + 1, at
    while closing < end and text[closing] != CLOSE_BRACE:
        if text[closing] == OPEN_BRACE:
            last_opening = closing
        closing += 1
    if closing == end:
        return end, False
    # The brace may close a comment of a later game, if a whole header lies before that one opens.
    if last_opening > at:
        start = _next_game_start(text, at, last_opening)
        if start < last_opening:
            return start, False
    return closing + 1, True


@inner
def _skip_other_text(text: Bytes, at: int, end: int) -> int:
    """Pass over one line, or comment, that stands outside any game."""
    if text[at] == OPEN_BRACE:
        after, closed = _skip_comment(text, at, end)
        if closed or after == end:
            return after
    return line_end(text, at, end)


@inner
def _read_tags(text: Bytes, at: int, end: int, row: Ints) -> int:
    """Note the tags' values, and return where the moves, or the next game's tags, begin."""
    row[:] = 0
    after_gap = False
    while at < end:
        value = tag_opening(text, at, end)
        if value:
            key = word_key(text, at + 1, value - 1)
            value_end, after = tag_closing(text, value, end)
            for tag in range(len(_TAG_KEYS)):
                if _TAG_KEYS[tag] == key:
                    if row[_SPANS + 2 * tag] and (after_gap or tag == 0):
                        return at
                    row[_SPANS + 2 * tag], row[_SPANS + 2 * tag + 1] = value, value_end
                    break
        elif text[at] == _SEMICOLON or text[at] == _PERCENT or text[at] == OPEN_BRACKET:
            after = line_end(text, at, end)
        else:
            break
        at = skip_space(text, after, end)
        after_gap |= at - after > 2 or (at - after == 2 and text[after] == text[after + 1])
    return at


@inner
def _judge_tags(text: Bytes, row: Ints, wanted: Wanted) -> SkipReason:
    bot = outside = False
    for side in range(2):
        rating = read_rating(text, row[_RATING_TAGS[side]], row[_RATING_TAGS[side] + 1])
        row[WHITE_ELO + side] = rating
        outside |= wanted.rated_only and (
            rating == UNKNOWN_RATING or not wanted.min_elo <= rating <= wanted.max_elo
        )
        bot |= word_key(text, row[_TITLE_TAGS[side]], row[_TITLE_TAGS[side] + 1]) == _BOT
    if word_key(text, row[_VARIANT], row[_VARIANT + 1]) not in _USUAL_RULES:
        return SkipReason.VARIANT
    fen, fen_end = skip_space(text, row[_FEN], row[_FEN + 1]), row[_FEN + 1]
    if fen < fen_end and not starts_with(text, fen, fen_end, _USUAL_START):
        return SkipReason.CUSTOM_START
    return SkipReason.BOT if bot else SkipReason.RATING if outside else SkipReason.NONE


class _Movetext(NamedTuple):
    end: int
    result: int
    plies: int
    legal: bool
    open_comment: int  # where a comment that ran to the end began, or _UNSEEN


@inner
def _read_movetext(text: Bytes, at: int, end: int, checking: bool, moves: Ints) -> _Movetext:
    """Read up to a result or the next game's tags. Moves of the main line go to `moves`, if `checking`."""
    position, plies, depth, legal = START, 0, 0, True
    while True:
        at = skip_space(text, at, end)
        if at >= end:
            break
        byte = text[at]
        if byte == OPEN_BRACE:
            after, closed = _skip_comment(text, at, end)
            if not closed:
                return _Movetext(after, NO_RESULT, plies, False, at if after == end else _UNSEEN)
            at = after
        elif IS_LETTER[byte] or (
            starts_with(text, at, end, _ZERO_DASH) and read_result(text, at, end)[0] < 0
        ):
            start, at = at, word_end(text, at, end)
            if at < end and text[at] == DOT and starts_with(text, at - 1, end, _EN_PASSANT):
                stop, at = at - 1, at - 1 + len(_EN_PASSANT)
            else:
                stop = at
            if checking and legal and depth == 0 and start < stop:
                move = read_move(position, text, start, stop)
                legal = move != NO_MOVE
                if legal:
                    moves[plies], plies = move & IDENTITY, plies + 1
                    position = play(position, move)
        else:
            result, after = read_result(text, at, end)
            if result != NO_RESULT and depth == 0:
                return _Movetext(after, result, plies, legal, _UNSEEN)
            if IS_DIGIT[byte]:
                while at < end and IS_DIGIT[text[at]]:
                    at += 1
                at += at < end and text[at] == DOT
            elif tag_opening(text, at, end):
                break
            elif byte == _SEMICOLON or (byte == _PERCENT and is_line_break(text[at - 1])):
                at = line_end(text, at, end)
            elif byte == _OPEN_VARIATION:
                at, depth = at + 1, depth + 1
            elif byte == _CLOSE_VARIATION and depth > 0:
                at, depth = at + 1, depth - 1
            elif byte == OPEN_BRACKET or starts_with(text, at, end, _ELLIPSIS):
                legal &= byte != OPEN_BRACKET
                at += 1 if byte == OPEN_BRACKET else len(_ELLIPSIS)
            else:
                legal &= depth > 0 or (_IS_GLYPH[byte] and not starts_with(text, at, end, _NULL_MOVE))
                at += 1
    return _Movetext(at, NO_RESULT, plies, legal and depth == 0, _UNSEEN)


@inner
def _read_game(text: Bytes, start: int, end: int, wanted: Wanted, row: Ints, moves: Ints) -> tuple[int, bool]:
    """Fill in a row. Returns where to go on, and whether text past `end` could change the answer."""
    at = _read_tags(text, start, end, row)
    reason = _judge_tags(text, row, wanted)
    read = _read_movetext(text, at, end, reason == SkipReason.NONE and not wanted.tags_only, moves)
    stated = read_result(
        text, skip_space(text, row[_RESULT_TAG], row[_RESULT_TAG + 1]), row[_RESULT_TAG + 1]
    )[0]
    resume = read.end if read.open_comment == _UNSEEN else _next_game_start(text, read.open_comment, end)

    if resume == start + MOST_GAME_BYTES or read.plies > MOST_PLIES:
        reason = SkipReason.TOO_LONG
    elif resume == end and read.result == NO_RESULT:
        reason = SkipReason.TRUNCATED
    elif reason == SkipReason.NONE:
        if not read.legal:
            reason = SkipReason.ILLEGAL_MOVE
        elif read.plies == 0:
            reason = SkipReason.NO_MOVES
        elif NO_RESULT != stated != read.result != NO_RESULT:
            reason = SkipReason.CONFLICTING_RESULT

    row[OFFSET], row[PLIES] = start, read.plies
    row[REASON] = SkipReason.NONE.value if wanted.tags_only else reason.value
    row[RESULT] = stated if stated != NO_RESULT else read.result if read.result != NO_RESULT else UNFINISHED
    return resume, read.end == end


@kernel
def scan_games(
    text: Bytes, at: int, final: bool, wanted: Wanted, rows: Ints, moves: Ints
) -> tuple[int, int, int]:
    """Read from `at` until `rows` is full or more text is needed. `moves` needs room for half the bytes.

    Returns where it stopped, the number of rows, and the number of moves, which are of kept games only.
    """
    games = plies = 0
    at = skip_space(text, at, len(text))
    while games < len(rows) and at < len(text):
        end = min(len(text), at + MOST_GAME_BYTES)
        more_may_come = not final and len(text) < at + MOST_GAME_BYTES
        is_game = tag_opening(text, at, end) != 0 or _opens_with_move(text, at, end)
        # A file that was cut inside its last game's first tag.
        is_game |= text[at] == OPEN_BRACKET and line_end(text, at, end) == len(text)
        if is_game:
            resume, unsettled = _read_game(text, at, end, wanted, rows[games], moves[plies:])
        else:
            resume = _skip_other_text(text, at, end)
            unsettled = resume == end
            if unsettled and text[at] == OPEN_BRACE:
                resume = line_end(text, at, end)
        if unsettled and more_may_come:
            break
        if is_game:
            plies += rows[games, PLIES] if rows[games, REASON] == SkipReason.NONE.value else 0
            games += 1
        at = skip_space(text, resume, len(text))
    return at, games, plies


@kernel
def gather_values(text: Bytes, spans: Ints, out: Bytes) -> int:
    """Write each span's text, unescaped and followed by a newline, and return the length."""
    length = 0
    for row in range(len(spans)):
        at, end = spans[row, 0], spans[row, 1]
        while at < end:
            if (
                text[at] == BACKSLASH
                and at + 1 < end
                and (text[at + 1] == QUOTE or text[at + 1] == BACKSLASH)
            ):
                at += 1
            at, length = at + 1, put(out, length, text[at])
        length = put(out, length, _NEWLINE)
    return length
