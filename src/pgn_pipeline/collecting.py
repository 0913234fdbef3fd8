"""Scanned games on their way into shards, with the counts and the bookmark that go with them.

Shards end at fixed counts of games, so a corpus does not depend on how its input was cut or resumed.
"""

import copy
import sys
from concurrent.futures import Executor, Future
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pgn_pipeline.corpus import FORMAT_VERSION, Corpus, shard_entry, shard_path, under_cap, write_shard
from pgn_pipeline.criteria import Criteria
from pgn_pipeline.duplicates import SeenGames
from pgn_pipeline.folders import Json, read_json, write_json
from pgn_pipeline.reading import Batch, Place, Scanned
from pgn_pipeline.records import Table, plies_of
from pgn_pipeline.scanner.games import SkipReason

BOOKMARK = "_bookmark.json"
USUAL_CAPS = (1000, 1300, 1500, 2000)
SHARD_GAMES = 2**16
_SHARD_PLIES = 2**25  # reached only by games several times the usual length
_SAVE_EVERY = 2**22  # games read, so that a strict filter also saves its place


@dataclass
class Bookmark:
    """What the shards on disk hold, and where in the inputs they end."""

    source: int = 0
    batch_start: list[Any] = field(default_factory=lambda: list(Place()))
    games_in_source: int = 0
    pipe_end: list[Any] | None = None
    read: int = 0
    kept: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    first_skipped: dict[str, Json] = field(default_factory=dict)
    under_caps: dict[str, int] = field(default_factory=lambda: dict.fromkeys(map(str, USUAL_CAPS), 0))
    without_games: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    shards: list[Json] = field(default_factory=list)


class Collector:
    def __init__(self, out: Path, criteria: Criteria, executor: Executor) -> None:
        self.out, self.limit, self.executor = out, criteria.limit, executor
        saved = read_json(out / BOOKMARK, FORMAT_VERSION)["bookmark"] if (out / BOOKMARK).exists() else {}
        self.mark = Bookmark(**saved)
        self.pending: list[Table] = []
        self.pending_games = self.pending_plies = 0
        self.saving: Future[list[Json]] | None = None
        self.seen = SeenGames() if criteria.deduplicate else None
        if self.seen:
            for table in Corpus(out, {"shards": self.mark.shards}).tables():
                self.seen.repeats(table)

    @property
    def is_full(self) -> bool:
        return self.mark.kept == self.limit

    def add(self, batch: Batch, source: str) -> None:
        """Take the games of this batch that are not yet taken, up to the limit."""
        mark, total = self.mark, len(batch.scanned.reasons)
        scanned = batch.scanned.part(mark.games_in_source - batch.start.games, total)
        if self.seen:
            scanned = scanned.without(self.seen.repeats(scanned.games) * np.uint8(SkipReason.DUPLICATE))
        mark.batch_start = list(batch.start)
        while len(scanned.reasons) and not self.is_full:
            by_plies = (
                np.searchsorted(plies_of(scanned.games).cumsum(), _SHARD_PLIES - self.pending_plies) + 1
            )
            room = min(
                SHARD_GAMES - self.pending_games, int(by_plies), (self.limit or sys.maxsize) - mark.kept
            )
            filled = np.flatnonzero(scanned.reasons == SkipReason.NONE)[room - 1 : room] + 1
            stop = int(min(len(scanned.reasons), _SAVE_EVERY - mark.read % _SAVE_EVERY, *filled))
            self._take(scanned.part(0, stop), source)
            scanned = scanned.part(stop, total)
            if (
                self.pending_games == SHARD_GAMES
                or self.pending_plies >= _SHARD_PLIES
                or mark.read % _SAVE_EVERY == 0
            ):
                self.save()

    def next_source(self) -> None:
        self.mark.source, self.mark.batch_start, self.mark.games_in_source = (
            self.mark.source + 1,
            list(Place()),
            0,
        )

    def _take(self, scanned: Scanned, source: str) -> None:
        mark = self.mark
        for code, first, count in zip(
            *np.unique(scanned.reasons, return_index=True, return_counts=True), strict=True
        ):
            if code != SkipReason.NONE:
                reason = SkipReason(code).name.lower()
                mark.skipped[reason] = mark.skipped.get(reason, 0) + int(count)
                game, line = mark.games_in_source + int(first) + 1, int(scanned.lines[first]) or None
                mark.first_skipped.setdefault(reason, {"source": source, "game": game, "line": line})
        mark.read += len(scanned.reasons)
        mark.games_in_source += len(scanned.reasons)
        mark.kept += len(scanned.games)
        self.pending.append(scanned.games)
        self.pending_games += len(scanned.games)
        self.pending_plies += int(plies_of(scanned.games).sum())

    def save(self) -> None:
        """Begin writing the pending games and then the bookmark, while reading goes on."""
        self.wait()
        games = pa.concat_tables(self.pending) if self.pending else None
        for cap in USUAL_CAPS if games else ():
            self.mark.under_caps[str(cap)] += under_cap(games, cap).combine_chunks().true_count
        self.saving = self.executor.submit(_save, self.out, games, copy.deepcopy(self.mark))
        self.pending, self.pending_games, self.pending_plies = [], 0, 0

    def wait(self) -> None:
        if self.saving:
            self.mark.shards, self.saving = self.saving.result(), None


def _save(out: Path, games: Table | None, mark: Bookmark) -> list[Json]:
    if games:
        path = shard_path(out, len(mark.shards))
        write_shard(path, games.combine_chunks())
        mark.shards.append(shard_entry(path))
    write_json(out / BOOKMARK, {"format_version": FORMAT_VERSION, "bookmark": asdict(mark)})
    return mark.shards
