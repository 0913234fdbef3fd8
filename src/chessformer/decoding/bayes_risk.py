"""Minimum Bayes risk: sample candidates, and play the one that is most like the others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from chessformer.decoding.base import (
    MOST_LINES,
    MOST_PLIES_AHEAD,
    DecodingRule,
    pick,
    require_within,
    tempered,
)
from chessformer.decoding.sampling import Sampling
from chessformer.model import Model
from chessformer.scoring.base import Scorer
from chessformer.temperature import require_temperature
from pgn_pipeline.errors import SettingError
from pgn_pipeline.rules.endings import Ending
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.rules.moves import IDENTITY, NO_MOVE
from pgn_pipeline.rules.orders import reordered

_MOST_PROMPTS = 64


@dataclass(frozen=True, kw_only=True)
class BayesRisk(DecodingRule):
    """Each model gives `n` lines of `plies` from each prompt. With one ply, this is a majority vote.

    The first prompt is the game as it was played. The others reach its position by other orders of its moves.
    """

    kind = "mbr"
    n: int = 16
    plies: int = 1
    prompts: int = 1
    voters: tuple[Model, ...] = ()
    temperature: float = 1

    def __post_init__(self) -> None:
        require_temperature(self.temperature)
        require_within(1, MOST_LINES, n=self.n)
        require_within(1, MOST_PLIES_AHEAD, plies=self.plies)
        require_within(1, _MOST_PROMPTS, prompts=self.prompts)
        if self.candidates > MOST_LINES:
            raise SettingError(f"n × prompts × models is at most {MOST_LINES:,}, not {self.candidates:,}.")

    @property
    def candidates(self) -> int:
        return self.n * self.prompts * (1 + len(self.voters))

    @property
    def lines(self) -> int:
        return self.prompts + self.n * (self.plies > 1)

    @property
    def spread(self) -> float:
        return float(self.temperature / self.candidates**0.5)

    def choose(self, scorer: Scorer, turns: Turns) -> Ints:
        sources = enumerate(self._sources(scorer, turns))
        lines = np.concatenate([self._sampled(*source, number) for number, source in sources], 1)
        # A tie goes to the first that was sampled, and so is as random as the samples.
        return np.asarray(lines[np.arange(len(turns)), agreement(lines).argmax(1), 0])

    def _sources(self, scorer: Scorer, turns: Turns) -> Iterator[tuple[Scorer, Turns]]:
        for prompt in range(self.prompts):
            told = reordered(turns, MOST_LINES + prompt) if prompt else turns
            yield scorer.twin(prompt), told
            yield from ((scorer.beside(voter).twin(prompt), told) for voter in self.voters)

    def _sampled(self, scorer: Scorer, turns: Turns, source: int) -> Ints:
        """[games, n, plies]. After a game's end, a line holds NO_MOVE."""
        dice = np.stack([turns.dice(source * self.n + draw) for draw in range(self.n)], 1)
        columns = pick(tempered(scorer.move_log_probs(turns), self.temperature), dice)
        lines, moves = turns[np.arange(len(turns)).repeat(self.n)], np.full((dice.size, self.plies), NO_MOVE)
        moves[:, 0] = lines.legal_move(columns.ravel())
        if self.plies > 1:
            scorer, lines = scorer.branched(lines, self.plies)
            lines.games.seeds[:] = dice.ravel() * 2**53
        for ply in range(1, self.plies):
            lines.games.push(lines.slots, moves[lines.slots, ply - 1])
            if not len(lines := lines[lines.games.endings[lines.slots] == Ending.NONE]):
                break
            moves[lines.slots, ply] = Sampling(self.temperature).choose(scorer, lines)
        return moves.reshape(len(turns), self.n, self.plies)


@dataclass(frozen=True, kw_only=True)
class MultiPrompt(BayesRisk):
    kind = "multi-prompt"
    prompts: int = 4


def agreement(lines: Ints) -> Ints:
    """For each of [games, lines, plies]: over its moves, how many lines have that side play that move."""
    games, count, plies = lines.shape
    sides = 2 * np.arange(games)[:, None, None] + np.arange(plies) % 2
    keys = sides * (IDENTITY + 1) + (lines & IDENTITY)
    once_a_line = np.unique(keys * count + np.arange(count)[:, None]) // count
    distinct, votes = np.unique(once_a_line, return_counts=True)
    return np.asarray(np.where(lines == NO_MOVE, 1, votes[np.searchsorted(distinct, keys)]).sum(2))
