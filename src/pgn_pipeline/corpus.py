"""The corpus: a folder of Parquet shards with a manifest, and views of it by cap and split."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pgn_pipeline.errors import InputError
from pgn_pipeline.folders import SETTINGS, Json, digest, fingerprint, read_json, replacing, write_json
from pgn_pipeline.records import SCHEMA, Table, moves_of
from pgn_pipeline.rules.endings import BLACK_WON, RESULTS, WHITE_WON
from pgn_pipeline.rules.hashing import hash_rows
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.sequences import Games, replay

FORMAT_VERSION = 1
MANIFEST = "_manifest.json"
_GAMES_PER_GROUP = 16_384
_GROUPS_IN_A_SAMPLE = 64
_FOLDS = 50


class Split(Enum):
    """A hash of a game's moves puts it in one of 50 folds, so a game and its copies stay together."""

    TEST = range(0, 1)
    VALIDATION = range(1, 2)
    TRAINING = range(2, _FOLDS)


class Group(NamedTuple):
    """A Parquet row group: the unit of reading."""

    shard: Path
    sha256: str  # of the shard
    number: int
    games: int  # before any cap or split


class Size(NamedTuple):
    games: int
    plies: int


def higher_ratings(games: Table) -> pa.ChunkedArray:
    """Of each game's two players; null if one is unrated."""
    return pc.max_element_wise(games["white_elo"], games["black_elo"], skip_nulls=False)


def under_cap(games: Table, cap: int) -> pa.ChunkedArray:
    """Whether both players are at or below the cap; null if one is unrated."""
    return pc.less_equal(higher_ratings(games), cap)


def _hashes(games: Table) -> Ints:
    moves, keys = moves_of(games), np.zeros(len(games), np.int64)
    hash_rows(moves.values, moves.offsets, keys)
    return keys


def shard_path(folder: Path, number: int) -> Path:
    return folder / f"part-{number:05}.parquet"


def write_shard(path: Path, games: Table) -> None:
    with replacing(path) as draft:
        pq.write_table(
            games,
            draft,
            row_group_size=_GAMES_PER_GROUP,
            compression="zstd",
            use_dictionary=["source", "date", "result", "termination", "time_control", "moves.list.element"],
            write_statistics=["white_elo", "black_elo"],
            write_page_checksum=True,
        )


@contextmanager
def checked_parquet(path: Path, cure: str) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is damaged, and cannot be read ({error}). {cure}") from error


def shard_entry(path: Path) -> Json:
    """What the manifest says of a shard."""
    return {"file": path.name, "games": pq.read_metadata(path).num_rows, "sha256": fingerprint(path)}


@functools.cache
def _shard_fingerprint(path: Path, changed_at: int) -> str:
    """Once for each state of the file, and not for each of its groups or each pass over them."""
    return fingerprint(path)


def write_manifest(folder: Path, shards: list[Json], **facts: object) -> None:
    """The last step: a folder without a manifest is not a corpus."""
    write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **facts, "shards": shards})


