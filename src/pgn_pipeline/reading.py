"""A source's games in batches, scanned on all cores."""

import functools
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgn_pipeline.errors import FolderError
from pgn_pipeline.records import Table, game_table
from pgn_pipeline.rules.endings import RESULTS
from pgn_pipeline.rules.jit import Bytes, Ints
from pgn_pipeline.rules.sequences import Ragged
from pgn_pipeline.scanner import games as scanner
from pgn_pipeline.scanner.games import SPAN, SkipReason, Wanted
from pgn_pipeline.scanner.search import count_lines
from pgn_pipeline.scanner.syntax import UNKNOWN_RATING
from pgn_pipeline.sources import Source
from pgn_pipeline.unpacking import DamagedInputError, Restart, Text
from pgn_pipeline.workers import cores

BLOCK_BYTES = 2**23
_MOST_BLOCKS = 16  # in memory at once; unpacking cannot keep more busy
_ROWS_AT_ONCE = 4096
_GAME_GAPS = (b"\n\n[", b"\n\r\n[")
_RESULTS = pa.array(RESULTS)
_TEXT_COLUMNS = {
    "game_id": "Site",
    "date": "UTCDate",
    "white": "White",
    "black": "Black",
    "termination": "Termination",
    "time_control": "TimeControl",
}

Judge = Callable[[Table], Ints]  # a SkipReason for each game


class Place(NamedTuple):
    """A point between two games, from which reading can go on."""

    offset: int = 0  # in its text
    lines: int = 0  # before it
    games: int = 0
    checksum: int = 0  # of the text before it, if the source is a pipe
    restart_raw: int = 0
    restart_text: int = 0
    discarding: bool = False  # it is in fact within a game that is too long


BEGINNING = Place()


class Scanned(NamedTuple):
    """`reasons` and `lines` have an entry for every game, and `games` a row for each that is kept."""

    games: Table
    reasons: Ints
    lines: Ints  # on which each begins; 0 where the source has none

    def part(self, start: int, stop: int) -> Self:
        first, count = (
            int(np.count_nonzero(r == SkipReason.NONE))
            for r in (self.reasons[:start], self.reasons[start:stop])
        )
        return type(self)(self.games.slice(first, count), self.reasons[start:stop], self.lines[start:stop])

    def without(self, reasons: Ints) -> Self:
        """Skip more games. There is a reason, or NONE, for each that is kept so far."""
        if not reasons.any():
            return self
        merged = self.reasons.copy()
        merged[merged == SkipReason.NONE] = reasons
        return type(self)(self.games.filter(reasons == SkipReason.NONE), merged, self.lines)


class Batch(NamedTuple):
    scanned: Scanned
    start: Place
    end: Place
    raw_position: int  # how much of the source has been read


class Block(NamedTuple):
    chunks: list[bytes]  # joined by the worker, since reading is what holds the others up
    final: bool = False
    discarding: bool = False
    damage: DamagedInputError | None = None  # why the text ends early


class Advance(NamedTuple):
    """What a block's games took of it, and the rest, which goes on in the next."""

    text: Bytes
    rest: bytes
    lines: int
    discarding: bool


