"""Weights tied by the two mirrors of square names, so that a game teaches as its four images would.

One mirror swaps the sides, and ranks 1 and 8. The other swaps files a and h. Each weight has a twin that does
its job in the image. Twins start equal and get the same gradient, so the network and its file are as ever.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from chessformer.decoder import Decoder
from chessformer.tokenizers.move_head import MARKS, PATH_INDEX, PATHS, PIECES, SEPARATOR
from chessformer.tokenizers.moves import parts_rows_after
from pgn_pipeline.rules.moves import TARGET_SHIFT

_OTHER_SIDE = {"white": "black", "black": "white"}


class _Mirror(NamedTuple):
    """The bits that it flips, in the number of each of these."""

    square: int
    side: int
    state_channel: int
    channel: int  # of the layers, which see the game as the side to move does


_MIRRORS = _Mirror(square=56, side=1, state_channel=2, channel=0), _Mirror(7, 0, 1, 1)


class _Twins(NamedTuple):
    name: str  # of the parameter that holds them
    orders: dict[int, Tensor]  # along each of its dimensions that the mirror changes


class Mirrors:
    def __init__(self, decoder: Decoder) -> None:
        # The first state stays free: the kings and queens do not start as their own images.
        tied = {name: each for name, each in decoder.named_parameters() if not name.endswith("initial")}
        self.twins = [
            {name: twins for name, each in tied.items() if (twins := _twins(name, each, mirror)).orders}
            for mirror in _MIRRORS
        ]
        self._share(tied, math.sqrt(0.5))  # which keeps the random weights' spread

    def average(self, gradients: dict[str, Tensor]) -> None:
        self._share(gradients, 0.5)

    @torch.no_grad()
    def _share(self, tensors: Mapping[str, Tensor], scale: float) -> None:
        for twins in self.twins:
            images = {name: _reordered(tensors[twin.name], twin.orders) for name, twin in twins.items()}
            for name, image in images.items():
                tensors[name].add_(image).mul_(scale)


def _reordered(tensor: Tensor, orders: dict[int, Tensor]) -> Tensor:
    for dimension, order in orders.items():
        tensor = tensor.index_select(dimension, order)
    return tensor


def _twins(name: str, weights: Tensor, mirror: _Mirror) -> _Twins:
    parts = name.split(".")
    *before, last = orders = [_flipped(size, mirror.channel) for size in weights.shape]
    rows, state = len(weights), _flipped(weights.shape[-1], mirror.state_channel)
    changes = {"origin": mirror.square, "target": mirror.square, "side": mirror.side}
    match parts:
        case [*_, "last_move", "table"]:
            orders = [parts_rows_after(changes), last]
        case [*_, "value", "table"]:
            orders = [parts_rows_after(changes), state]
        case [*_, "gate", "table"]:
            orders = [_flipped(rows, mirror.square), state]
        case [*_, "readout"]:
            orders = [_flipped(rows, mirror.side), before[1], state]
        case [*_, "squares" | "pieces" | "marks" as kind]:
            each = {"squares": 1, "pieces": PIECES, "marks": MARKS}[kind]
            orders = [_in_runs(_flipped(rows // each, mirror.square), each), last]
        case [*_, "paths"]:
            orders = [_paths(mirror), last]
        case [*_, "piece_table" | "mark_table"]:
            orders = [_in_runs(_paths(mirror), rows // len(PATHS))]
    return _Twins(
        ".".join(_OTHER_SIDE.get(part, part) for part in parts) if mirror.side else name,
        {n: order.to(weights.device) for n, order in enumerate(orders) if (order.diff() != 1).any()},
    )


def _flipped(count: int, bits: int) -> Tensor:
    return torch.arange(count) ^ bits


def _in_runs(order: Tensor, length: int) -> Tensor:
    """The same order, where each item has this many rows."""
    return (length * order[:, None] + torch.arange(length)).flatten()


def _paths(mirror: _Mirror) -> Tensor:
    images = PATHS ^ (mirror.square | mirror.square << TARGET_SHIFT) * (PATHS != SEPARATOR)
    return torch.from_numpy(PATH_INDEX[images])
