"""Decoding rules: from what a model thinks to the move that it plays."""

import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from chessformer.presets import Decoding, TemperaturePer
from chessformer.scoring.base import MOST_PICKS, Scorer
from pgn_pipeline.errors import SettingError
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.rules.moves import NO_MOVE

FREE_TRIES = 5
_GREEDY_BELOW = 1e-12


class DecodingRule(ABC):
    @property
    @abstractmethod
    def name(self) -> str:
        """The rule and all its parameters, as options of a player."""

    @abstractmethod
    def choose(self, scorer: Scorer, turns: Turns) -> Ints:
        """A move for each turn, or NO_MOVE to forfeit."""


@dataclass(frozen=True)
class Sampling(DecodingRule):
    """Sample at a temperature, of which 0 is greedy.

    `legal` masks illegal moves out. `free` is the paper's way: five tries, and then a forfeit.
    """

    temperature: float = 1
    decoding: Decoding = "legal"
    per: TemperaturePer = "move"

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise SettingError(f"A temperature is 0 or more, so it cannot be {self.temperature:g}.")

    @property
    def name(self) -> str:
        return f"temperature={self.temperature:g},decoding={self.decoding},per={self.per}"

    def choose(self, scorer: Scorer, turns: Turns) -> Ints:
        if self.decoding == "legal" and self.per == "move":
            return self.draw(scorer.move_log_probs(turns), turns)
        moves = np.full(len(turns), NO_MOVE)
        for attempt in range(FREE_TRIES):
            if (lacking := moves == NO_MOVE).any():
                pick = functools.partial(self._pick, attempt)
                moves[lacking] = scorer.write_move(turns[lacking], pick, legal=self.decoding == "legal")
                if attempt == 0 and self.decoding == "free":
                    scorer.first_tries += [len(moves), int(np.sum(moves != NO_MOVE))]
        return moves

    def draw(self, log_probs: Tensor, turns: Turns) -> Ints:
        """A move for each turn, from scores of its legal moves."""
        return turns.legal_move(self._pick(0, log_probs, turns, 0))

    def _pick(self, attempt: int, scores: Tensor, turns: Turns, step: int) -> Ints:
        cumulative = tempered(scores, self.temperature).cumsum(1)
        dice = torch.as_tensor(turns.dice(attempt * MOST_PICKS + step)).to(scores).clamp(max=1 - 2**-23)
        return (
            torch.searchsorted(cumulative, dice[:, None] * cumulative[:, -1:], right=True)[:, 0].cpu().numpy()
        )


def tempered(scores: Tensor, temperature: float) -> Tensor:
    """Probabilities from rows of logits or log-probabilities."""
    return ((scores - scores.amax(1, keepdim=True)) / max(temperature, _GREEDY_BELOW)).softmax(1)
