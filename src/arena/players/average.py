"""What a perfect imitator of a crowd would be."""

from collections.abc import Sequence

import numpy as np

from arena.analysis.theory import sharpened
from arena.players.base import RANDOM_MOVE, Player
from pgn_pipeline.rules.jit import Floats, Ints
from pgn_pipeline.rules.live import Turns


class Average(Player):
    """The exact mean of simulated players' policies, at a temperature.

    It does not work out from the game so far which of them is playing, as a model might.
    """

    def __init__(self, crowd: Sequence[Player], temperature: float) -> None:
        self.crowd, self.cooling = crowd, temperature
        self.name = f"average of {' and '.join(player.name for player in crowd)},temperature={temperature:g}"

    def policy(self, turns: Turns) -> Floats:
        return sharpened(np.mean([player.policy(turns) for player in self.crowd], 0), self.cooling)

    def choose(self, turns: Turns) -> Ints:
        cumulative = self.policy(turns).cumsum(1)
        return turns.legal_move(
            (cumulative > turns.dice(RANDOM_MOVE)[:, None] * cumulative[:, -1:]).argmax(1)
        )
