"""Favor: how much reward a temperature gains over temperature 1, in the positions that it reaches in play."""

import numpy as np
import pyarrow as pa

from arena.analysis.estimates import mean_of
from arena.analysis.judge import Judge, win_probability
from arena.analysis.positions import Positions, places_of, policy
from arena.openings import OPENING_PLIES
from arena.players.base import Player
from arena.referee import alternating, play_games
from pgn_pipeline.errors import InputError
from pgn_pipeline.folders import Json
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.records import Table, moves_of
from pgn_pipeline.rules.jit import Floats
from pgn_pipeline.rules.sequences import replay
lazy from arena.players.model import ModelPlayer
lazy from chessformer.model import Model

TOP = (1, 3, 5)
FEW = 0.1  # of the positions
_DECIDED = 0.45  # from an even chance. There a move hardly matters, which would pass for a concentrated gain
_POSITIONS_PER_GAME = 5


def reached_in_play(
    model: Model,
    temperature: float,
    count: int,
    seed: int,
    opponent: Player | None = None,
    progress: Progress = silent,
) -> Positions:
    """With the model to move. Its opponent is by default its own imitation of the crowd, at temperature 1."""
    own, imitator = (ModelPlayer(model, model.sampling(t, per="move")) for t in (temperature, 1))
    players = own, opponent or imitator
    pairings = alternating(players, range(max(2, count // _POSITIONS_PER_GAME)), seed)
    progress("playing", 0, 1)
    games = replay(moves_of(play_games(players, pairings, "favor")))
    progress("playing", 1, 1)
    rows, plies = places_of(games)
    first = 0 if pairings.opening_seeds is None else OPENING_PLIES
    positions = Positions.drawn(games, count, seed, (plies % 2 == pairings.white[rows]) & (plies >= first))
    if not len(positions):
        raise InputError(f"{players[1].name} lost before the model could move. Choose another opponent.")
    return positions


def expected_reward(log_probs: Floats, centipawns: Floats, temperature: float) -> Floats:
    return np.asarray((policy(log_probs, temperature) * win_probability(centipawns)).sum(1))


def decisions(log_probs: Floats, centipawns: Floats, temperature: float) -> dict[str, Floats]:
    """What the model's choice is worth in each position. Moves that the engine ties share the better rank."""
    reward, at_1 = (expected_reward(log_probs, centipawns, t) for t in (temperature, 1))
    columns = {
        "reward": reward, "reward_at_1": at_1, "favor": reward - at_1,
        "decided": 1.0 * (np.abs(at_1 - 0.5) > _DECIDED),
        "illegal": np.maximum(0, 1 - np.exp(log_probs).sum(1)),
    }  # fmt: skip
    chances, chances_at_1 = policy(log_probs, temperature), policy(log_probs, 1)
    ranked = -np.sort(-centipawns)
    by_likelihood = np.take_along_axis(centipawns, np.argsort(-log_probs), 1)
    for k in TOP:
        is_top = centipawns >= ranked[:, :k][:, -1:]
        columns[f"among_engines_top_{k}"] = (chances * is_top).sum(1)
        columns[f"at_1_among_engines_top_{k}"] = (chances_at_1 * is_top).sum(1)
        columns[f"engines_move_in_top_{k}"] = 1.0 * (by_likelihood[:, :k].max(1) == ranked[:, 0])
    return columns


def favor_table(
    model: Model, positions: Positions, temperature: float, judge: Judge, progress: Progress = silent
) -> Table:
    columns = decisions(
        positions.log_probs(model, progress), judge.centipawns(positions, progress), temperature
    )
    return pa.table({"game": positions.rows, "ply": positions.plies, "fen": positions.fens, **columns})


def open_favors(table: Table) -> Floats:
    """In the positions that are not yet decided."""
    return np.asarray(table["favor"].to_numpy()[table["decided"].to_numpy() == 0])


def favor_findings(table: Table) -> Json:
    games, gains = table["game"].to_numpy(), np.sort(np.maximum(open_favors(table), 0))[::-1]
    measures = table.drop_columns(["game", "ply", "fen"])
    return {
        "positions": len(table),
        "games": len(np.unique(games)),
        **{name: mean_of(measures[name].to_numpy(), games) for name in measures.column_names},
        "share_of_the_few": gains[: round(FEW * len(gains))].sum() / gains.sum() if gains.any() else None,
    }
