"""Beam search over lines of play, in which the model moves for both sides."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from chessformer.decoding.base import (
    MOST_LINES,
    MOST_PLIES_AHEAD,
    DecodingRule,
    pick,
    require_within,
    tempered,
)
from chessformer.scoring.base import Scorer
from chessformer.temperature import require_temperature
from pgn_pipeline.rules.endings import Ending
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns


@dataclass(frozen=True, kw_only=True)
class Beam(DecodingRule):
    """The first move of the most probable line found. The temperature chooses among the last `width` lines.

    Each ply's legal moves are scored whole, so one ply gives a character model's most probable move exactly.
    """

    kind = "beam"
    width: int = 4
    plies: int = 3
    temperature: float = 0

    def __post_init__(self) -> None:
        require_temperature(self.temperature)
        require_within(1, MOST_LINES, width=self.width)
        require_within(1, MOST_PLIES_AHEAD, plies=self.plies)

    @property
    def lines(self) -> int:
        return 1 if self.plies == 1 else 1 + 2 * self.width  # each ply's are copied from the last's

    @property
    def spread(self) -> float:
        return self.temperature * (self.width > 1)

    def choose(self, scorer: Scorer, turns: Turns) -> Ints:
        steps = scorer.move_log_probs(turns).log_softmax(1).cpu()
        totals, ranks = steps.topk(min(self.width, steps.shape[1]))  # [games, lines]
        games, firsts, lines = np.arange(len(turns))[:, None], ranks.numpy(), turns
        parents, columns, going = games.repeat(firsts.shape[1], 1), firsts, np.ones(len(turns), bool)
        for _ in range(1, self.plies):
            scorer, lines = scorer.branched(lines[parents.ravel()], 1)
            going = (going[parents] & totals.isfinite().numpy()).ravel()
            lines.games.push(lines.slots[going], lines[going].legal_move(columns.ravel()[going]))
            if not (going := going & (lines.games.endings == Ending.NONE)).any():
                break
            scored = scorer.move_log_probs(lines[going]).log_softmax(1).cpu()
            steps = torch.full((len(lines), scored.shape[1]), -math.inf)
            steps[:, 0], steps[going] = 0, scored  # a game that has ended is certain to stay so
            extended = (totals.reshape(-1, 1) + steps).view(len(turns), -1)
            totals, ranks = extended.topk(min(self.width, extended.shape[1]))
            within, columns = np.divmod(ranks.numpy(), steps.shape[1])
            parents, firsts = games * firsts.shape[1] + within, firsts[games, within]
        chosen = pick(tempered(totals, self.temperature), turns.dice(0))
        return turns.legal_move(firsts[games[:, 0], chosen])
