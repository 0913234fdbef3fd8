"""A stream of PGN bytes as tables of games, scanned on all cores."""

import codecs
import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgn_pipeline.errors import InputError
from pgn_pipeline.records import Table, game_table
from pgn_pipeline.rules.endings import RESULTS
from pgn_pipeline.rules.jit import Bytes, Ints
from pgn_pipeline.rules.sequences import Ragged
from pgn_pipeline.scanner import games as scanner
from pgn_pipeline.scanner.games import SPAN, SkipReason, Wanted
from pgn_pipeline.scanner.syntax import UNKNOWN_RATING
from pgn_pipeline.sources import DamagedInputError
from pgn_pipeline.workers import map_ahead

BLOCK_BYTES = 2**22
_ROWS_AT_ONCE = 8192
_GAME_GAPS = (b"\n\n[", b"\n\r\n[")


class Block(NamedTuple):
    text: bytes
    final: bool = False
    damage: DamagedInputError | None = None  # why the text ends early


class Scanned(NamedTuple):
    games: Table
    skipped: Counter[str]
    consumed: int  # bytes; the rest belongs to a game that goes on in the next block


def scan(block: Block, source: str, wanted: Wanted) -> Scanned:
    text = np.frombuffer(block.text, np.uint8)
    moves = np.empty(len(text) // 2 + 1, np.uint16)
    at, plies, count, found = 0, 0, _ROWS_AT_ONCE, []
    while count == _ROWS_AT_ONCE:
        rows = np.empty((_ROWS_AT_ONCE, scanner.ROW_SIZE), np.int64)
        at, count, added = scanner.scan_games(text, at, block.final, wanted, rows, moves[plies:])
        plies += added
        found.append(rows[:count])
    rows = np.concatenate(found)
    reasons = rows[:, scanner.REASON]
    skipped = Counter(
        {SkipReason(r).name.lower(): int(n) for r, n in enumerate(np.bincount(reasons)) if r and n}
    )
    return Scanned(_table(text, rows[reasons == SkipReason.NONE], moves[:plies].copy(), source), skipped, at)


def _table(text: Bytes, rows: Ints, moves: np.ndarray, source: str) -> Table:
    def values(tag: str) -> pa.Array:
        spans = np.ascontiguousarray(rows[:, SPAN[tag] : SPAN[tag] + 2])
        out = np.empty(int(np.diff(spans).sum()) + len(spans), np.uint8)
        lines = out[: scanner.gather_values(text, spans, out)].tobytes().decode(errors="backslashreplace")
        column = pc.split_pattern(pa.array([lines]), "\n").flatten()[:-1]
        return pc.if_else(spans[:, 0] > 0, column, None)

    def ratings(field: int) -> pa.Array:
        return pa.array(rows[:, field], pa.int16(), mask=rows[:, field] == UNKNOWN_RATING)

    return game_table(
        Ragged.from_lengths(moves, rows[:, scanner.PLIES]),
        source=source,
        game_id=values("Site"),
        date=pc.coalesce(values("UTCDate"), values("Date")),
        white=values("White"),
        black=values("Black"),
        white_elo=ratings(scanner.WHITE_ELO),
        black_elo=ratings(scanner.BLACK_ELO),
        result=pa.array(RESULTS).take(rows[:, scanner.RESULT]),
        termination=values("Termination"),
        time_control=values("TimeControl"),
    )


def read_games(
    chunks: Iterable[bytes], path: Path, wanted: Wanted, executor: Executor, *, skip: int = 0
) -> Iterator[Scanned]:
    """The games after the first `skip` bytes. A `DamagedInputError` comes after all that could be read."""
    source = path.name.encode(errors="backslashreplace").decode()
    work = functools.partial(scan, source=source, wanted=wanted)
    ahead, blocks = itertools.tee(_blocks(chunks, path, skip))
    unread = b""
    for scanned, block in zip(map_ahead(executor, work, ahead), blocks, strict=True):
        # Each block was scanned as if a game began it. If the last one's game goes on, that was wrong.
        if unread:
            block = block._replace(text=unread + block.text)
            scanned = work(block)
        unread = block.text[scanned.consumed :]
        yield scanned
        if block.damage:
            raise block.damage


def _blocks(chunks: Iterable[bytes], path: Path, skip: int) -> Iterator[Block]:
    """Cut the stream where a game is likely to begin."""
    pending: list[bytes] = []
    size, damage, first = 0, None, True
    try:
        for chunk in filter(None, chunks):
            if first and chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise InputError(f"{path} is in UTF-16. Save it as UTF-8.")
            first, chunk, skip = False, chunk[skip:], max(0, skip - len(chunk))
            if size >= BLOCK_BYTES:
                cut = next((at + len(gap) - 1 for gap in _GAME_GAPS if (at := chunk.find(gap)) >= 0), None)
                if cut is not None or size >= 2 * BLOCK_BYTES:
                    yield Block(b"".join([*pending, chunk[: cut or 0]]))
                    pending, size, chunk = [], 0, chunk[cut:]
            pending.append(chunk)
            size += len(chunk)
    except DamagedInputError as error:
        damage = error
    yield Block(b"".join(pending), final=True, damage=damage)
