"""The lexical pieces of PGN as people really write it. Every function reads text[at:end] and no further."""

import numpy as np

from pgn_pipeline.rules.endings import BLACK_WON, DRAWN, UNFINISHED, WHITE_WON
from pgn_pipeline.rules.jit import Bytes, inlined, inner
from pgn_pipeline.scanner.search import NEWLINE, RETURN, find

NO_RESULT = -1
UNKNOWN_RATING = 0

OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET, _CLOSE_BRACKET = b"{}[]"
QUOTE, BACKSLASH, DOT, _SPACE = b'"\\. '
_ZERO, _ONE, _TWO, _MINUS, _SLASH, _STAR, _QUERY = b"012-/*?"


def byte_set(members: bytes) -> np.ndarray:
    return np.isin(np.arange(256), list(members))


def ascii_array(text: str) -> Bytes:
    return np.frombuffer(text.encode(), np.uint8).copy()


_LETTERS = bytes([*range(65, 91), *range(97, 123)])
IS_LETTER, IS_DIGIT = byte_set(_LETTERS), byte_set(b"0123456789")
_IN_TAG_NAME = byte_set(_LETTERS + b"0123456789_+#=:-")
_MAY_FOLLOW_TAG = byte_set(b"[1{;*")
ENDS_WORD = byte_set(bytes(range(33)) + b"{}()[];$*.,\xc2\xe2\xef")
_BYTE_ORDER_MARK, _HARD_SPACE = ascii_array("\ufeff"), ascii_array("\u00a0")
_EN_DASH, _HALF = ascii_array("\u2013"), ascii_array("\u00bd")
_CURLY_OPENING, _CURLY_CLOSING = ascii_array("\u201c"), ascii_array("\u201d")
_LATIN_1_HALF = 0xBD
_KEY_LETTERS = 12


@inlined
def starts_with(text: Bytes, at: int, end: int, prefix: Bytes) -> bool:
    if at + len(prefix) > end:
        return False
    matched = 0
    while matched < len(prefix) and text[at + matched] == prefix[matched]:
        matched += 1
    return matched == len(prefix)


@inner
def is_line_break(byte: int) -> bool:
    return byte == NEWLINE or byte == RETURN


@inner
def line_end(text: Bytes, at: int, end: int) -> int:
    return find(text, at, end, NEWLINE, RETURN, RETURN)


@inlined
def skip_blanks(text: Bytes, at: int, end: int) -> int:
    """Pass over white space within a line."""
    while at < end and text[at] <= _SPACE and not is_line_break(text[at]):
        at += 1
    return at


@inlined
def skip_space(text: Bytes, at: int, end: int) -> int:
    """Pass over all white space, and the byte order marks that joined files hold."""
    while at < end:
        if text[at] <= _SPACE:
            at += 1
        elif text[at] < 128:
            break
        elif starts_with(text, at, end, _BYTE_ORDER_MARK):
            at += len(_BYTE_ORDER_MARK)
        elif starts_with(text, at, end, _HARD_SPACE):
            at += len(_HARD_SPACE)
        else:
            break
    return at


@inlined
def word_end(text: Bytes, at: int, end: int) -> int:
    while at < end and not ENDS_WORD[text[at]]:
        at += 1
    return at


@inner
def word_key(text: Bytes, at: int, end: int) -> int:
    """A number for a short word, whatever its case and spacing; -1 for a long one."""
    key = letters = 0
    for byte in text[at:end]:
        if byte > _SPACE:
            letters += 1
            if letters > _KEY_LETTERS:
                return -1
            key = key << 5 | int(np.int64(byte)) & 31
    return key


def key_of(word: str) -> int:
    return word_key(ascii_array(word), 0, len(word))


@inlined
def tag_opening(text: Bytes, at: int, end: int) -> int:
    """Where the value begins if `[Name "` stands here, or else 0."""
    if at >= end or text[at] != OPEN_BRACKET:
        return 0
    at = skip_blanks(text, at + 1, end)
    if at >= end or not IS_LETTER[text[at]]:
        return 0
    while at < end and _IN_TAG_NAME[text[at]]:
        at += 1
    at = skip_blanks(text, at, end)
    if starts_with(text, at, end, _CURLY_OPENING):
        return at + len(_CURLY_OPENING)
    return at + 1 if at < end and text[at] == QUOTE else 0


