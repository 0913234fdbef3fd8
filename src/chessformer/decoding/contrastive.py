"""Contrastive decoding: the moves that a strong model likes more than a weak one does."""

import math
from dataclasses import dataclass

from chessformer.decoding.base import DecodingRule, require_within
from chessformer.decoding.sampling import Sampling
from chessformer.model import Model
from chessformer.scoring.base import Scorer
from chessformer.temperature import require_temperature
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns


@dataclass(frozen=True, kw_only=True)
class Contrastive(DecodingRule):
    """Scores log p − weight × log p_weak, among moves that have at least `alpha` of the best one's chance."""

    kind = "contrastive"
    weak: Model
    alpha: float = 0.3
    weight: float = 1
    temperature: float = 0

    def __post_init__(self) -> None:
        require_temperature(self.temperature)
        require_within(0, 1, alpha=self.alpha)
        require_within(0, 100, weight=self.weight)

    @property
    def spread(self) -> float:
        return self.temperature * (self.alpha < 1)

    def choose(self, scorer: Scorer, turns: Turns) -> Ints:
        strong, weak = scorer.move_log_probs(turns), scorer.beside(self.weak).move_log_probs(turns)
        is_plausible = strong.isfinite() & ((strong - strong.amax(1, keepdim=True)).exp() >= self.alpha)
        scores = (strong - self.weight * weak).where(is_plausible, -math.inf)
        return Sampling(self.temperature).draw(scores, turns)
