"""How good a position is, as the paper's win probability."""

import functools
from pathlib import Path

import chess
import chess.engine
import numpy as np
from scipy.special import expit

from arena.engines import limit_by_depth, running, to_chess
from arena.players.experts import PIECE_VALUES
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.rules.jit import Floats
from pgn_pipeline.rules.sequences import Games
from pgn_pipeline.workers import local_executor, map_ahead, stop_if_abandoned

_LOGITS_PER_CENTIPAWN, _MOST_CENTIPAWNS = 0.00368208, 1000
_POSITIONS_PER_TASK = 250


def win_probability(centipawns: Floats) -> Floats:
    return np.asarray(expit(_LOGITS_PER_CENTIPAWN * np.clip(centipawns, -_MOST_CENTIPAWNS, _MOST_CENTIPAWNS)))


def boards_after(games: Games) -> list[chess.Board]:
    boards = []
    for moves in games:
        board = chess.Board()
        for move in moves.tolist():
            board.push(to_chess(move))
        boards.append(board.copy(stack=False))
    return boards


def whites_chances(
    boards: list[chess.Board], stockfish: Path | None, depth: int, progress: Progress = silent
) -> Floats:
    """White's win probability by Stockfish's search or, without one, by the count of material."""
    if stockfish is None:
        return win_probability(np.array([_material(board) for board in boards], float))
    tasks = (
        boards[first : first + _POSITIONS_PER_TASK] for first in range(0, len(boards), _POSITIONS_PER_TASK)
    )
    centipawns: list[int] = []
    with local_executor() as executor:
        for scores in map_ahead(executor, functools.partial(_search, stockfish, depth), tasks):
            centipawns += scores
            progress("evaluating positions", len(centipawns), len(boards))
    return win_probability(np.array(centipawns, float))


def _material(board: chess.Board) -> int:
    return 100 * sum(PIECE_VALUES[p.piece_type] * (1 if p.color else -1) for p in board.piece_map().values())


def _search(stockfish: Path, depth: int, boards: list[chess.Board]) -> list[int]:
    limit, scores = limit_by_depth(depth), []
    with running(stockfish) as engine:
        for board in boards:
            stop_if_abandoned()
            score = engine.analyse(board, limit, info=chess.engine.INFO_SCORE)["score"]
            scores.append(score.white().score(mate_score=100 * _MOST_CENTIPAWNS))
    return scores
