"""Speculative sampling: a small model drafts a move, and the large one checks all its tokens in one pass."""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from chessformer.decoding.base import pick
from chessformer.decoding.sampling import FREE_TRIES, Sampling
from chessformer.model import Model
from chessformer.presets import Architecture
from chessformer.scoring.base import MOST_PICKS, Scorer
from chessformer.tokenizers.base import PADDING
from pgn_pipeline.errors import SettingError
from pgn_pipeline.rules.jit import Floats, Ints
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.rules.sequences import Ragged

_DRAFTING, _ACCEPTING, _MENDING = range(3)


@dataclass(frozen=True, kw_only=True)
class Speculative(Sampling):
    """Its moves have exactly the distribution of plain sampling, whatever the draft."""

    kind = "speculative"
    draft: Model

    @property
    def is_helped(self) -> bool:
        return False

    def check_architecture(self, architecture: Architecture) -> None:
        is_whole = self.decoding == "legal" and self.per == "move"
        if not is_whole and architecture.tokens != self.draft.decoder.architecture.tokens:
            raise SettingError(
                f"The draft {self.draft} has other tokens than the model, so it can only draft whole legal "
                "moves. Set decoding=legal,per=move, or use a draft with the same tokens."
            )

    def _attempt(self, scorer: Scorer, turns: Turns, attempt: int) -> Ints:
        draft = _Draft(self, turns, attempt)
        self._write(scorer.beside(self.draft), turns, draft.propose)
        # Nothing is picked after a move's last token, so the large model need not read that one.
        guess = Ragged.from_padded(draft.tokens, (draft.tokens != PADDING).sum(1) - 1)
        return self._write(scorer, turns, functools.partial(draft.verify, scorer), guess)


class _Draft:
    def __init__(self, rule: Sampling, turns: Turns, attempt: int) -> None:
        self.rule, self.attempt, self.chances = rule, attempt, list[Tensor]()  # a step's, for every turn
        self.tokens = np.full((len(turns), MOST_PICKS), PADDING, np.int32)
        self.stands = np.ones(len(turns), bool)  # whether all its tokens so far were accepted
        self.row_of = np.zeros(turns.slots.max() + 1, np.int64)
        self.row_of[turns.slots] = np.arange(len(turns))

    def propose(self, scores: Tensor, turns: Turns, step: int) -> Ints:
        rows, chances = self.row_of[turns.slots], self.rule.chances(scores).cpu()
        self.chances.append(chances.new_zeros(len(self.tokens), chances.shape[1]))
        self.chances[step][rows] = chances
        self.tokens[rows, step] = picks = pick(chances, self._dice(turns, step, _DRAFTING))
        return picks

    def verify(self, scorer: Scorer, scores: Tensor, turns: Turns, step: int) -> Ints:
        """Accept with chance p / q, or else draw from what p has beyond q. With no draft left, q is 0."""
        rows, p = self.row_of[turns.slots], self.rule.chances(scores).cpu()
        tokens, checked = self.tokens[rows, step], self.stands[rows]
        q = self.chances[step][rows] * torch.from_numpy(checked)[:, None] if checked.any() else 0 * p
        ratios = (p / q).numpy()[np.arange(len(rows)), tokens]
        self.stands[rows] = accepted = checked & (self._dice(turns, step, _ACCEPTING) < ratios)
        scorer.tallies.update(drafted=int(checked.sum()), accepted=int(accepted.sum()))
        beyond = (p - q).clamp(min=0)
        beyond = beyond.where(beyond.any(1, keepdim=True), p)  # equal, but for rounding
        return np.where(accepted, tokens, pick(beyond, self._dice(turns, step, _MENDING)))

    def _dice(self, turns: Turns, step: int, use: int) -> Floats:
        return turns.dice((use * FREE_TRIES + self.attempt) * MOST_PICKS + step)
