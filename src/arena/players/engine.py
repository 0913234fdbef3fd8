"""UCI engines as players."""

from pathlib import Path

import chess
import chess.engine
import numpy as np

from arena.engines import (
    HOW_TO_GET_STOCKFISH,
    PATIENCE_SECONDS,
    EngineError,
    engine_name,
    find_program,
    find_stockfish,
    from_chess,
    launch,
    talking_to,
    to_chess,
)
from arena.players.base import Player
from pgn_pipeline.errors import SettingError
from pgn_pipeline.folders import fingerprint
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.workers import stop_if_abandoned


class Engine(Player):
    """Any UCI program, limited by time a move or by depth."""

    def __init__(self, program: Path | str, *, ms: int | None = None, depth: int | None = None) -> None:
        if ms is not None and depth is not None:
            raise SettingError("Limit an engine by ms or by depth, not by both.")
        amount = depth if depth is not None else ms if ms is not None else 100
        if amount < 1:
            raise SettingError(f"An engine's ms or depth must be at least 1, not {amount}.")
        self.program, self.timed = find_program(program), depth is None
        self.limit = chess.engine.Limit(time=amount / 1000 if self.timed else PATIENCE_SECONDS, depth=depth)
        self.limit_text = f"{'ms' if self.timed else 'depth'}={amount}"
        self.name = f"uci:{program},{self.limit_text}"
        self.options: dict[str, int] = {}
        # A timed search owes part of its strength to what it remembers of the game, so each game gets
        # a process of its own. Shallow searches by depth share one.
        self.games_at_once, self.games_per_task = (4, 8) if self.timed else (128, 128)

    @property
    def fingerprint(self) -> str:
        return f"{self.name},build={fingerprint(self.program)[:16]}"

    def start(self, slots: int) -> None:
        self.boards = [chess.Board() for _ in range(slots)]
        self.processes: list[chess.engine.SimpleEngine] = []
        for _ in range(slots if self.timed else 1):
            self.processes.append(launch(self.program))
            with talking_to(self.program):
                self.processes[-1].configure(self.options)

    def stop(self) -> None:
        for process in self.processes:
            process.close()

    def choose(self, turns: Turns) -> Ints:
        histories = zip(turns.slots, turns.games.seeds[turns.slots], turns.history(), strict=True)
        return np.array([self._move(slot, seed, moves.tolist()) for slot, seed, moves in histories])

    def _move(self, slot: int, game: int, history: list[int]) -> int:
        stop_if_abandoned()
        board, moves = self.boards[slot], [to_chess(move) for move in history]
        if board.move_stack != moves[: len(board.move_stack)]:
            board.reset()
        for move in moves[len(board.move_stack) :]:
            board.push(move)
        process = self.processes[slot % len(self.processes)]
        with talking_to(self.program):
            reply = process.play(board, self.limit, game=game if self.timed else None).move
        if not reply:
            raise EngineError(f"{self.program} gave no move in {board.fen()}. Check that it plays chess.")
        return from_chess(reply)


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
        self.options = {"Skill Level": level}

    @property
    def fingerprint(self) -> str:
        return f"{self.name},build={engine_name(self.program)}"
