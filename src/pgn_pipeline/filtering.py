"""From PGN files to a corpus, in one pass that can be resumed."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pyarrow as pa

from pgn_pipeline.corpus import (
    FORMAT_VERSION,
    MANIFEST,
    Corpus,
    shard_entry,
    shard_path,
    write_manifest,
    write_shard,
)
from pgn_pipeline.errors import InputError, SettingError
from pgn_pipeline.folders import Json, claim, fingerprint, read_json, write_json
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.reading import Scanned, read_games
from pgn_pipeline.records import Table
from pgn_pipeline.scanner.games import Wanted
from pgn_pipeline.sources import DamagedInputError, find_inputs, read_chunks
from pgn_pipeline.workers import local_executor

_BOOKMARK = "_bookmark.json"
_SHARD_GAMES = 2**17
_SHARD_INPUT_BYTES = 2**32  # so that a strict filter also saves its place now and then


@dataclass
class _Bookmark:
    """How far the shards on disk go."""

    source: int = 0
    offset: int = 0  # in that source's text
    games_in_source: int = 0
    kept: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    shards: list[Json] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)


def filter_games(
    inputs: Iterable[Path | str],
    out: Path | str,
    *,
    max_elo: int | None = None,
    min_elo: int | None = None,
    partial: bool = False,
    progress: Progress = silent,
) -> Corpus:
    """Keep the games of standard chess whose moves are all legal, with both players within the bounds.

    A damaged compressed file is an error, unless `partial` accepts the whole games before the damage.
    """
    if max_elo is not None and min_elo is not None and min_elo > max_elo:
        raise SettingError(f"The lowest rating, {min_elo}, is above the highest, {max_elo}.")
    files, out = find_inputs(inputs), Path(out)
    sources = [{"file": file.name, "sha256": fingerprint(file)} for file in files]
    bounds = {"max_elo": max_elo, "min_elo": min_elo}
    given = {name: max(-(2**15), min(bound, 2**15)) for name, bound in bounds.items() if bound is not None}
    wanted = Wanted(**given, rated_only=bool(given), tags_only=False)
    with claim(out, "corpus", {"sources": sources, **bounds}):
        if not (out / MANIFEST).exists():
            run = _Run(files, out, wanted, partial, progress)
            with local_executor() as executor:
                run.finish(executor)
            place = run.place
            write_manifest(
                out, place.shards, sources=sources, settings=bounds, damaged=place.damaged,
                read=place.kept + sum(place.skipped.values()), kept=place.kept, skipped=place.skipped,
            )  # fmt: skip
        (out / _BOOKMARK).unlink(missing_ok=True)
    corpus = Corpus.open(out)
    _refuse_damage(corpus.manifest["damaged"], partial)
    return corpus


def _refuse_damage(damaged: list[str], partial: bool) -> None:
    if damaged and not partial:
        raise DamagedInputError(
            f"{damaged[0]} Add --partial to keep the games before that, "
            "or get the whole file and filter it into a new folder."
        )


class _Run:
    def __init__(
        self, files: list[Path], out: Path, wanted: Wanted, partial: bool, progress: Progress
    ) -> None:
        self.files, self.out, self.wanted, self.partial, self.progress = files, out, wanted, partial, progress
        self.sizes = [file.stat().st_size for file in files]
        saved = read_json(out / _BOOKMARK, FORMAT_VERSION)["place"] if (out / _BOOKMARK).exists() else {}
        self.place = _Bookmark(**saved)
        self.pending: list[Table] = []
        self.pending_bytes = 0

    def finish(self, executor: Executor) -> None:
        place = self.place
        _refuse_damage(place.damaged, self.partial)
        while place.source < len(self.files):
            path, damage = self.files[place.source], None
            try:
                self._read(path, executor)
            except DamagedInputError as error:
                damage = error
            if not place.games_in_source:
                raise damage or InputError(
                    f"{path} holds no games. It should be PGN text, or that packed by zstd."
                )
            place.source, place.offset, place.games_in_source = place.source + 1, 0, 0
            if damage:
                place.damaged.append(str(damage))
                self._save()
                _refuse_damage(place.damaged, self.partial)
        if not place.kept:
            (self.out / _BOOKMARK).unlink(missing_ok=True)
            reasons = ", ".join(f"{count:,} for {reason}" for reason, count in place.skipped.items())
            raise InputError(f"No game was kept. Skipped: {reasons}. Loosen the filter, or check the input.")
        self._save()

    def _read(self, path: Path, executor: Executor) -> None:
        before = sum(self.sizes[: self.place.source])
        with path.open("rb") as file:
            for scanned in read_games(
                read_chunks(file, path), path, self.wanted, executor, skip=self.place.offset
            ):
                self._add(scanned)
                self.progress("filtering", before + file.tell(), sum(self.sizes))

    def _add(self, scanned: Scanned) -> None:
        place = self.place
        place.offset += scanned.consumed
        place.games_in_source += len(scanned.games) + scanned.skipped.total()
        place.kept += len(scanned.games)
        place.skipped = dict(Counter(place.skipped) + scanned.skipped)
        self.pending.append(scanned.games)
        self.pending_bytes += scanned.consumed
        if sum(map(len, self.pending)) >= _SHARD_GAMES or self.pending_bytes >= _SHARD_INPUT_BYTES:
            self._save()

    def _save(self) -> None:
        if any(map(len, self.pending)):
            path = shard_path(self.out, len(self.place.shards))
            write_shard(path, pa.concat_tables(self.pending))
            self.place.shards.append(shard_entry(path))
        self.pending, self.pending_bytes = [], 0
        write_json(self.out / _BOOKMARK, {"format_version": FORMAT_VERSION, "place": asdict(self.place)})
