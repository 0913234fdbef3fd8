"""A head with one softmax over every pair of a path and a piece, so that a square can suit one piece alone.

A pair's logit is the sum of four: the path's, the piece's at the origin and at the target, and a constant.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from chessformer import tables
from chessformer.tables import arrays
from chessformer.tokenizers.base import PADDING
from chessformer.tokenizers.move_head import ENDS, PATHS, PIECES, SideHead
from pgn_pipeline.rules.jit import Floats, Ints, summing_kernel

_PATH_WIDTH = 96  # paths are many, and have little left to say, so they read only this much of the state
_TOKENS_IN_CACHE = 256


class JointHead(SideHead):
    def __init__(self, width: int) -> None:
        super().__init__(width, min(width, _PATH_WIDTH), ENDS)

    def path_vectors(self) -> Tensor:
        return self.paths

    def path_logits(self, hidden: Tensor, vectors: Tensor) -> Tensor:
        return self._pair_logits(hidden, vectors).logsumexp(-2)

    def piece_logits(self, hidden: Tensor, paths: Tensor) -> Tensor:
        by_end = F.linear(hidden, self._end_vectors()).view(-1, ENDS, PIECES)
        at_origin, at_target = (
            by_end.gather(1, ends[..., None].expand(-1, -1, PIECES)) for ends in self.ends[paths].unbind(2)
        )
        return at_origin + at_target + F.embedding(paths, self.piece_table)

    def move_nats(self, hidden: Tensor, paths: Tensor, pieces: Tensor) -> Tensor:
        if not (torch.is_grad_enabled() and tables.has_kernels(hidden)):
            pairs = (pieces * len(PATHS) + paths).where(paths != PADDING, PADDING)
            logits = self._pair_logits(hidden, self.paths).flatten(1)
            return F.cross_entropy(logits, pairs, ignore_index=PADDING, reduction="sum")
        nats: Tensor = _PairCrossEntropy.apply(
            hidden, self.paths, self._end_vectors(), self.piece_table, self.ends, paths, pieces
        )
        return nats

    def _end_vectors(self) -> Tensor:
        """A row for each end of a move with each piece."""
        return (self.pieces.view(ENDS, PIECES, -1) + self.squares[:, None]).flatten(0, 1)

    def _pair_logits(self, hidden: Tensor, vectors: Tensor) -> Tensor:
        """[..., PIECES, paths]."""
        by_end = torch.unflatten(F.linear(hidden, self._end_vectors()), -1, (ENDS, PIECES)).mT.contiguous()
        by_path = F.linear(hidden[..., : vectors.shape[1]], vectors)[..., None, :]
        return self.piece_table.T + by_path + by_end[..., self.ends[:, 0]] + by_end[..., self.ends[:, 1]]


class _PairCrossEntropy(torch.autograd.Function):
    """A pair's odds are the product of its parts', so kernels can sum over pairs that are never stored."""

    @staticmethod
    def forward(
        context: Any, hidden: Tensor, path_vectors: Tensor, end_vectors: Tensor, constants: Tensor,
        ends: Tensor, paths: Tensor, pieces: Tensor,
    ) -> Tensor:  # fmt: skip
        gradients = [torch.zeros_like(each) for each in (hidden, path_vectors, end_vectors, constants)]
        context.save_for_backward(*gradients)
        for_hidden, for_paths, for_ends, for_constants = gradients
        nats, narrow, fixed_odds = constants.new_zeros(()), path_vectors.shape[1], constants.exp()
        chunks = (each.split(_TOKENS_IN_CACHE) for each in (hidden, for_hidden, paths, pieces))
        for states, for_states, path, piece in zip(*chunks, strict=True):
            # Tokens come last, which is where the kernels vectorise.
            by_path, by_end = (path_vectors @ states[:, :narrow].T).float(), (end_vectors @ states.T).float()
            for logits in (by_path, *by_end.chunk(2)):
                logits -= logits.amax(0)
            real, tokens = (path != PADDING).float(), torch.arange(len(path))
            rows = ends[path].T * PIECES + piece
            played = by_path[path, tokens] + by_end[rows, tokens].sum(0) + constants[path, piece]

            odds, scratch = (by_path.exp_(), by_end.exp_(), fixed_odds, ends), torch.empty_like(real)
            totals = torch.full_like(real, torch.finfo(real.dtype).tiny)
            _add_odds(*arrays(*odds, scratch, totals))
            nats += ((totals.log() - played) * real).sum()

            path_errors, end_errors = torch.zeros_like(by_path), torch.zeros_like(by_end)
            _add_chances(*arrays(*odds, scratch, real / totals, path_errors, end_errors, for_constants))
            path_errors[path, tokens] -= real
            end_errors[rows, tokens] -= real
            for_constants.index_put_((path, piece), -real, accumulate=True)
            for_states += end_errors.T @ end_vectors
            for_states[:, :narrow] += path_errors.T @ path_vectors
            for_ends += end_errors @ states
            for_paths += path_errors @ states[:, :narrow]
        return nats

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * outer for gradient in context.saved_tensors), None, None, None


@summing_kernel
def _add_odds(
    by_path: Floats, by_end: Floats, fixed: Floats, ends: Ints, scratch: Floats, totals: Floats
) -> None:
    for path in range(len(by_path)):
        scratch[:] = 0
        for piece in range(PIECES):
            origin, target = by_end[ends[path, 0] * PIECES + piece], by_end[ends[path, 1] * PIECES + piece]
            constant = fixed[path, piece]
            for token in range(len(totals)):
                scratch[token] += constant * origin[token] * target[token]
        for token in range(len(totals)):
            totals[token] += by_path[path, token] * scratch[token]


@summing_kernel
def _add_chances(
    by_path: Floats, by_end: Floats, fixed: Floats, ends: Ints, scratch: Floats, scales: Floats,
    of_paths: Floats, of_ends: Floats, of_pairs: Floats,
) -> None:  # fmt: skip
    """Each pair's chance goes to its path, to both its ends, and to its own total over the tokens."""
    for path in range(len(by_path)):
        for token in range(len(scales)):
            scratch[token] = by_path[path, token] * scales[token]
        for piece in range(PIECES):
            first, second = ends[path, 0] * PIECES + piece, ends[path, 1] * PIECES + piece
            origin, target, constant = by_end[first], by_end[second], fixed[path, piece]
            of_origin, of_target, of_path = of_ends[first], of_ends[second], of_paths[path]
            total = np.float32(0)
            for token in range(len(scales)):
                chance = constant * origin[token] * target[token] * scratch[token]
                of_origin[token] += chance
                of_target[token] += chance
                of_path[token] += chance
                total += chance
            of_pairs[path, piece] += total