def scan(block: Block, source: str, wanted: Wanted, judge: Judge | None = None) -> tuple[Scanned, Advance]:
    text = np.frombuffer(b"".join(block.chunks), np.uint8)
    moves = np.empty(len(text) // 2 + 1, np.uint16)
    at, discarding, plies, count, found = 0, block.discarding, 0, _ROWS_AT_ONCE, []
    while count == _ROWS_AT_ONCE:
        rows = np.empty((_ROWS_AT_ONCE, scanner.ROW_SIZE), np.int64)
        at, discarding, count, added = scanner.scan_games(
            text, at, discarding, block.final, wanted, rows, moves[plies:]
        )
        plies += added
        found.append(rows[:count])
    rows = np.concatenate(found)
    reasons, lines = rows[:, scanner.REASON].astype(np.uint8), np.empty(len(rows) + 1, np.int64)
    count_lines(text, np.append(rows[:, scanner.OFFSET], at), lines)
    games = _table(text, rows[reasons == SkipReason.NONE], moves[:plies].copy(), source)
    scanned = Scanned(games, reasons, 1 + lines[:-1])
    return (scanned.without(judge(games)) if judge else scanned), Advance(
        text[:at], text[at:].tobytes(), int(lines[-1]), discarding
    )


def _table(text: Bytes, rows: Ints, moves: np.ndarray, source: str) -> Table:
    spans = {column: rows[:, SPAN[tag] : SPAN[tag] + 2] for column, tag in _TEXT_COLUMNS.items()}
    spans["date"] = np.where(spans["date"] > 0, spans["date"], rows[:, SPAN["Date"] : SPAN["Date"] + 2])
    values = _strings(text, np.concatenate(list(spans.values())))

    def ratings(field: int) -> pa.Array:
        return pa.array(rows[:, field], pa.int16(), mask=rows[:, field] == UNKNOWN_RATING)

    return game_table(
        Ragged.from_lengths(moves, rows[:, scanner.PLIES]),
        source=source,
        white_elo=ratings(scanner.WHITE_ELO),
        black_elo=ratings(scanner.BLACK_ELO),
        result=_RESULTS.take(rows[:, scanner.RESULT]),
        **{column: values.slice(index * len(rows), len(rows)) for index, column in enumerate(spans)},
    )


def _strings(text: Bytes, spans: Ints) -> pa.Array:
    """Null where a span is absent. All are decoded in one call, which is what makes it quick."""
    out = np.empty(int(spans[:, 1].sum() - spans[:, 0].sum()) + len(spans), np.uint8)
    lines = out[: scanner.gather_values(text, spans, out)].tobytes().decode(errors="backslashreplace")
    _, offsets, data = pc.split_pattern(pa.array([lines]), "\n").values.buffers()
    present = pa.py_buffer(np.packbits(spans[:, 0] > 0, bitorder="little"))
    return pa.Array.from_buffers(pa.string(), len(spans), [present, offsets, data])


def read_games(
    source: Source,
    wanted: Wanted,
    executor: Executor,
    *,
    judge: Judge | None = None,
    start: Place = BEGINNING,
    seen: Place = BEGINNING,
) -> Generator[Batch]:
    """The games from `start` on. A pipe must bring the same text as before, as far as it was `seen`.

    A `DamagedInputError` comes after all that could be read.
    """
    text = Text(source, Restart(start.restart_raw, start.restart_text))
    work = functools.partial(scan, source=source.name, wanted=wanted, judge=judge)
    blocks = _blocks(_skipping(start.offset - start.restart_text, _unchanged(text, seen)))
    unread = b""
    for block, (scanned, taken) in executor.map(
        lambda block: (block, work(block)), blocks, buffersize=min(2 * cores(), _MOST_BLOCKS)
    ):
        # Each block was scanned as if a game began it. If the last one's game goes on, that was wrong.
        if unread or start.discarding:
            block = block._replace(chunks=[unread, *block.chunks], discarding=start.discarding)
            scanned, taken = work(block)
        unread, offset = taken.rest, start.offset + len(taken.text)
        restart = text.restart_before(offset)
        end = Place(
            offset,
            start.lines + taken.lines,
            start.games + len(scanned.reasons),
            0 if source.repeatable else zlib.crc32(taken.text.data, start.checksum),
            restart.raw,
            restart.text,
            taken.discarding,
        )
        numbered = scanned._replace(lines=(scanned.lines + start.lines) * text.has_lines)
        yield Batch(numbered, start, end, text.raw_position)
        start = end
        if block.damage:
            raise block.damage


def _skipping(count: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk[count:]
        count = max(0, count - len(chunk))


def _unchanged(text: Text, seen: Place) -> Iterator[bytes]:
    unchecked, checksum = seen.offset, 0
    try:
        for chunk in text:
            if unchecked:
                checksum, unchecked = zlib.crc32(chunk[:unchecked], checksum), max(0, unchecked - len(chunk))
                if not unchecked and checksum != seen.checksum:
                    raise changed_input(text.source)
            yield chunk
    except DamagedInputError:
        if not unchecked:
            raise
    if unchecked:
        raise changed_input(text.source)


def changed_input(source: Source) -> FolderError:
    return FolderError(f"The output folder holds work made from other {source.name}. Choose another folder.")


def _blocks(chunks: Iterable[bytes]) -> Iterator[Block]:
    """Cut the stream where a game is likely to begin, and never within a CR LF."""
    pending: list[bytes] = []
    size, damage = 0, None
    try:
        for chunk in filter(None, chunks):
            if size >= BLOCK_BYTES:
                cut = next((at + len(gap) - 1 for gap in _GAME_GAPS if (at := chunk.find(gap)) >= 0), None)
                if cut is None and size >= 2 * BLOCK_BYTES:
                    cut = int(chunk.startswith(b"\n"))
                if cut is not None:
                    yield Block([*pending, chunk[:cut]])
                    pending, size, chunk = [], 0, chunk[cut:]
            pending.append(chunk)
            size += len(chunk)
    except DamagedInputError as error:
        damage = error
    yield Block(pending, final=True, damage=damage)
