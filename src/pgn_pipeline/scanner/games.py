"""Reads games from PGN bytes, checking every move.

The scanner carries one flag from buffer to buffer, and trusts nothing on a line that the buffer cuts.
So text can be cut at any byte, and reads the same.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pgn_pipeline.rules.endings import UNFINISHED
from pgn_pipeline.rules.jit import Bytes, Ints, inner, kernel
from pgn_pipeline.rules.san import put
from pgn_pipeline.scanner.boundaries import next_game_start, opens_game, skip_comment, skip_rest_of_game
from pgn_pipeline.scanner.movetext import UNSEEN, pass_over_movetext, read_movetext
from pgn_pipeline.scanner.search import NEWLINE
from pgn_pipeline.scanner.syntax import (
    BACKSLASH,
    NO_RESULT,
    OPEN_BRACE,
    OPEN_BRACKET,
    QUOTE,
    UNKNOWN_RATING,
    ascii_array,
    key_of,
    line_end,
    read_rating,
    read_result,
    read_tag,
    skip_space,
    starts_with,
    tag_opening,
    word_key,
)

MOST_GAME_BYTES = 2**20
MOST_TAG_BYTES = 255  # PGN's own limit; a longer value is cut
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
    SPEED = 10
    TERMINATION = 11
    LENGTH = 12
    DUPLICATE = 13


class Wanted(NamedTuple):
    """What tags alone can decide, so that the moves of other games need no checking."""

    min_elo: int = -(2**15)
    max_elo: int = 2**15
    rated_only: bool = False
    bots: bool = False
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
_SEMICOLON, _PERCENT = b";%"


@inner
def _read_tags(text: Bytes, at: int, end: int, row: Ints) -> int:
    """Note the tags' values, and return where the moves, or the next game's tags, begin."""
    row[:] = 0
    after_gap = False
    while at < end:
        if text[at] == OPEN_BRACKET:
            key, value, value_end, after = read_tag(text, at, end)
            for tag in range(len(_TAG_KEYS)):
                if _TAG_KEYS[tag] == key:
                    if row[_SPANS + 2 * tag] and (after_gap or tag == 0):
                        return at
                    row[_SPANS + 2 * tag] = value
                    row[_SPANS + 2 * tag + 1] = min(value_end, value + MOST_TAG_BYTES)
                    break
        elif text[at] == _SEMICOLON or text[at] == _PERCENT:
            after = line_end(text, at, end)
        elif text[at] == OPEN_BRACE:
            after, closed = skip_comment(text, at, end)
            if not closed:
                break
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
    return SkipReason.BOT if bot and not wanted.bots else SkipReason.RATING if outside else SkipReason.NONE


@inner
def _read_game(
    text: Bytes, start: int, end: int, wanted: Wanted, row: Ints, moves: Ints
) -> tuple[int, int, bool]:
    """Fill in a row. Returns where to go on, how far it had to look, and whether this was a game at all."""
    at = _read_tags(text, start, end, row)
    reason = _judge_tags(text, row, wanted)
    checking = reason == SkipReason.NONE and not wanted.tags_only
    read = read_movetext(text, at, end, True, moves) if checking else pass_over_movetext(text, at, end, moves)
    stated = read_result(
        text, skip_space(text, row[_RESULT_TAG], row[_RESULT_TAG + 1]), row[_RESULT_TAG + 1]
    )[0]
    resume = read.end if read.open_comment == UNSEEN else next_game_start(text, read.open_comment, end)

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
    is_title = (
        at == start and read.result == NO_RESULT and tag_opening(text, resume, end) != 0
    )  # "1. e4 games"
    return resume, line_end(text, read.end, end), not is_title


@inner
def _skip_other_text(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Pass over a line or comment outside any game. Returns where to go on, and how far it had to look."""
    after = skip_comment(text, at, end)[0] if text[at] == OPEN_BRACE else line_end(text, at, end)
    return (next_game_start(text, at, end) if after == end else after), after


@kernel
def scan_games(
    text: Bytes, at: int, discarding: bool, final: bool, wanted: Wanted, rows: Ints, moves: Ints
) -> tuple[int, bool, int, int]:
    """Read from `at` until `rows` is full or more text is needed. `moves` needs room for half the bytes.

    `discarding` says that `at` lies in a game that was too long. Returns the new `at` and `discarding`,
    the number of rows, and the number of moves, which are of kept games only.
    """
    games = plies = 0
    while games < len(rows):
        if discarding:
            at, found = skip_rest_of_game(text, at, final)
            if not found:
                break
        at, discarding = skip_space(text, at, len(text)), False
        if at == len(text):
            break
        end = min(len(text), at + MOST_GAME_BYTES)
        is_game = tag_opening(text, at, end) != 0 or opens_game(text, at, end)
        # A file that was cut inside its last game's first tag.
        is_game |= text[at] == OPEN_BRACKET and line_end(text, at, end) == len(text)
        if is_game:
            resume, looked, is_game = _read_game(text, at, end, wanted, rows[games], moves[plies:])
        else:
            resume, looked = _skip_other_text(text, at, end)
        if looked == end and not final and len(text) < at + MOST_GAME_BYTES:
            break
        if is_game:
            plies += rows[games, PLIES] if rows[games, REASON] == SkipReason.NONE.value else 0
            games += 1
        at, discarding = resume, is_game and resume == at + MOST_GAME_BYTES
    return at, discarding, games, plies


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
        length = put(out, length, NEWLINE)
    return length