@inner
def _value_closing(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Where a value ends, and where its tag does. People leave quotes and backslashes unescaped."""
    start, last_quote = at, -1
    while True:
        at = find(text, at, end, QUOTE, NEWLINE, RETURN)
        if at == end or text[at] != QUOTE:
            break
        last_quote, bracket = at, skip_blanks(text, at + 1, end)
        if bracket < end and text[bracket] == _CLOSE_BRACKET:
            after = skip_blanks(text, bracket + 1, end)
            if after == end or is_line_break(text[after]):
                return at, bracket + 1
            backslashes = 0
            while at - backslashes > start and text[at - backslashes - 1] == BACKSLASH:
                backslashes += 1
            if _MAY_FOLLOW_TAG[text[after]] and backslashes % 2 == 0:
                return at, bracket + 1
        at += 1
    # No closing quote and bracket: the quotes are curly or missing, or the value is wrapped.
    stop = find(text, start, at, _CLOSE_BRACKET, _CLOSE_BRACKET, _CLOSE_BRACKET)
    if stop < at:
        is_curly = stop - start >= 3 and starts_with(text, stop - 3, stop, _CURLY_CLOSING)
        return (stop - 3 if is_curly else stop if last_quote < 0 else last_quote), at
    next_line = skip_space(text, at, end)
    after = line_end(text, next_line, end)
    wrapped = after - next_line > 1 and text[after - 2] == QUOTE and text[after - 1] == _CLOSE_BRACKET
    return (at if last_quote < 0 else last_quote), (
        after if wrapped and text[next_line] != OPEN_BRACKET else at
    )


@inlined
def read_tag(text: Bytes, at: int, end: int) -> tuple[int, int, int, int]:
    """For the `[` at `at`: the key of the tag's name, where its value starts and ends, and where it ends."""
    name = name_end = skip_blanks(text, at + 1, end)
    while name_end < end and _IN_TAG_NAME[text[name_end]]:
        name_end += 1
    value = skip_blanks(text, name_end, end)
    value += (
        len(_CURLY_OPENING)
        if starts_with(text, value, end, _CURLY_OPENING)
        else value < end and text[value] == QUOTE
    )
    value_end, after = _value_closing(text, value, end)
    return word_key(text, name, name_end), value, value_end, after


@inner
def _read_score(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """One side of a result in half points, or -1; and where it ends."""
    if starts_with(text, at, end, _HALF):
        return 1, at + len(_HALF)
    if at < end and text[at] == _LATIN_1_HALF:
        return 1, at + 1
    if at + 2 < end and text[at] == _ONE and text[at + 1] == _SLASH and text[at + 2] == _TWO:
        return 1, at + 3
    if at < end and _ZERO <= text[at] <= _ONE:
        return 2 * (text[at] - _ZERO), at + 1
    return -1, at


@inner
def read_result(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The result that stands here, or NO_RESULT; and where it ends."""
    if at < end and text[at] == _STAR:
        return UNFINISHED, at + 1
    white, middle = _read_score(text, at, end)
    if white >= 0:
        dash = skip_blanks(text, middle, end)
        length = (
            len(_EN_DASH)
            if starts_with(text, dash, end, _EN_DASH)
            else int(dash < end and text[dash] == _MINUS)
        )
        black, after = _read_score(text, skip_blanks(text, dash + length, end), end)
        if length and black == 2 - white and word_end(text, after, end) == after:
            return (DRAWN if white == 1 else WHITE_WON if white else BLACK_WON), after
        if white == 1 and word_end(text, middle, end) == middle and not length:
            return DRAWN, middle
    return NO_RESULT, at


@inner
def read_rating(text: Bytes, at: int, end: int) -> int:
    """A whole number, perhaps marked provisional (`1500?`) or saved as a float (`1500.0`)."""
    at = skip_space(text, at, end)
    sign = -1 if at < end and text[at] == _MINUS else 1
    at, rating = at + (sign < 0), 0
    while at < end and IS_DIGIT[text[at]] and rating < 3000:
        at, rating = at + 1, 10 * rating + text[at] - _ZERO
    if at + 1 < end and text[at] == DOT and text[at + 1] == _ZERO:
        at += 2
    at += at < end and text[at] == _QUERY
    return sign * rating if skip_space(text, at, end) == end else UNKNOWN_RATING
