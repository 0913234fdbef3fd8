"""Diversity: the entropy of the moves that players choose in common positions, under each cap."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import entr

from arena.analysis.estimates import Estimate, mean_of
from arena.analysis.positions import Positions, places_of, policy
from arena.players.base import Player
from pgn_pipeline.corpus import Corpus, higher_ratings
from pgn_pipeline.errors import InputError
from pgn_pipeline.folders import Json
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.records import Table
from pgn_pipeline.rules.endings import repetition_key
from pgn_pipeline.rules.jit import Floats, Ints, kernel
from pgn_pipeline.rules.moves import NO_MOVE
from pgn_pipeline.rules.position import START, play
from pgn_pipeline.rules.sequences import Games
lazy from chessformer.model import Model

_PAPERS_CAPS, _ENOUGH_GAMES = (1000, 1300, 1500), 1000
_MOST_GAMES = 200_000
_PLIES = 24  # no later position is common
_DRAWS = 20


def usual_caps(corpus: Corpus) -> Sequence[int | None]:
    """The paper's, if they tell this corpus's games apart; or else those that admit it a third at a time."""
    ratings = (
        higher_ratings(corpus.sample_table(_MOST_GAMES, ["white_elo", "black_elo"])).drop_null().to_numpy()
    )
    if not len(ratings):
        return [None]
    scale = max(1, corpus.size().games / _MOST_GAMES)
    sizes = [scale * np.sum(ratings <= cap) for cap in _PAPERS_CAPS]
    if _ENOUGH_GAMES <= sizes[0] < sizes[1] < sizes[2]:
        return _PAPERS_CAPS
    caps = [int(ratings.max())]
    for third in np.quantile(ratings, [2 / 3, 1 / 3], method="lower"):
        if len(lower := ratings[ratings < caps[0]]) >= len(ratings) / 20:  # a simulated crowd has few ratings
            caps.insert(0, int(min(third, lower.max())))
    return caps


@dataclass(frozen=True)
class _Choices:
    """The early positions of some games, in the order of their keys."""

    positions: Positions
    keys: Ints

    @classmethod
    def of(cls, games: Games) -> Self:
        rows = np.arange(len(games))
        games = games.take(rows, np.minimum(games.lengths, _PLIES))
        keys = np.empty(len(games.values), np.int64)
        _keys_before_moves(games.values, games.offsets, keys)
        order = np.argsort(keys, kind="stable")
        return cls(Positions(games, *places_of(games))[order], keys[order])

    def seen(self, times: int) -> Ints:
        keys, counts = np.unique(self.keys, return_counts=True)
        return np.asarray(keys[counts >= times])

    def counts(self, keys: Ints, legal_moves: Ints) -> Ints:
        """How often each of these positions' legal moves was played."""
        spans = zip(*(np.searchsorted(self.keys, keys, side) for side in ("left", "right")), strict=True)
        played = (np.sort(self.positions[start:end].played) for start, end in spans)
        return np.array(
            [
                np.searchsorted(moves, legal, "right") - np.searchsorted(moves, legal)
                for moves, legal in zip(played, legal_moves, strict=True)
            ]
        )


@kernel
def _keys_before_moves(moves: Ints, offsets: Ints, keys: Ints) -> None:
    for game in range(len(offsets) - 1):
        position = START
        for at in range(offsets[game], offsets[game + 1]):
            keys[at] = repetition_key(position)
            position = play(position, int(np.int64(moves[at])))


def diversity_table(
    crowds: Mapping[str, Corpus],
    models: Mapping[str, Model],
    samples: int,
    seed: int,
    progress: Progress = silent,
) -> Table:
    """A row for each crowd or model, and each position that every crowd reached `samples` times.

    More moves would show more variety, so an entropy is always of exactly that many, averaged over draws.
    """
    choices: dict[str, _Choices] = {}
    for name, corpus in crowds.items():
        progress("counting moves", len(choices), len(crowds))
        if len(games := corpus.sample(_MOST_GAMES)) < samples:
            raise InputError(
                f"{name} has {len(games):,} games, and each entropy needs {samples:,} moves. "
                "Choose other caps with --cap, or fewer moves with --samples."
            )
        choices[name] = _Choices.of(games)
    progress("counting moves", len(crowds), len(crowds))
    keys = functools.reduce(np.intersect1d, (each.seen(samples) for each in choices.values()))
    first = next(iter(choices.values()))
    positions = first.positions[np.searchsorted(first.keys, keys)]
    unforced = np.flatnonzero(positions.legal_moves[:, 1] != NO_MOVE)
    keys, positions, dice = keys[unforced], positions[unforced], np.random.default_rng(seed)

    drawn = {
        name: [
            dice.multivariate_hypergeometric(row, samples, _DRAWS)
            for row in each.counts(keys, positions.legal_moves)
        ]
        for name, each in choices.items()
    } | {
        name: [dice.multinomial(samples, row, _DRAWS) for row in policy(positions.log_probs(model), 1)]
        for name, model in models.items()
    }
    legal = (positions.legal_moves != NO_MOVE).sum(1)
    facts = {"fen": positions.fens, "ply": positions.plies, "legal_moves": legal}
    return pa.concat_tables(
        pa.table({"source": [name] * len(keys), **facts, **entropies(np.array(counts), legal)})
        for name, counts in drawn.items()
    )


def entropies(counts: Ints, legal: Ints) -> dict[str, Floats]:
    """From counts of [positions, draws, moves]. Dividing by the moves seen is the paper's way."""
    nats, seen = entr(counts / counts.sum(2, keepdims=True)).sum(2), np.count_nonzero(counts, 2)
    return {
        "entropy": nats.mean(1) / np.log(legal),
        "entropy_by_moves_seen": (nats / np.log(np.maximum(seen, 2))).mean(1),
    }


def exact_entropy(player: Player, positions: Positions) -> Estimate:
    """Of a simulated player's moves, normalised, where it has a choice."""
    nats, legal = np.zeros(len(positions)), (positions.legal_moves != NO_MOVE).sum(1)
    for here, turns in positions.walk(player.games_at_once):
        nats[here] = entr(player.policy(turns)).sum(1)
    return mean_of(nats[legal > 1] / np.log(legal[legal > 1]), positions.rows[legal > 1])


def diversity_findings(table: Table) -> list[Json]:
    names = table["source"].unique().to_pylist()
    parts = [table.filter(pc.field("source") == name) for name in names]
    return [
        {
            "source": name,
            "positions": len(part),
            **{column: mean_of(part[column].to_numpy()) for column in ("entropy", "entropy_by_moves_seen")},
            "difference_from_first": mean_of(part["entropy"].to_numpy() - parts[0]["entropy"].to_numpy()),
        }
        for name, part in zip(names, parts, strict=True)
    ]
