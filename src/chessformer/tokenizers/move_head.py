"""The probability of a move's long algebraic text, part by part."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chessformer.losses import linear_cross_entropy
from chessformer.tables import dot_rows, sum_rows
from chessformer.tokenizers.base import PADDING
from pgn_pipeline.rules import moves
from pgn_pipeline.rules.bitboards import DIRECTIONS, KNIGHT_JUMPS, reachable
from pgn_pipeline.rules.moves import IDENTITY, KNIGHT, NO_MOVE, NO_PIECE, PAWN, QUEEN, identify

SEPARATOR = NO_MOVE
PIECES, CAPTURE_MARKS, CHECK_MARKS = 6, 2, 3
_MARKS = CAPTURE_MARKS + CHECK_MARKS


def _every_path() -> list[int]:
    paths = []
    for origin in range(64):
        targets = reachable(origin, DIRECTIONS, 7) + reachable(origin, KNIGHT_JUMPS)
        paths += [identify(origin, target, NO_PIECE) for target in targets]
        if forward := {6: 1, 1: -1}.get(origin // 8):
            targets = reachable(origin, [(side, forward) for side in (-1, 0, 1)])
            paths += [
                identify(origin, target, piece) for target in targets for piece in range(KNIGHT, QUEEN + 1)
            ]
    return paths


# A path is an origin, a target and a promotion. These 1,968 cover every legal move; path 0 ends the game.
PATHS = np.array([SEPARATOR, *sorted(_every_path())], np.int64)
PATH_INDEX = np.zeros(IDENTITY + 1, np.int64)
PATH_INDEX[PATHS] = range(len(PATHS))


class SideHead(nn.Module):
    """One side's next move, by the chain rule: its path, then its piece, its `x`, and its `+` or `#`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        paths = torch.from_numpy(PATHS)
        self.path_index = nn.Buffer(torch.from_numpy(PATH_INDEX), persistent=False)
        ends = torch.stack([moves.origin_of(paths), 64 + moves.target_of(paths)], dim=1)
        self.ends = nn.Buffer(ends, persistent=False)
        self.is_move = nn.Buffer((paths != SEPARATOR)[:, None], persistent=False)
        self.paths = nn.Parameter(torch.zeros(len(PATHS), width))
        self.squares = nn.Parameter(torch.zeros(128, width))  # as origins, and then as targets
        # The piece is read off the origin, and the marks off the target. The path adds what it implies.
        self.pieces = nn.Parameter(torch.zeros(64 * PIECES, width))
        self.marks = nn.Parameter(torch.zeros(64 * _MARKS, width))
        self.piece_table = nn.Parameter(torch.zeros(len(PATHS), PIECES))
        self.mark_table = nn.Parameter(torch.zeros(len(PATHS) * PIECES, _MARKS))

    def path_vectors(self) -> Tensor:
        return torch.addcmul(self.paths, sum_rows(self.squares, self.ends), self.is_move.float())

    def piece_logits(self, hidden: Tensor, paths: Tensor) -> Tensor:
        """[rows, choices, PIECES], for paths of [rows, choices]."""
        by_origin = F.linear(hidden, self.pieces).view(-1, 64, PIECES)
        origins = self.ends[paths, :1].expand(-1, -1, PIECES)
        return by_origin.gather(1, origins) + F.embedding(paths, self.piece_table)

    def nats(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """Summed over all targets but PADDING."""
        tokens, exact = targets.clamp(min=0), hidden.float()
        paths, pieces = self.path_index[tokens & IDENTITY], (moves.piece_of(tokens) - PAWN).clamp(min=0)
        piece_logits = _by_square(exact, self.pieces, moves.origin_of(tokens))
        marks = _by_square(exact, self.marks, moves.target_of(tokens))
        marks = marks + sum_rows(self.mark_table, (paths * PIECES + pieces)[:, None])
        rest = (
            _surprise(piece_logits + sum_rows(self.piece_table, paths[:, None]), pieces)
            + _surprise(marks[:, :CAPTURE_MARKS], moves.capture_of(tokens))
            + _surprise(marks[:, CAPTURE_MARKS:], moves.check_of(tokens))
        )
        path_nats = linear_cross_entropy(
            hidden, self.path_vectors(), paths.where(targets != PADDING, PADDING)
        )
        return path_nats + (rest * (tokens != SEPARATOR)).sum()


def _by_square(hidden: Tensor, table: Tensor, squares: Tensor) -> Tensor:
    """Logits from the rows that the table has for each of these squares."""
    count = len(table) // 64
    return dot_rows(hidden, table, squares[:, None] * count + torch.arange(count, device=squares.device))


def _surprise(logits: Tensor, choices: Tensor) -> Tensor:
    # Transposed, because a CPU vectorises along the last dimension, and the choices are few.
    return F.cross_entropy(logits.T[None], choices[None], reduction="none")[0]
