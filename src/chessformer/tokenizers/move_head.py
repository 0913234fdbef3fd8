"""The probability of a move's long algebraic text, part by part."""

from abc import ABC, abstractmethod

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
ENDS = 128  # of a move: the squares as origins, and then as targets
MARKS = CAPTURE_MARKS + CHECK_MARKS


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


class SideHead(nn.Module, ABC):
    """One side's next move: its path and piece, and then by the chain rule its `x`, and its `+` or `#`."""

    def __init__(self, width: int, path_width: int, piece_squares: int) -> None:
        super().__init__()
        paths = torch.from_numpy(PATHS)
        self.path_index = nn.Buffer(torch.from_numpy(PATH_INDEX), persistent=False)
        ends = torch.stack([moves.origin_of(paths), 64 + moves.target_of(paths)], dim=1)
        self.ends = nn.Buffer(ends, persistent=False)
        self.paths = nn.Parameter(torch.zeros(len(PATHS), path_width))
        self.squares = nn.Parameter(torch.zeros(ENDS, width))
        self.pieces = nn.Parameter(torch.zeros(piece_squares * PIECES, width))
        self.marks = nn.Parameter(torch.zeros(64 * MARKS, width))  # read off the target
        # What the path itself implies.
        self.piece_table = nn.Parameter(torch.zeros(len(PATHS), PIECES))
        self.mark_table = nn.Parameter(torch.zeros(len(PATHS) * PIECES, MARKS))

    @abstractmethod
    def path_vectors(self) -> Tensor:
        """For `path_logits`. A model that is not learning needs them only once."""

    @abstractmethod
    def path_logits(self, hidden: Tensor, vectors: Tensor) -> Tensor: ...

    @abstractmethod
    def piece_logits(self, hidden: Tensor, paths: Tensor) -> Tensor:
        """[rows, choices, PIECES], for paths of [rows, choices]."""

    @abstractmethod
    def move_nats(self, hidden: Tensor, paths: Tensor, pieces: Tensor) -> Tensor:
        """Of these paths with these pieces, summed over all paths but PADDING."""

    def nats(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """Summed over all targets but PADDING."""
        tokens = targets.clamp(min=0)
        paths, pieces = self.path_index[tokens & IDENTITY], (moves.piece_of(tokens) - PAWN).clamp(min=0)
        marks = _by_square(hidden.float(), self.marks, moves.target_of(tokens))
        marks = marks + sum_rows(self.mark_table, (paths * PIECES + pieces)[:, None])
        capture = _surprise(marks[:, :CAPTURE_MARKS], moves.capture_of(tokens))
        check = _surprise(marks[:, CAPTURE_MARKS:], moves.check_of(tokens))
        move = self.move_nats(hidden, paths.where(targets != PADDING, PADDING), pieces)
        return move + ((capture + check) * (tokens != SEPARATOR)).sum()


class ChainHead(SideHead):
    """First the path. The piece is then read off its origin."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 64)
        self.is_move = nn.Buffer(torch.from_numpy(PATHS != SEPARATOR)[:, None], persistent=False)

    def path_vectors(self) -> Tensor:
        return torch.addcmul(self.paths, sum_rows(self.squares, self.ends), self.is_move.float())

    def path_logits(self, hidden: Tensor, vectors: Tensor) -> Tensor:
        return F.linear(hidden, vectors)

    def piece_logits(self, hidden: Tensor, paths: Tensor) -> Tensor:
        by_origin = F.linear(hidden, self.pieces).view(-1, 64, PIECES)
        origins = self.ends[paths, :1].expand(-1, -1, PIECES)
        return by_origin.gather(1, origins) + F.embedding(paths, self.piece_table)

    def move_nats(self, hidden: Tensor, paths: Tensor, pieces: Tensor) -> Tensor:
        known = paths.clamp(min=0)
        logits = _by_square(hidden.float(), self.pieces, self.ends[known, 0])
        piece = _surprise(logits + sum_rows(self.piece_table, known[:, None]), pieces)
        return (
            linear_cross_entropy(hidden, self.path_vectors(), paths) + (piece * self.is_move[known, 0]).sum()
        )


def _by_square(hidden: Tensor, table: Tensor, squares: Tensor) -> Tensor:
    """Logits from the rows that the table has for each of these squares."""
    count = len(table) // 64
    return dot_rows(hidden, table, squares[:, None] * count + torch.arange(count, device=squares.device))


def _surprise(logits: Tensor, choices: Tensor) -> Tensor:
    # Transposed, because a CPU vectorises along the last dimension, and the choices are few.
    return F.cross_entropy(logits.T[None], choices[None], reduction="none")[0]
