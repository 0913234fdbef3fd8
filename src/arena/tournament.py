"""Matches played in parallel and saved as they go, so that a tournament resumes where it stopped."""

import math
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from arena.openings import OPENING_PLIES
from arena.players.base import Player
from arena.referee import alternating, play_games, tables_for
from arena.results import MatchResult
from pgn_pipeline.corpus import checked_parquet
from pgn_pipeline.errors import SettingError
from pgn_pipeline.export import Format, render
from pgn_pipeline.folders import claim, digest, replacing
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.records import Table
from pgn_pipeline.workers import cluster_executor, cores, local_executor
lazy from chessformer.devices import sharing_cores

GAMES_FILE = "games.pgn"


class Match(NamedTuple):
    """`player` has White in the first game, and colours alternate."""

    player: Player
    opponent: Player
    games: int

    @property
    def slots(self) -> int:
        return min(self.games, *(min(each.games_at_once, each.games_per_task) for each in self[:2]))


class _Task(NamedTuple):
    match: Match
    games: range
    seed: int
    path: Path


class Tournament:
    """A folder of matches. Get one from `open_tournament`."""

    def __init__(self, folder: Path, seed: int, progress: Progress, scheduler: str | None = None) -> None:
        self.folder, self.seed, self.progress, self.scheduler = folder, seed, progress, scheduler
        self.reported: list[Path] = []

    def play(self, matches: Sequence[Match], stage: str, *, report: bool = True) -> list[MatchResult]:
        """Play what is not yet saved. The stage's name goes into the seeds, so each stage has fresh games."""
        schedule = [self._tasks(match, stage, math.ceil(cores() / len(matches))) for match in matches]
        tasks = {task.path: task for tasks in schedule for task in tasks}
        if len(tasks) < sum(map(len, schedule)):
            raise SettingError("The same match is listed twice. Name each opponent and temperature once.")
        self._run(list(tasks.values()), stage)
        if report:
            self.reported += tasks
        results = [MatchResult(match.player.name, match.opponent.name) for match in matches]
        for result, parts in zip(results, schedule, strict=True):
            for part in parts:
                result.add(_read_part(part.path))
        return results

    def _tasks(self, match: Match, stage: str, shares: int) -> list[_Task]:
        """In at least this many shares, where that leaves batches full. Saved parts keep their sizes."""
        if match.games < 1:
            raise SettingError(f"A match needs at least one game, not {match.games}.")
        seed, folder = digest(self.seed, stage, *(p.fingerprint for p in match[:2])), self.folder / "parts"
        parts = max(shares, math.ceil(match.games / min(player.games_per_task for player in match[:2])))
        size = max(match.slots, math.ceil(match.games / parts))
        saved = (map(int, path.stem.split("-")[1:]) for path in folder.glob(f"{seed:016x}-*-*.parquet"))
        ends, first, tasks = {start: end for start, end in saved if end <= match.games}, 0, []
        while first < match.games:
            end = ends.get(first) or min(first + size, match.games, *(n for n in ends if n > first))
            tasks.append(_Task(match, range(first, end), seed, folder / f"{seed:016x}-{first}-{end}.parquet"))
            first = end
        return tasks

    def _run(self, tasks: list[_Task], label: str) -> None:
        waiting = [task for task in tasks if not task.path.exists()]
        if not waiting:
            return
        (self.folder / "parts").mkdir(exist_ok=True)
        total = sum(len(task.games) for task in tasks)
        done = total - sum(len(task.games) for task in waiting)
        self.progress(label, done, total)
        # At several tables, one's engine thinks while another's network does.
        tables = min(len(waiting), *(tables_for(task.match[:2], task.match.slots) for task in waiting))
        workers = cluster_executor(self.scheduler) if self.scheduler else local_executor(tables)
        with _sharing_cores(tables), workers as executor:
            running = {executor.submit(_play, task): task for task in waiting}
            clock = time.perf_counter()
            for future in as_completed(running):
                task, games, now = running.pop(future), future.result(), time.perf_counter()
                # Each part takes the time since the one before, so that together they make wall time.
                with replacing(task.path) as draft:
                    timed = _noted(games, seconds=now - clock)
                    pq.write_table(timed, draft, compression="zstd", write_page_checksum=True)
                clock, done = now, done + len(games)
                self.progress(label, done, total)

    def write_pgn(self) -> None:
        with replacing(self.folder / GAMES_FILE) as draft, draft.open("w", encoding="utf-8") as file:
            for part in self.reported:
                file.writelines(render(_read_part(part), Format.PGN))


@contextmanager
def open_tournament(
    folder: Path,
    settings: Mapping[str, object],
    seed: int,
    progress: Progress = silent,
    scheduler: str | None = None,
) -> Iterator[Tournament]:
    """Hold the folder while matches are played, and then write their games to `games.pgn`."""
    with claim(folder, "tournament", {**settings, "seed": seed}):
        tournament = Tournament(folder, seed, progress, scheduler)
        yield tournament
        tournament.write_pgn()


def _play(task: _Task) -> Table:
    pairings = alternating(task.match[:2], task.games, task.seed)
    games = play_games(task.match[:2], pairings, source="arena")
    return games if pairings.opening_seeds is None else _noted(games, opening_plies=OPENING_PLIES)


def _noted(games: Table, **facts: float) -> Table:
    return games.replace_schema_metadata(
        (games.schema.metadata or {}) | {key: str(n) for key, n in facts.items()}
    )


def _read_part(path: Path) -> Table:
    with checked_parquet(path, "Delete it to play its games again.") as file:
        return file.read()


def _sharing_cores(tasks: int) -> AbstractContextManager[None]:
    if "torch" not in sys.modules:  # no player needs it, and it takes seconds to import
        return nullcontext()

    return sharing_cores(tasks)
