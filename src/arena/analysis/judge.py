"""How good positions and moves are, by Stockfish. Searches run in parallel, and are kept on disk."""

import functools
import json
import math
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import chess
import chess.engine
import numpy as np
from scipy.special import expit

from arena.analysis.depths import DEPTH, MOST_DEPTH
from arena.analysis.positions import Positions
from arena.engines import (
    HOW_TO_GET_STOCKFISH,
    EngineError,
    engine_name,
    find_stockfish,
    limit_by_depth,
    running,
)
from arena.players.experts import PIECE_VALUES
from arena.translation import from_chess
from pgn_pipeline.errors import InputError, SettingError
from pgn_pipeline.folders import Json, cache_folder, fingerprint
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.rules.jit import Floats
from pgn_pipeline.rules.moves import NO_MOVE
from pgn_pipeline.workers import cores, local_executor, stop_if_abandoned

CACHE_VARIABLE = "TRANSCEND_EVALUATIONS"
_LOGITS_PER_CENTIPAWN, _MOST_CENTIPAWNS = 0.00368208, 1000
_FEWEST_PER_TASK = 16  # starting an engine takes as long as several searches
_WANTED = chess.engine.INFO_BASIC | chess.engine.INFO_SCORE | chess.engine.INFO_PV

Scores = dict[str, int]  # the mover's centipawns, by move in UCI


def win_probability(centipawns: Floats) -> Floats:
    return np.asarray(expit(_LOGITS_PER_CENTIPAWN * np.clip(centipawns, -_MOST_CENTIPAWNS, _MOST_CENTIPAWNS)))


def chances_by_material(positions: Positions) -> Floats:
    """White's win probability, for want of an engine."""
    pieces, (ours, theirs) = (
        positions.bitboards.view(np.uint64)[:, :6],
        positions.bitboards.view(np.uint64).T[6:8],
    )
    lead = np.bitwise_count(pieces & ours[:, None]).astype(int) - np.bitwise_count(pieces & theirs[:, None])
    return win_probability(100.0 * (lead @ PIECE_VALUES[1:]) * (1 - 2 * (positions.plies % 2)))


@dataclass(frozen=True)
class Judge:
    program: Path
    depth: int

    @classmethod
    def find(cls, stockfish: Path | None, depth: int = DEPTH) -> Self:
        if not 1 <= depth <= MOST_DEPTH:
            raise SettingError(f"The depth runs from 1 to {MOST_DEPTH}, so it cannot be {depth}.")
        if not (program := find_stockfish(stockfish)):
            raise EngineError(f"This analysis needs Stockfish to judge moves. {HOW_TO_GET_STOCKFISH}")
        return cls(program, depth)

    @functools.cached_property
    def settings(self) -> Json:
        """All that its answers depend on."""
        name = f"{engine_name(self.program)} at depth {self.depth}"
        return {"judge": name, "judge_build": fingerprint(self.program)[:16]}

    def whites_chances(self, positions: Positions, progress: Progress = silent) -> Floats:
        best = np.array(
            [max(scores.values()) for scores in self.scores(positions.fens, progress, every_move=False)]
        )
        return win_probability(best * (1.0 - 2 * (positions.plies % 2)))

    def centipawns(self, positions: Positions, progress: Progress = silent) -> Floats:
        """The mover's, after each of the legal moves; -inf in the padding."""
        found = np.full(positions.legal_moves.shape, -np.inf)
        searches = zip(
            found, positions.legal_moves, self.scores(positions.fens, progress, every_move=True), strict=True
        )
        for row, moves, scores in searches:
            by_move = {from_chess(chess.Move.from_uci(move)): score for move, score in scores.items()}
            row[moves != NO_MOVE] = [by_move[move] for move in moves[moves != NO_MOVE]]
        return found

    def scores(self, fens: list[str], progress: Progress = silent, *, every_move: bool) -> list[Scores]:
        """Of every legal move, or of the best."""
        keys = [fen.rpartition(" ")[0] for fen in fens]  # the move's number changes nothing
        search = json.dumps(self.settings | {"every_move": every_move})
        with _opened_cache() as cache:
            query = "SELECT scores FROM evaluations WHERE search = ? AND position = ?"
            known = {key: text for key in keys for [text] in cache.execute(query, (search, key))}
        if wanted := [key for key in dict.fromkeys(keys) if key not in known]:
            most = _FEWEST_PER_TASK + ((300 if every_move else 2000) >> max(0, self.depth - DEPTH))
            size = min(max(_FEWEST_PER_TASK, math.ceil(len(wanted) / cores())), most)
            tasks = [wanted[first : first + size] for first in range(0, len(wanted), size)]
            progress("asking Stockfish", 0, len(tasks))
            with local_executor() as executor:
                results = executor.map(functools.partial(self._search_and_keep, search, every_move), tasks)
                for done, found in enumerate(results, 1):
                    known |= found
                    progress("asking Stockfish", done, len(tasks))
        return [json.loads(known[key]) for key in keys]

    def _search_and_keep(self, search: str, every_move: bool, keys: list[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        try:
            with running(self.program) as engine:
                engine.configure(
                    {"Hash": 2 ** min(8, max(1, self.depth // 2 - 3))}
                )  # small is quick to clear
                for key in keys:
                    stop_if_abandoned()
                    found[key] = json.dumps(self._search(engine, key, every_move), separators=(",", ":"))
        finally:
            with _opened_cache() as cache, cache:
                rows = [(search, *each) for each in found.items()]
                cache.executemany("INSERT OR REPLACE INTO evaluations VALUES (?, ?, ?)", rows)
        return found

    def _search(self, engine: chess.engine.SimpleEngine, key: str, every_move: bool) -> Scores:
        """As a new game, so that no search depends on another."""
        board = chess.Board(f"{key} 1")
        count = board.legal_moves.count() if every_move else 1
        lines = engine.analyse(board, limit_by_depth(self.depth), multipv=count, info=_WANTED, game=key)
        scores = {
            line["pv"][0].uci(): line["score"].relative.score(mate_score=100 * _MOST_CENTIPAWNS)
            for line in lines
            if line.get("pv") and line.get("depth", 0) >= self.depth
        }
        if len(scores) != count:
            raise chess.engine.EngineError(f"it did not finish its search of {board.fen()}")
        return scores


@contextmanager
def _opened_cache() -> Iterator[sqlite3.Connection]:
    usual = cache_folder() / "evaluations-1.sqlite"
    path = Path(os.environ.get(CACHE_VARIABLE) or usual)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60)) as cache:
            columns = "search, position, scores, PRIMARY KEY (search, position)"
            cache.execute(f"CREATE TABLE IF NOT EXISTS evaluations ({columns})")
            yield cache
    except (sqlite3.Error, OSError) as error:
        raise InputError(
            f"The cache of evaluations, {path}, cannot be used ({error}). "
            f"Delete it, or name another file in {CACHE_VARIABLE}."
        ) from error
