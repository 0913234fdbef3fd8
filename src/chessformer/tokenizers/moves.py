"""Our tokens: one a ply, made of the parts of its long algebraic text, such as `Ng1-f3` or `e4xd5+`.

A token is the rules core's move integer, which holds those parts and nothing else.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chessformer.blocks import Bag, Span
from chessformer.losses import linear_cross_entropy
from chessformer.presets import Architecture
from chessformer.tokenizers.base import PADDING, Tokenizer, Tokens, framed
from pgn_pipeline.rules import moves
from pgn_pipeline.rules.bitboards import DIRECTIONS, KNIGHT_JUMPS, reachable
from pgn_pipeline.rules.moves import IDENTITY, KNIGHT, NO_MOVE, NO_PIECE, PAWN, QUEEN, identify
from pgn_pipeline.rules.sequences import Games

SEPARATOR = NO_MOVE
PIECES = 6
_CAPTURE_MARKS, _CHECK_MARKS = 2, 3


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

_SIDE_SHIFT = moves.CHECK_SHIFT + 2
_PARTS = {  # name: (first bit, number of values)
    "origin": (0, 64),
    "target": (moves.TARGET_SHIFT, 64),
    "promotion": (moves.PROMOTION_SHIFT, QUEEN + 1),
    "piece": (moves.PIECE_SHIFT, PIECES + 1),
    "capture": (moves.CAPTURE_SHIFT, _CAPTURE_MARKS),
    "check": (moves.CHECK_SHIFT, _CHECK_MARKS),
    "side": (_SIDE_SHIFT, 2),
}
_FEATURES = {  # the parts that are crossed: the deviation that their rows start with
    ("origin",): 0.6,
    ("target",): 0.6,
    ("side", "piece"): 0.6,
    ("side", "piece", "target"): 0,
    ("side", "piece", "origin"): 0,
    ("side", "promotion", "target"): 0,
    ("side", "capture", "target"): 0,
    ("side", "check", "target"): 0,
}


class _PartsEmbedding(Bag):
    """The sum of one learned row for each of `_FEATURES`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        strides, sizes = torch.zeros(len(_PARTS), len(_FEATURES), dtype=torch.int64), []
        for feature, parts in enumerate(_FEATURES):
            sizes.append(1)
            for part in parts:
                strides[list(_PARTS).index(part), feature] = sizes[-1]
                sizes[-1] *= _PARTS[part][1]
        shifts, counts = zip(*_PARTS.values(), strict=True)
        self.shifts = nn.Buffer(torch.tensor(shifts), persistent=False)
        self.masks = nn.Buffer(
            torch.tensor([2 ** math.ceil(math.log2(n)) - 1 for n in counts]), persistent=False
        )
        self.strides = nn.Buffer(strides, persistent=False)
        self.firsts = nn.Buffer(torch.tensor([0, *sizes[:-1]]).cumsum(0), persistent=False)
        rows = [
            deviation * torch.randn(n, width) for n, deviation in zip(sizes, _FEATURES.values(), strict=True)
        ]
        self.table = nn.Parameter(torch.cat(rows))

    def rows(self, span: Span) -> Tensor:
        sided = span.tokens | span.positions % 2 << _SIDE_SHIFT
        parts = sided[..., None] >> self.shifts & self.masks
        return (parts[..., None] * self.strides).sum(-2) + self.firsts


class _SquaresEmbedding(Bag):
    """One table of square names for both ends of a move, so that a channel can follow one square."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(3 * torch.randn(64, width))

    def rows(self, span: Span) -> Tensor:
        return torch.stack([moves.origin_of(span.tokens), moves.target_of(span.tokens)], dim=-1)


class SideHead(nn.Module):
    """One side's next move, by the chain rule: its path, then its piece, its `x`, and its `+` or `#`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        paths = torch.from_numpy(PATHS)
        ends = torch.cat(
            [F.one_hot(moves.origin_of(paths), 64), F.one_hot(moves.target_of(paths), 64)], dim=1
        )
        self.ends = nn.Buffer((ends * (paths != SEPARATOR)[:, None]).float(), persistent=False)
        self.origins = nn.Buffer(moves.origin_of(paths), persistent=False)
        self.paths = nn.Parameter(torch.zeros(len(PATHS), width))
        self.squares = nn.Parameter(torch.zeros(128, width))
        # The piece is read off the origin, and the marks off the target. The path adds what it implies.
        self.pieces = nn.Parameter(torch.zeros(64 * PIECES, width))
        self.marks = nn.Parameter(torch.zeros(64 * (_CAPTURE_MARKS + _CHECK_MARKS), width))
        self.piece_table = nn.Parameter(torch.zeros(len(PATHS), PIECES))
        self.mark_table = nn.Parameter(torch.zeros(len(PATHS) * PIECES, _CAPTURE_MARKS + _CHECK_MARKS))

    def path_vectors(self) -> Tensor:
        return torch.addmm(self.paths, self.ends, self.squares)

    def piece_logits(self, hidden: Tensor, paths: Tensor) -> Tensor:
        """[rows, choices, PIECES], for paths of [rows, choices]."""
        by_origin = F.linear(hidden, self.pieces).view(-1, 64, PIECES)
        origins = self.origins[paths][..., None].expand(-1, -1, PIECES)
        return by_origin.gather(1, origins) + F.embedding(paths, self.piece_table)

    def nats(self, hidden: Tensor, tokens: Tensor, paths: Tensor) -> Tensor:
        path_nats = linear_cross_entropy(hidden, self.path_vectors(), paths)
        paths = paths.clamp(min=0)
        pieces = (moves.piece_of(tokens) - PAWN).clamp(min=0)
        by_target = F.linear(hidden, self.marks).unflatten(1, (64, -1))
        targets = moves.target_of(tokens)[:, None, None].expand(-1, 1, by_target.shape[2])
        marks = by_target.gather(1, targets)[:, 0] + F.embedding(paths * PIECES + pieces, self.mark_table)
        rest = (
            F.cross_entropy(self.piece_logits(hidden, paths[:, None])[:, 0], pieces, reduction="none")
            + F.cross_entropy(marks[:, :_CAPTURE_MARKS], moves.capture_of(tokens), reduction="none")
            + F.cross_entropy(marks[:, _CAPTURE_MARKS:], moves.check_of(tokens), reduction="none")
        )
        return path_nats + (rest * (tokens != SEPARATOR)).sum()


class MoveTokenizer(Tokenizer):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.last_move = _PartsEmbedding(architecture.width)
        self.white, self.black = SideHead(architecture.width), SideHead(architecture.width)
        self.path_index = nn.Buffer(torch.from_numpy(PATH_INDEX), persistent=False)

    @staticmethod
    def encode(games: Games) -> Tokens:
        return framed(games, SEPARATOR, closed=True)

    def embed(self, span: Span) -> Tensor:
        embedded: Tensor = 0.1 * self.last_move(span)
        return embedded

    def recurrence_inputs(self, state: int) -> tuple[Bag, Bag]:
        return _SquaresEmbedding(state), _PartsEmbedding(state)

    def nats(self, hidden: Tensor, targets: Tensor) -> Tensor:
        total = hidden.new_zeros((), dtype=torch.float32)
        for side, head in enumerate((self.white, self.black)):
            tokens = targets[:, side::2].flatten()
            paths = torch.where(tokens == PADDING, PADDING, self.path_index[tokens & IDENTITY])
            total = total + head.nats(hidden[:, side::2].flatten(0, 1), tokens.clamp(min=0), paths)
        return total
