"""Sampling at a temperature, from all moves or from the likeliest."""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from chessformer.decoding.base import DecodingRule, pick, require_within, tempered
from chessformer.presets import Decoding, TemperaturePer
from chessformer.scoring.base import MOST_PICKS, Pick, Scorer
from chessformer.temperature import require_temperature
from chessformer.tokenizers.base import Tokens
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.rules.moves import MOST_LEGAL_MOVES, NO_MOVE

FREE_TRIES = 5


@dataclass(frozen=True)
class Sampling(DecodingRule):
    """Sample at a temperature, of which 0 is greedy.

    `legal` masks illegal moves out. `free` is the paper's way: five tries, and then a forfeit.
    """

    kind = "sample"
    temperature: float = 1
    decoding: Decoding = "legal"
    per: TemperaturePer = "move"

    def __post_init__(self) -> None:
        require_temperature(self.temperature)

    @property
    def name(self) -> str:
        return super().name.removeprefix("rule=sample,")

    def chances(self, scores: Tensor) -> Tensor:
        """Of each choice, from rows of logits or log-probabilities."""
        return tempered(scores, self.temperature)

    def choose(self, scorer: Scorer, turns: Turns) -> Ints:
        moves = self._attempt(scorer, turns, 0)
        if self.decoding == "free":
            scorer.tallies.update(first_tries=len(moves), legal_first_tries=int(np.sum(moves != NO_MOVE)))
            for attempt in range(1, FREE_TRIES):
                if (lacking := moves == NO_MOVE).any():
                    moves[lacking] = self._attempt(scorer, turns[lacking], attempt)
        return moves

    def draw(self, log_probs: Tensor, turns: Turns) -> Ints:
        """A move for each turn, from scores of its legal moves."""
        return turns.legal_move(self._pick(0, log_probs, turns, 0))

    def _attempt(self, scorer: Scorer, turns: Turns, attempt: int) -> Ints:
        return self._write(scorer, turns, functools.partial(self._pick, attempt))

    def _write(self, scorer: Scorer, turns: Turns, picker: Pick, guess: Tokens | None = None) -> Ints:
        if self.decoding == "legal" and self.per == "move":
            return turns.legal_move(picker(scorer.move_log_probs(turns), turns, 0))
        return scorer.write_move(turns, picker, legal=self.decoding == "legal", guess=guess)

    def _pick(self, attempt: int, scores: Tensor, turns: Turns, step: int) -> Ints:
        return pick(self.chances(scores), turns.dice(attempt * MOST_PICKS + step))


class Truncation(Sampling):
    """Applies the temperature, drops the unlikely choices, and samples from the rest. The likeliest stays."""

    def keeps(self, ranked: Tensor) -> Tensor:
        """Which of each row's chances, in falling order."""
        return torch.zeros_like(ranked, dtype=torch.bool)

    def chances(self, scores: Tensor) -> Tensor:
        order = scores.argsort(dim=1, descending=True, stable=True)
        ranked = super().chances(scores).gather(1, order)
        ranked[:, 1:] *= self.keeps(ranked)[:, 1:]
        return torch.empty_like(ranked).scatter_(1, order, ranked / ranked.sum(1, keepdim=True))


class Greedy(Truncation):
    kind = "greedy"

    @property
    def spread(self) -> float:
        return 0


@dataclass(frozen=True, kw_only=True)
class TopK(Truncation):
    kind = "top-k"
    k: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(1, MOST_LEGAL_MOVES, k=self.k)

    @property
    def spread(self) -> float:
        return self.temperature * (self.k > 1)

    def keeps(self, ranked: Tensor) -> Tensor:
        return torch.arange(ranked.shape[1], device=ranked.device).expand_as(ranked) < self.k


@dataclass(frozen=True, kw_only=True)
class Nucleus(Truncation):
    """The fewest choices whose chances add up to `p`."""

    kind = "nucleus"
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(0, 1, p=self.p)

    @property
    def spread(self) -> float:
        return self.temperature * self.p

    def keeps(self, ranked: Tensor) -> Tensor:
        return ranked.cumsum(1) - ranked < self.p


@dataclass(frozen=True, kw_only=True)
class Epsilon(Truncation):
    """The choices whose chance is at least `epsilon`."""

    kind = "epsilon"
    epsilon: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(0, 1, epsilon=self.epsilon)

    @property
    def spread(self) -> float:
        # Few second choices have a chance of a quarter.
        return self.temperature * max(0, 1 - 4 * self.epsilon)

    def keeps(self, ranked: Tensor) -> Tensor:
        return ranked >= self.epsilon
