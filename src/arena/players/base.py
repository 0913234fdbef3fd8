"""What every player is, and the random mover."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np

from pgn_pipeline.errors import SettingError
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns

# Dice streams. Decoding rules count up from zero.
RANDOM_MOVE, SLIP, TIE_BREAK, OPENING = -1, -2, -3, -4
REPLAY = -(2**30)  # in place of a move: the player broke down, so the game is void and begins again
_NEARLY_GREEDY, _ENOUGH_NOISE = 0.25, 0.05


class Player(ABC):
    """Gets a batch of games and returns a move for each.

    Creating one is cheap. Engines and caches belong in `start`, which runs on a private copy, so
    that one player can sit at several tables at once.
    """

    name: str
    temperature: float | None = None
    games_at_once = 1024  # at one table
    games_in_all = math.inf  # at all tables together, before it has used up the memory for caches
    games_per_task = 2048  # a task is the unit of saving and of parallel work

    @abstractmethod
    def choose(self, turns: Turns) -> Ints:
        """A move for each turn. NO_MOVE, or any move that is not legal, forfeits that game."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever the player's moves might."""
        return self.name

    @property
    def repeats_itself(self) -> bool:
        """Whether it nearly always answers a game with the same move."""
        return self.temperature is not None and self.temperature < _NEARLY_GREEDY

    @property
    def first_tries(self) -> tuple[int, int]:
        """Since `start`: moves that it first tried without knowing which are legal, and how many were."""
        return 0, 0

    def start(self, slots: int) -> None:  # noqa: B027
        """Get ready for games in this many slots."""

    def stop(self) -> None:  # noqa: B027
        """Let go of what `start` took, even if it failed halfway."""

    @contextmanager
    def seated(self, slots: int) -> Iterator[Self]:
        seat = copy.copy(self)
        try:
            seat.start(slots)
            yield seat
        finally:
            seat.stop()


class RandomMover(Player):
    name = "random"

    def choose(self, turns: Turns) -> Ints:
        picks = turns.dice(RANDOM_MOVE) * turns.games.legal_counts[turns.slots]
        return turns.legal_move(picks.astype(np.int64))


class Noisy(Player):
    """Another player, who with probability `noise` moves at random instead."""

    def __init__(self, player: Player, noise: float) -> None:
        if not 0 <= noise <= 1:
            raise SettingError(f"noise is a probability, from 0 to 1, so it cannot be {noise:g}.")
        self.player, self.noise = player, noise
        self.name = f"{player.name},noise={noise:g}"
        self.temperature = player.temperature
        self.games_at_once, self.games_in_all = player.games_at_once, player.games_in_all
        self.games_per_task = player.games_per_task

    @property
    def fingerprint(self) -> str:
        return f"{self.player.fingerprint},noise={self.noise}"

    @property
    def repeats_itself(self) -> bool:
        return self.player.repeats_itself and self.noise < _ENOUGH_NOISE

    @property
    def first_tries(self) -> tuple[int, int]:
        return self.player.first_tries

    def start(self, slots: int) -> None:
        self.player = copy.copy(self.player)
        self.player.start(slots)

    def stop(self) -> None:
        self.player.stop()

    def choose(self, turns: Turns) -> Ints:
        moves = RandomMover().choose(turns)
        thinking = turns.dice(SLIP) >= self.noise
        if thinking.any():
            moves[thinking] = self.player.choose(turns[thinking])
        return moves
