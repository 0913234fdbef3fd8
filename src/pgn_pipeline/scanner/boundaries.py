"""Where comments end and games begin, in text that may have lost a brace or a part."""

from pgn_pipeline.rules.jit import Bytes, inlined, inner
from pgn_pipeline.rules.moves import NO_MOVE
from pgn_pipeline.rules.position import START
from pgn_pipeline.rules.san import read_move
from pgn_pipeline.scanner.search import NEWLINE, RETURN, find
from pgn_pipeline.scanner.syntax import (
    CLOSE_BRACE,
    IS_LETTER,
    OPEN_BRACE,
    ascii_array,
    is_line_break,
    line_end,
    skip_blanks,
    skip_space,
    starts_with,
    tag_opening,
    word_end,
)

_FIRST_NUMBER, _EVENT = ascii_array("1."), ascii_array("[Event ")
_LOOK_AHEAD = 80


@inner
def _is_first_move(text: Bytes, at: int, end: int) -> bool:
    return read_move(START, text, at, word_end(text, at, end)) != NO_MOVE


@inlined
def opens_game(text: Bytes, at: int, end: int) -> bool:
    """Whether `1.` and a move that White can begin with stand here."""
    return starts_with(text, at, end, _FIRST_NUMBER) and _is_first_move(
        text, skip_blanks(text, at + len(_FIRST_NUMBER), end), end
    )


@inner
def next_game_start(text: Bytes, at: int, end: int) -> int:
    """The first header that a game seems to follow, or `end`. A comment may quote tags, amid prose."""
    header, tags = end, 0
    while at < end:
        at = skip_space(text, line_end(text, at, end), end)
        if tag_opening(text, at, end):
            header, tags = min(header, at), tags + 1
            continue
        if tags and opens_game(text, at, end):
            return header
        if tags > 1 and (at == end or not IS_LETTER[text[at]] or _is_first_move(text, at, end)):
            return header
        header, tags = end, 0
    return end


@inlined
def skip_comment(text: Bytes, at: int, end: int) -> tuple[int, bool]:
    """Where a comment ends, and whether it was closed. An unclosed one ends at a next game, or at `end`."""
    closing = last_opening = at
    while closing < end and text[closing] == OPEN_BRACE:
        last_opening, closing = closing, find(text, closing + 1, end, OPEN_BRACE, CLOSE_BRACE, CLOSE_BRACE)
    if closing == end:
        return end, False
    # The brace may close a comment of a later game, if a header lies before that one opens.
    if last_opening > at:
        start = next_game_start(text, at, last_opening)
        if start < last_opening:
            return start, False
    return closing + 1, True


@inner
def _past_line_break(text: Bytes, at: int) -> int:
    return at + 1 + (text[at] == RETURN and at + 1 < len(text) and text[at + 1] == NEWLINE)


@inner
def skip_rest_of_game(text: Bytes, at: int, final: bool) -> tuple[int, bool]:
    """Go on to an Event tag, or any tag after an empty line. Returns where it got to, and if that is one."""
    end = len(text) if final else max(at, len(text) - _LOOK_AHEAD)
    at = line_end(text, at, end)
    while at < end:
        line = _past_line_break(text, at)
        if starts_with(text, line, len(text), _EVENT):
            return line, True
        if line < len(text) and is_line_break(text[line]):
            after_gap = _past_line_break(text, line)
            if tag_opening(text, after_gap, min(len(text), at + _LOOK_AHEAD)):
                return after_gap, True
        at = line_end(text, line, max(line, end))
    return at, False
