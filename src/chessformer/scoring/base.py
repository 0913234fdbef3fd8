"""What a decoding rule can ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from torch import Tensor

from chessformer.decoder import Decoder
from chessformer.scoring.prefixes import Prefixes
from chessformer.tokenizers.base import Tokens
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns

# From scores of [rows, choices], the turns of those rows and the count of picks so far, to a choice a row.
Pick = Callable[[Tensor, Turns, int], Ints]
MOST_PICKS = 10  # for one move: the paper samples ten characters


class Scorer(ABC):
    """Remembers the game in each slot, so asking about its next turn costs only the new moves.

    Every answer takes it as given that the game goes on.
    """

    def __init__(self, decoder: Decoder, slots: int) -> None:
        self.prefixes = Prefixes(decoder, slots)
        self.first_tries = np.zeros(2, np.int64)  # written with no mask: all, and the legal ones

    @abstractmethod
    def prompts(self, turns: Turns) -> Tokens:
        """The tokens that come before each next move."""

    def hidden(self, turns: Turns) -> Tensor:
        """The last layer's state as the next move is about to be written."""
        return self.prefixes.seek(turns.slots, self.prompts(turns))

    @abstractmethod
    def move_log_probs(self, turns: Turns) -> Tensor:
        """The chance that the model writes each of `turns.legal_moves()`; -inf in the padding.

        Check marks need not be right. What the rows lack of 1 is the chance of anything else.
        """

    @abstractmethod
    def write_move(self, turns: Turns, pick: Pick, *, legal: bool) -> Ints:
        """Write a move token by token. Unless tokens are masked to be `legal`, it may be NO_MOVE."""
