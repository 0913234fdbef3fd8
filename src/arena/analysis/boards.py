"""One position in full: each move's reward, and its chance at several temperatures."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import chess
import numpy as np
import pyarrow as pa

from arena.analysis.favor import favor_table
from arena.analysis.judge import Judge, win_probability
from arena.analysis.positions import Positions, policy
from arena.translation import to_chess
from chessformer.model import Model
from pgn_pipeline.folders import Json
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.records import Table
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.rules.moves import NO_MOVE
from pgn_pipeline.rules.sequences import movetext


def after(lines: Sequence[str]) -> Positions:
    games = Turns.still_going_after(lines).history()
    return Positions(games, np.arange(len(games)), games.lengths)


def most_telling(
    model: Model, positions: Positions, temperature: float, judge: Judge, progress: Progress = silent
) -> Positions:
    """In the order of what this temperature gains in them, with one of each game and no two alike."""
    favors = favor_table(model, positions, temperature, judge, progress)["favor"].to_numpy()
    order = np.argsort(-favors, kind="stable")
    for feature in (np.array(positions.fens), positions.rows):
        order = order[np.sort(np.unique(feature[order], return_index=True)[1])]
    return positions[order]


def board_table(model: Model, positions: Positions, temperatures: Sequence[float], judge: Judge) -> Table:
    """A row for each position, temperature and legal move."""
    log_probs, rewards = positions.log_probs(model), win_probability(judge.centipawns(positions))
    policies, rows = {temperature: policy(log_probs, temperature) for temperature in temperatures}, []
    for index, text in enumerate(movetext(positions.histories())):
        board, moves = chess.Board(positions.fens[index]), positions.legal_moves[index]
        place = {"position": index, "moves": text.tobytes().decode(), "fen": board.fen()}
        rows += [
            place | {
                "temperature": float(temperature), "move": board.san(move), "uci": move.uci(),
                "probability": chances[index, column], "reward": rewards[index, column],
            }
            for temperature, chances in policies.items()
            for column, move in enumerate(map(to_chess, moves[moves != NO_MOVE].tolist()))
        ]  # fmt: skip
    return pa.Table.from_pylist(rows)


def board_findings(table: Table) -> list[Json]:
    """Each position, with its expected reward at each temperature."""
    totals: dict[tuple[int, str, str], Counter[float]] = defaultdict(Counter)
    for row in table.to_pylist():
        totals[row["position"], row["moves"], row["fen"]][row["temperature"]] += (
            row["probability"] * row["reward"]
        )
    return [
        {"moves": moves, "fen": fen, "expected_rewards": list(rewards.values())}
        for (_, moves, fen), rewards in totals.items()
    ]
