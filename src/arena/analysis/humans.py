"""Model against human: the reward of the model's move, less that of the move that was really played."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arena.analysis.estimates import mean_of
from arena.analysis.favor import expected_reward
from arena.analysis.judge import Judge, win_probability
from arena.analysis.positions import Positions, held_out_games
from arena.translation import to_chess
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.folders import Json
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.records import Table, moves_of
from pgn_pipeline.rules.sequences import replay
lazy from chessformer.model import Model

STAGES = (0, 10, 20, 30, 40, 60, 80)  # the plies at which they begin
_MOST_BANDS = 8
FEWEST_GAMES = 5  # in a band or a stage, for it to be reported


def humans_table(
    model: Model, corpus: Corpus, temperatures: Sequence[float], judge: Judge, count: int, seed: int,
    progress: Progress = silent,
) -> Table:  # fmt: skip
    """A row for each temperature and held-out position."""
    games = held_out_games(corpus, count)
    positions = Positions.drawn(replay(moves_of(games)), count, seed)
    ratings = np.stack([games[side].to_numpy().astype(float) for side in ("white_elo", "black_elo")], 1)
    log_probs, centipawns = positions.log_probs(model, progress), judge.centipawns(positions, progress)
    facts = {
        "game": positions.rows,
        "ply": positions.plies,
        "rating": pa.array(ratings[positions.rows, positions.plies % 2], pa.int16(), from_pandas=True),
        "fen": positions.fens,
        "played": [to_chess(move).uci() for move in positions.played.tolist()],
        "human_reward": win_probability(centipawns[positions.legal_moves == positions.played[:, None]]),
    }
    return pa.concat_tables(
        pa.table(
            {"temperature": np.full(len(positions), float(t)), **facts}
            | {"model_reward": expected_reward(log_probs, centipawns, t)}
        )
        for t in temperatures
    )


def humans_findings(table: Table, bands: Sequence[int]) -> Json:
    """From the rows of one temperature. `bands` holds the edges of the bands of rating."""
    games, plies, ratings = (table[name].to_numpy() for name in ("game", "ply", "rating"))
    leads = table["model_reward"].to_numpy() - table["human_reward"].to_numpy()

    def groups(values: NDArray[np.number], edges: Sequence[float]) -> list[Json]:
        ranges = [(a, b, (a <= values) & (values < b)) for a, b in itertools.pairwise(edges)]
        return [
            {
                "first": int(a),
                "last": int(b) - 1,
                "positions": int(rows.sum()),
                "lead": mean_of(leads[rows], games[rows]),
            }
            for a, b, rows in ranges
            if len(np.unique(games[rows])) >= FEWEST_GAMES
        ]

    by_ply = groups(plies, [*(ply for ply in STAGES if ply <= plies.max()), plies.max() + 1])
    ahead = 0
    for stage in by_ply:
        if stage["first"] == ahead and stage["lead"]["low"] > 0:
            ahead = min(stage["last"], STAGES[-1]) + 1  # the last stage has no end, so only its start counts
    return {
        "positions": len(table),
        "games": len(np.unique(games)),
        "lead": mean_of(leads, games),
        "by_rating": groups(ratings, bands),
        "by_ply": by_ply,
        "ahead_for_plies": ahead,
    }


def band_edges(table: Table) -> list[int]:
    if not len(ratings := table["rating"].drop_null().to_numpy()):
        return []
    low, high = int(ratings.min()), int(ratings.max())
    width = 100 * ((high - low) // (100 * _MOST_BANDS) + 1)
    return list(range(low // width * width, high + width + 1, width))