@dataclass(frozen=True)
class Corpus:
    """A finished corpus, or the part of it under a cap or in a split."""

    folder: Path
    manifest: Json
    cap: int | None = None
    split: Split | None = None
    thinning: int | None = None  # the highest hash of a training game that is kept
    decisive: bool = False

    @classmethod
    def open(cls, folder: Path | str) -> Self:
        folder = Path(folder)
        if (folder / MANIFEST).is_file():
            return cls(folder, read_json(folder / MANIFEST, FORMAT_VERSION, "shards"))
        if (folder / SETTINGS).is_file() and read_json(folder / SETTINGS).get("kind") == "corpus":
            raise InputError(f"{folder} is an unfinished corpus. Repeat the command that began it.")
        problem = "is not a corpus" if folder.exists() else "does not exist"
        raise InputError(
            f"{folder} {problem}. Make a corpus with `transcend filter` or `transcend simulate`."
        )

    def capped(self, cap: int | None) -> Self:
        """The games in which both players are rated, at or below the cap."""
        return replace(self, cap=cap)

    def only(self, split: Split) -> Self:
        return replace(self, split=split)

    def without_draws(self) -> Self:
        """The games that one side won."""
        return replace(self, decisive=True)

    def thinned_like(self, smaller: Self) -> Self:
        """With as many training games as that corpus, picked by their hashes. Held-out games all stay."""
        own, other = (
            np.concatenate([_hashes(table) for table in each.only(Split.TRAINING).tables(["moves"])])
            for each in (self, smaller)
        )
        return (
            replace(self, thinning=int(np.sort(own)[len(other) - 1])) if 0 < len(other) < len(own) else self
        )

    @property
    def fingerprint(self) -> str:
        shards = [shard["sha256"] for shard in self.manifest["shards"]]
        view = [self.thinning] * (self.thinning is not None) + ["decisive"] * self.decisive
        return f"{digest([*shards, *view]):016x}"

    def groups(self) -> list[Group]:
        return [
            Group(
                self.folder / shard["file"],
                shard["sha256"],
                number,
                min(_GAMES_PER_GROUP, shard["games"] - first),
            )
            for shard in self.manifest["shards"]
            for number, first in enumerate(range(0, shard["games"], _GAMES_PER_GROUP))
        ]

    def read(self, group: Group, columns: list[str] = SCHEMA.names) -> Table:
        with checked_parquet(group.shard, "Make the corpus again.") as file:
            if (
                _shard_fingerprint(group.shard, group.shard.stat().st_ctime_ns) != group.sha256
                or file.schema_arrow.names != SCHEMA.names
                or group.number >= file.num_row_groups
                or file.metadata.row_group(group.number).num_rows != group.games
            ):
                raise InputError(
                    f"{group.shard} is not the file that its manifest lists: one of the two was changed. "
                    "Restore it, or make the corpus again."
                )
            needed = {*columns, "moves", "white_elo", "black_elo"} | ({"result"} if self.decisive else set())
            table = file.read_row_group(group.number, sorted(needed))
        if self.decisive:
            table = table.filter(pc.field("result").isin([RESULTS[WHITE_WON], RESULTS[BLACK_WON]]))
        if self.cap is not None:
            table = table.filter(under_cap(table, self.cap))
        if self.split is not None:
            keys = _hashes(table)
            kept = np.isin(keys % _FOLDS, self.split.value)
            if self.thinning is not None and self.split is Split.TRAINING:
                kept &= keys <= self.thinning
            table = table.filter(kept)
        return table.select(columns)

    def tables(self, columns: list[str] = SCHEMA.names) -> Iterator[Table]:
        """The games in input order, a few thousand at a time."""
        return (self.read(group, columns) for group in self.groups())

    def size(self) -> Size:
        """Exact for up to a million stored games. Past that it is scaled up from a sample, to be quick."""
        groups, games, plies, stored = self.groups(), 0, 0, 0
        for seen, index in enumerate(np.random.default_rng(0).permutation(len(groups))):
            if seen >= _GROUPS_IN_A_SAMPLE and games >= _GAMES_PER_GROUP:
                break
            moves = moves_of(self.read(groups[index], ["moves"]))
            games, plies, stored = games + len(moves), plies + len(moves.values), stored + groups[index].games
        scale = sum(group.games for group in groups) / max(1, stored)
        return Size(round(scale * games), round(scale * plies))

    def sample(self, most: int, groups: int = _GROUPS_IN_A_SAMPLE) -> Games:
        return replay(moves_of(self.sample_table(most, ["moves"], groups)))

    def sample_table(self, most: int, columns: list[str], groups: int = _GROUPS_IN_A_SAMPLE) -> Table:
        """Up to `most` games, from at least this many row groups all over the corpus. Always the same."""
        every_group, dice = self.groups(), np.random.default_rng(0)
        chosen, lots = SCHEMA.empty_table().select(columns), np.empty(0)
        for seen, index in enumerate(dice.permutation(len(every_group))):
            if seen >= groups and len(chosen) == most:
                break
            table = self.read(every_group[index], columns)
            lots = np.concatenate([lots, dice.random(len(table))])
            winners = np.argsort(lots)[:most]
            chosen, lots = pa.concat_tables([chosen, table]).take(winners), lots[winners]
        return chosen
