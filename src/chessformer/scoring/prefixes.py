"""The cache: a token prefix in each slot, which can be extended, cut back or forked."""

import numpy as np
import torch
from torch import Tensor, nn

from chessformer.blocks import Memory, Span
from chessformer.decoder import Decoder
from chessformer.tokenizers.base import PADDING, Tokens
from pgn_pipeline.rules.jit import Ints

_TOKENS_PER_PASS = 4096


class Prefixes:
    def __init__(self, decoder: Decoder, slots: int) -> None:
        self.decoder, self.device = decoder, next(decoder.parameters()).device
        self.stores: dict[nn.Module, Tensor] = {}
        self.tokens = np.zeros((slots, 0), np.int32)
        self.lengths = np.zeros(slots, np.int64)
        self.hidden = torch.zeros(slots, decoder.architecture.width, device=self.device)

    def seek(self, slots: Ints, prefixes: Tokens) -> Tensor:
        """Make each slot hold its prefix, computing only what it lacks. Returns the last hidden states."""
        wanted, lengths = prefixes.padded(PADDING), prefixes.lengths
        self._make_room(wanted.shape[1])
        same = self.tokens[slots, : wanted.shape[1]] == wanted
        shared = np.minimum(np.where(same.all(1), wanted.shape[1], same.argmin(1)), self.lengths[slots])
        # Attention can forget its last tokens, but a recurrence has to begin again.
        restart = 0 if "recurrence" in self.decoder.architecture.blocks else np.minimum(shared, lengths - 1)
        self.lengths[slots] = np.where(shared < self.lengths[slots], restart, shared)

        while len(behind := np.flatnonzero(self.lengths[slots] < lengths)):
            starts = self.lengths[slots[behind]]
            missing = lengths[behind] - starts
            # The median, so that one long catch-up does not pad all the other rows.
            counts = np.minimum(
                missing, min(2 * int(np.median(missing)), 1 + _TOKENS_PER_PASS // len(behind))
            )
            columns = np.minimum(starts[:, None] + np.arange(counts.max()), wanted.shape[1] - 1)
            self.extend(slots[behind], np.maximum(wanted[behind[:, None], columns], 0), counts)
        return self.hidden[self.tensor(slots)]

    def extend(self, slots: Ints, tokens: Ints, counts: Ints) -> Tensor:
        """Add the first `counts` tokens of each row. Returns the last hidden states."""
        steps = np.arange(tokens.shape[1])
        hidden = self._run(slots, tokens, counts, steps * (steps < counts[:, None]), steps[:, None] >= steps)
        self._make_room(int(self.lengths[slots].max()) + len(steps))
        self.tokens[slots[:, None], self.lengths[slots, None] + steps] = tokens
        self.lengths[slots] += counts
        last = hidden[self.tensor(np.arange(len(slots))), self.tensor(counts - 1)]
        self.hidden[self.tensor(slots)] = last
        return last

    def fork(self, slots: Ints, branches: Ints) -> Tensor:
        """The hidden states along [rows, branches, depth] continuations, none of which is kept.

        All share the prefix's keys, and see nothing of each other. This needs attention alone.
        """
        rows, count, depth = branches.shape
        branch, step = np.divmod(np.arange(count * depth), depth)
        sees = (branch[:, None] == branch) & (step[:, None] >= step)
        counts = np.full(rows, count * depth)
        return self._run(slots, branches.reshape(rows, -1), counts, step, sees).view(rows, count, depth, -1)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(
            array, dtype=torch.bool if array.dtype == bool else torch.int64, device=self.device
        )

    def _make_room(self, length: int) -> None:
        if length > self.tokens.shape[1]:
            self.tokens = np.pad(self.tokens, ((0, 0), (0, length + 64 - self.tokens.shape[1])))

    @torch.no_grad()
    def _run(self, slots: Ints, tokens: Ints, counts: Ints, depths: Ints, sees: np.ndarray) -> Tensor:
        """`depths` counts positions past the prefix, and `sees` says which new tokens each new one sees."""
        starts, time, visible = self.lengths[slots, None], tokens.shape[1], None
        if "attention" in self.decoder.architecture.blocks:
            new = np.arange(starts.max() + time) - starts  # each column's index among the new tokens
            among_new = sees[:, np.clip(new, 0, time - 1)].transpose(1, 0, 2) & (new < time)[:, None]
            visible = self.tensor(((new < 0)[:, None] | among_new)[:, None])
        places = self.tensor(starts + np.arange(time))
        memory = Memory(
            self.stores, len(self.lengths), self.tensor(slots), self.tensor(counts), places, visible
        )
        hidden: Tensor = self.decoder(Span(self.tensor(tokens), self.tensor(starts + depths), memory))
        return hidden
