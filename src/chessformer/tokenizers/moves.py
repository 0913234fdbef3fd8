"""Our tokens: one a ply, made of the parts of its long algebraic text, such as `Ng1-f3` or `e4xd5+`.

A token is the rules core's move integer, which holds those parts and nothing else.
"""

import math

import torch
from torch import Tensor, nn

from chessformer.blocks import Bag, Span, evens_and_odds, interleaved
from chessformer.devices import lowered
from chessformer.presets import Architecture
from chessformer.tokenizers.base import PADDING, Tokenizer, Tokens, framed
from chessformer.tokenizers.joint_head import JointHead
from chessformer.tokenizers.move_head import CAPTURE_MARKS, CHECK_MARKS, PIECES, SEPARATOR, ChainHead
from pgn_pipeline.rules import moves
from pgn_pipeline.rules.moves import QUEEN
from pgn_pipeline.rules.sequences import Games

_SIDE_SHIFT = moves.CHECK_SHIFT + 2
_PARTS = {  # name: (first bit, number of values)
    "origin": (0, 64),
    "target": (moves.TARGET_SHIFT, 64),
    "promotion": (moves.PROMOTION_SHIFT, QUEEN + 1),
    "piece": (moves.PIECE_SHIFT, PIECES + 1),
    "capture": (moves.CAPTURE_SHIFT, CAPTURE_MARKS),
    "check": (moves.CHECK_SHIFT, CHECK_MARKS),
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


def parts_rows_after(flips: dict[str, int]) -> Tensor:
    """For each row of an embedding of parts, the one that is used once these bits are flipped."""
    features: list[Tensor] = []
    for parts in _FEATURES:
        rows = torch.zeros(1, dtype=torch.int64)
        for part in parts:
            values = torch.arange(_PARTS[part][1]) ^ flips.get(part, 0)
            rows = (len(rows) * values[:, None] + rows).flatten()
        features.append(rows + sum(map(len, features)))
    return torch.cat(features)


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


class MoveTokenizer(Tokenizer):
    separator = SEPARATOR

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.last_move = _PartsEmbedding(architecture.width)
        head = JointHead if architecture.move_head == "joint" else ChainHead
        self.white, self.black = head(architecture.width), head(architecture.width)

    @staticmethod
    def encode(games: Games) -> Tokens:
        return framed(games, SEPARATOR, closed=True)

    def embed(self, span: Span) -> Tensor:
        embedded: Tensor = 0.1 * lowered(self.last_move(span))
        return embedded

    def recurrence_inputs(self, state: int) -> tuple[Bag, Bag, int]:
        return _SquaresEmbedding(state), _PartsEmbedding(state), SEPARATOR

    def logits(self, hidden: Tensor) -> Tensor:
        """Of paths."""
        sides = zip((self.white, self.black), evens_and_odds(hidden), strict=True)
        return interleaved((head.path_logits(x, head.path_vectors()) for head, x in sides), hidden.shape[1])

    def rest_logits(self, hidden: Tensor, firsts: Tensor) -> Tensor:
        """Of pieces."""
        sides = zip((self.white, self.black), evens_and_odds(hidden), evens_and_odds(firsts), strict=True)
        logits = (head.piece_logits(x.flatten(0, 1), paths.flatten(0, 1)) for head, x, paths in sides)
        return interleaved((each.view(len(hidden), -1, PIECES) for each in logits), hidden.shape[1])

    def nats(self, hidden: Tensor, targets: Tensor) -> Tensor:
        white, black = (
            head.nats(states.flatten(0, 1), tokens.flatten())
            for head, states, tokens in zip(
                (self.white, self.black),
                evens_and_odds(hidden),
                evens_and_odds(targets, PADDING),
                strict=True,
            )
        )
        return white + black
