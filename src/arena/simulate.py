"""A corpus of games played by a crowd of simulated players."""

import functools
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arena import ladder
from arena.measure import available_rungs, choose_panel, rate_against
from arena.players.base import Player
from arena.referee import Pairings, play_games, tables_for
from arena.tournament import Tournament
from pgn_pipeline.corpus import MANIFEST, Corpus, shard_entry, shard_path, write_manifest, write_shard
from pgn_pipeline.errors import SettingError
from pgn_pipeline.folders import SETTINGS, Json, claim, read_json
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.workers import local_executor

DEFAULT_CROWD = ("expert:habit,noise=0.75", "expert:habit,noise=0.5", "expert:habit,noise=0.25")
_GAMES_PER_SHARD = 16_384


class Member(NamedTuple):
    player: Player
    rating: int | None  # as measured; it goes into the corpus, where caps select by it


def rated_crowd(players: Sequence[Player], resuming: Path | None = None) -> list[Member]:
    """Ratings from the ladder, or else from games against its built-in players.

    Those in a corpus that is being resumed come first, because an engine's would not come out the same.
    """
    ratings: dict[str, float | None] = {name: anchor.rating for name, anchor in ladder.anchors().items()}
    if resuming and (resuming / SETTINGS).is_file():
        saved = {
            member["player"]: member["rating"] for member in read_json(resuming / SETTINGS).get("crowd", [])
        }
        ratings |= {
            player.name: saved[player.fingerprint] for player in players if player.fingerprint in saved
        }
    unknown = list({player.name: player for player in players if player.name not in ratings}.values())
    with TemporaryDirectory() as folder:
        tournament = Tournament(Path(folder), 0, silent)
        opponents = choose_panel(tournament, unknown, available_rungs(None))
        ratings |= {m.player.name: m.rating.rating for m in rate_against(tournament, unknown, opponents, 200)}
    return [Member(player, None if (r := ratings[player.name]) is None else round(r)) for player in players]


def simulate(
    crowd: Sequence[Member], out: Path | str, games: int, *, seed: int = 0, progress: Progress = silent
) -> Corpus:
    """As on a chess server, members meet those of like strength: themselves, or the next in rating."""
    if not crowd or games < 1:
        raise SettingError("A simulation needs at least one player and one game.")
    out, crowd = Path(out), sorted(crowd, key=lambda member: member.rating or 0)
    members = [{"player": member.player.fingerprint, "rating": member.rating} for member in crowd]
    settings = {"crowd": members, "games": games, "seed": seed}
    with claim(out, "corpus", settings):
        if not (out / MANIFEST).exists():
            shards: list[Json] = []
            progress("simulating", 0, games)
            players = [member.player for member in crowd]
            with local_executor(tables_for(players, min(p.games_at_once for p in players))) as executor:
                work = functools.partial(_shard, crowd, out, games, seed)
                for shard in executor.map(work, range(0, games, _GAMES_PER_SHARD)):
                    shards.append(shard)
                    progress("simulating", sum(shard["games"] for shard in shards), games)
            write_manifest(
                out, shards, sources=["simulated"], settings=settings, read=games, kept=games, skipped={}
            )
    return Corpus.open(out)


def _shard(crowd: Sequence[Member], out: Path, total: int, seed: int, first: int) -> Json:
    path = shard_path(out, first // _GAMES_PER_SHARD)
    if not path.exists():
        dice, count = np.random.default_rng([seed, first]), min(_GAMES_PER_SHARD, total - first)
        white = dice.integers(len(crowd), size=count)
        black = np.clip(white + dice.integers(-1, 2, count), 0, len(crowd) - 1)
        pairings = Pairings(white, black, dice.integers(2**63, size=count))
        games = play_games([member.player for member in crowd], pairings, source="simulated")
        ratings = pa.array([member.rating for member in crowd], pa.int16())
        for column, members in (("white_elo", white), ("black_elo", black)):
            games = games.set_column(games.schema.get_field_index(column), column, ratings.take(members))
        write_shard(path, games.replace_schema_metadata())
    return shard_entry(path)
