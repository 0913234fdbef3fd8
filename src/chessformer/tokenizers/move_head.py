"""The probability of a move's long algebraic text, part by part."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chessformer.presets import Architecture
from chessformer.tables import dot_rows, sum_rows
from chessformer.tokenizers.base import PADDING
from pgn_pipeline.rules import moves
from pgn_pipeline.rules.bitboards import DIRECTIONS, KNIGHT_JUMPS, reachable
from pgn_pipeline.rules.moves import IDENTITY, KNIGHT, NO_MOVE, NO_PIECE, PAWN, QUEEN, identify
from pgn_pipeline.rules.sequences import Ragged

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
# Paths fan out from 65 starts: the squares, and the end of the game.
_STARTS = np.where(PATHS == SEPARATOR, 64, moves.origin_of(PATHS))
_FANS = Ragged.from_lengths(np.argsort(_STARTS, kind="stable"), np.bincount(_STARTS)).padded(-1)
_PLACES_IN_FAN = (_FANS[_STARTS] == np.arange(len(PATHS))[:, None]).argmax(1)


class SideHead(nn.Module):
    """One side's next move, by the chain rule: its origin, path and piece, its `x`, and its `+` or `#`.

    In training a CPU scores only the paths from the true origin, a sixtieth of them all. A flat
    head has the same weights, and takes one softmax over all paths.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, self.flat = architecture.width, architecture.head == "flat"
        self.path_index = nn.Buffer(torch.from_numpy(PATH_INDEX), persistent=False)
        self.starts = nn.Buffer(torch.from_numpy(_STARTS), persistent=False)
        self.targets = nn.Buffer(torch.from_numpy(moves.target_of(PATHS)), persistent=False)
        self.fans = nn.Buffer(torch.from_numpy(_FANS), persistent=False)
        self.places = nn.Buffer(torch.from_numpy(_PLACES_IN_FAN), persistent=False)
        self.paths = nn.Parameter(torch.zeros(len(PATHS), width))
        self.squares = nn.Parameter(torch.zeros(128, width))  # as origins, and then as targets
        # The piece is read off the origin, and the marks off the target. The path adds what it implies.
        self.pieces = nn.Parameter(torch.zeros(64 * PIECES, width))
        self.marks = nn.Parameter(torch.zeros(64 * _MARKS, width))
        self.piece_table = nn.Parameter(torch.zeros(len(PATHS), PIECES))
        self.mark_table = nn.Parameter(torch.zeros(len(PATHS) * PIECES, _MARKS))

    def path_log_probs(self, hidden: Tensor) -> Tensor:
        """[rows, PATHS]."""
        starts, targets = self._square_logits(hidden)
        within = F.linear(hidden, self.paths) + targets.index_select(1, self.targets) * (self.starts < 64)
        if self.flat:
            return (within + starts.index_select(1, self.starts) * (self.starts < 64)).log_softmax(1)
        fanned = within.index_select(1, self.fans.clamp(min=0).flatten()).view(-1, *self.fans.shape)
        fanned = (
            fanned.masked_fill(self.fans < 0, -torch.inf).log_softmax(2) + starts.log_softmax(1)[..., None]
        )
        return fanned.flatten(1).index_select(1, self.starts * self.fans.shape[1] + self.places)

    def piece_logits(self, hidden: Tensor, paths: Tensor) -> Tensor:
        """[rows, choices, PIECES], for paths of [rows, choices]."""
        by_origin = F.linear(hidden, self.pieces).view(-1, 64, PIECES)
        origins = (self.starts[paths] % 64)[..., None].expand(-1, -1, PIECES)
        return by_origin.gather(1, origins) + F.embedding(paths, self.piece_table)

    def nats(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """Of each target; zero for PADDING."""
        tokens, hidden = targets.clamp(min=0), hidden.float()
        paths, pieces = self.path_index[tokens & IDENTITY], (moves.piece_of(tokens) - PAWN).clamp(min=0)
        piece_logits = _by_square(hidden, self.pieces, moves.origin_of(tokens))
        marks = _by_square(hidden, self.marks, moves.target_of(tokens))
        marks = marks + sum_rows(self.mark_table, (paths * PIECES + pieces)[:, None])
        rest = (
            _surprise(piece_logits + sum_rows(self.piece_table, paths[:, None]), pieces)
            + _surprise(marks[:, :CAPTURE_MARKS], moves.capture_of(tokens))
            + _surprise(marks[:, CAPTURE_MARKS:], moves.check_of(tokens))
        )
        return (self._path_nats(hidden, paths) + rest * (tokens != SEPARATOR)) * (targets != PADDING)

    def _path_nats(self, hidden: Tensor, paths: Tensor) -> Tensor:
        if self.flat:
            return F.nll_loss(self.path_log_probs(hidden), paths, reduction="none")
        (starts, targets), start = self._square_logits(hidden), self.starts[paths]
        within = dot_rows(hidden, self.paths, self.fans[start]) + targets.gather(
            1, self.targets[self.fans][start]
        )
        return _surprise(starts, start) + _surprise(within, self.places[paths])

    def _square_logits(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Of the 65 starts, and of the 64 targets."""
        logits = F.linear(hidden, torch.cat([self.squares[:64], self.paths[:1], self.squares[64:]])).float()
        return logits[:, :65], logits[:, 65:]


def _by_square(hidden: Tensor, table: Tensor, squares: Tensor) -> Tensor:
    """Logits from the rows that the table has for each of these squares."""
    count = len(table) // 64
    return dot_rows(hidden, table, squares[:, None] * count + torch.arange(count, device=squares.device))


def _surprise(logits: Tensor, choices: Tensor) -> Tensor:
    # Transposed, because a CPU vectorises along the last dimension, and the choices are few.
    return F.cross_entropy(logits.T[None], choices[None], reduction="none")[0]
