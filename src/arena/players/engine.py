"""UCI engines as players."""

import logging
from collections import Counter
from pathlib import Path

import chess
import chess.engine
import numpy as np

from arena.engines import (
    HOW_TO_GET_STOCKFISH,
    EngineError,
    engine_name,
    find_program,
    find_stockfish,
    launch,
    limit_by_depth,
    shut_down,
    talking_to,
)
from arena.players.base import REPLAY, Player
from arena.translation import from_chess, to_chess
from pgn_pipeline.errors import SettingError
from pgn_pipeline.folders import fingerprint
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.workers import stop_if_abandoned

_log = logging.getLogger(__name__)
_MOST_FAILURES = 3
_SKILL, _FULL_SKILL = "Skill Level", 20


class Engine(Player):
    """Any UCI program, limited by time a move or by depth."""

    def __init__(self, program: Path | str, *, ms: int | None = None, depth: int | None = None) -> None:
        if ms is not None and depth is not None:
            raise SettingError("Limit an engine by ms or by depth, not by both.")
        amount = depth if depth is not None else ms if ms is not None else 100
        if amount < 1:
            raise SettingError(f"An engine's ms or depth must be at least 1, not {amount}.")
        self.program, self.timed = find_program(program), depth is None
        self.limit = chess.engine.Limit(time=amount / 1000) if self.timed else limit_by_depth(amount)
        self.limit_text = f"{'ms' if self.timed else 'depth'}={amount}"
        self.name = f"uci:{program},{self.limit_text}"
        self.options: dict[str, int] = {}
        # A timed search owes part of its strength to what it remembers of the game, so each game gets
        # a process of its own. Searches by depth share one.
        self.games_at_once, self.games_per_task = (4, 8) if self.timed else (128 if amount < 5 else 16, 128)

    @property
    def fingerprint(self) -> str:
        return f"{self.name},build={fingerprint(self.program)[:16]}"

    @property
    def repeats_itself(self) -> bool:
        return self.options.get(_SKILL, _FULL_SKILL) == _FULL_SKILL

    def start(self, slots: int) -> None:
        self.boards = [chess.Board() for _ in range(slots)]
        self.processes: dict[int, chess.engine.SimpleEngine] = {}
        self.failures_in_a_row, self.failures_by_game = 0, Counter[tuple[int, int]]()

    def stop(self) -> None:
        for process in self.processes.values():
            shut_down(process)

    def choose(self, turns: Turns) -> Ints:
        histories = zip(turns.slots, turns.games.seeds[turns.slots], turns.history(), strict=True)
        return np.array([self._move(slot, seed, moves.tolist()) for slot, seed, moves in histories])

    def _move(self, slot: int, seed: int, history: list[int]) -> int:
        stop_if_abandoned()
        board, moves = self.boards[slot], [to_chess(move) for move in history]
        if board.move_stack != moves[: len(board.move_stack)]:
            board.reset()
        for move in moves[len(board.move_stack) :]:
            board.push(move)
        number, game = slot if self.timed else 0, (seed, len(history) % 2)
        try:
            reply = self._ask(number, board, game)
        except EngineError as error:
            stop_if_abandoned()
            if number in self.processes:
                shut_down(self.processes.pop(number))
            self.failures_in_a_row += 1
            self.failures_by_game[game] += 1
            if max(self.failures_in_a_row, self.failures_by_game[game]) >= _MOST_FAILURES:
                raise EngineError(f"{error} That makes {_MOST_FAILURES} failures in a row.") from error
            _log.warning("%s It is restarted, and its game is played again.", error)
            return REPLAY
        self.failures_in_a_row = 0
        return from_chess(reply)

    def _ask(self, number: int, board: chess.Board, game: object) -> chess.Move:
        with talking_to(self.program):
            if number not in self.processes:
                self.processes[number] = launch(self.program)
                self.processes[number].configure(self.options)
            reply = self.processes[number].play(board, self.limit, game=game if self.timed else None).move
            if not reply:
                raise chess.engine.EngineError(f"it gave no move in {board.fen()}")
        return reply


class Stockfish(Engine):
    """Stockfish at a skill level from 0 to 20. Its weakened moves cannot be repeated from a seed."""

    def __init__(
        self,
        program: Path | str | None = None,
        *,
        level: int = 20,
        ms: int | None = None,
        depth: int | None = None,
    ) -> None:
        if not 0 <= level <= 20:
            raise SettingError(f"Stockfish's level runs from 0 to 20, so it cannot be {level}.")
        found = find_stockfish(program)
        if found is None:
            raise EngineError(f"Stockfish was not found. {HOW_TO_GET_STOCKFISH}")
        super().__init__(found, ms=ms, depth=depth)
        self.name = f"stockfish:level={level},{self.limit_text}"
        self.options = {_SKILL: level}

    @property
    def fingerprint(self) -> str:
        return f"{self.name},build={engine_name(self.program)}"
