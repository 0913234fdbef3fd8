"""The decoder's residual blocks. They know nothing of chess."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chessformer.presets import Architecture
from chessformer.scan import scan, sum_rows


@dataclass
class Memory:
    """What blocks remember of earlier tokens, and where the new ones belong in it."""

    stores: dict[nn.Module, Tensor]  # each block's own, with a row a slot
    slot_count: int
    slots: Tensor  # [rows]
    counts: Tensor  # [rows]: how many of the tokens are not padding
    places: Tensor  # [rows, time]: the column of the store that each token is written to
    visible: Tensor | None  # [rows, 1, time, columns]: what each token may attend to


@dataclass
class Span:
    """The tokens of one forward pass."""

    tokens: Tensor  # [rows, time]
    positions: Tensor  # [rows, time]
    memory: Memory | None = None


def make_norm(architecture: Architecture) -> nn.Module:
    if architecture.style == "gpt2":
        return nn.LayerNorm(architecture.width, bias=False)
    return nn.RMSNorm(architecture.width, eps=1e-6, elementwise_affine=False)


def _linear(
    architecture: Architecture, inputs: int, outputs: int, *, closes_block: bool = False
) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    if architecture.style == "gpt2":
        nn.init.normal_(layer.weight, std=0.02 / math.sqrt(len(architecture.blocks) if closes_block else 1))
    elif closes_block:
        nn.init.zeros_(layer.weight)
    return layer


class MLP(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.norm = make_norm(architecture)
        self.up = _linear(architecture, architecture.width, architecture.hidden)
        self.down = _linear(architecture, architecture.hidden, architecture.width, closes_block=True)
        self.gelu = architecture.style == "gpt2"

    def forward(self, x: Tensor, span: Span) -> Tensor:
        hidden = self.up(self.norm(x))
        update: Tensor = self.down(F.gelu(hidden) if self.gelu else F.relu(hidden).square())
        return update


class Attention(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.norm = make_norm(architecture)
        self.qkv = _linear(architecture, architecture.width, 3 * architecture.width)
        self.out = _linear(architecture, architecture.width, architecture.width, closes_block=True)
        self.heads = architecture.heads

    def forward(self, x: Tensor, span: Span) -> Tensor:
        qkv = self.qkv(self.norm(x)).unflatten(2, (3, self.heads, -1))  # [rows, time, 3, heads, size]
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        if span.memory is None:
            mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        else:
            key, value = self._remember(qkv[:, :, 1:], span.memory).unbind(1)
            mixed = F.scaled_dot_product_attention(query, key, value, attn_mask=span.memory.visible)
        update: Tensor = self.out(mixed.transpose(1, 2).flatten(2))
        return update

    def _remember(self, new: Tensor, memory: Memory) -> Tensor:
        """Add keys and values to the cache, and return all of them as [rows, 2, heads, columns, size]."""
        assert memory.visible is not None
        columns = memory.visible.shape[-1]
        store = memory.stores.get(self, new.new_zeros(memory.slot_count, 2, self.heads, 0, new.shape[-1]))
        if store.shape[3] < columns:
            store = memory.stores[self] = F.pad(store, (0, 0, 0, columns + 64 - store.shape[3]))
        store[memory.slots[:, None], :, :, memory.places] = new
        return store[:, :, :, :columns].index_select(0, memory.slots)


class Bag(nn.Module, ABC):
    """An embedding that is the sum of several rows of one table."""

    table: nn.Parameter

    @abstractmethod
    def rows(self, span: Span) -> Tensor:
        """[rows, time, rows summed]."""

    def forward(self, span: Span) -> Tensor:
        return sum_rows(self.table, self.rows(span))


class Recurrence(nn.Module):
    """A state that each token overwrites in part. Even and odd positions read it out differently."""

    def __init__(self, architecture: Architecture, gate: Bag, value: Bag) -> None:
        super().__init__()
        self.gate, self.value = gate, value
        self.initial = nn.Parameter(torch.zeros(architecture.state))
        scale = 1 / math.sqrt(architecture.state)
        self.readout = nn.Parameter(
            torch.empty(2, architecture.width, architecture.state).uniform_(-scale, scale)
        )

    def forward(self, x: Tensor, span: Span) -> Tensor:
        state, memory = self.initial.expand(len(x), -1), span.memory
        writes = (self.gate.table, self.gate.rows(span), self.value.table, self.value.rows(span))
        if memory is None:
            return _alternating_linear(scan(state, *writes), self.readout)

        if self not in memory.stores:
            memory.stores[self] = state.new_zeros(memory.slot_count, state.shape[1])
        store = memory.stores[self]
        states = scan(torch.where(span.positions[:, :1] == 0, state, store[memory.slots]), *writes)
        store[memory.slots] = states[torch.arange(len(x), device=x.device), memory.counts - 1]
        even, odd = F.linear(states, self.readout.flatten(0, 1)).chunk(2, dim=2)
        return torch.where(span.positions[..., None] % 2 == 0, even, odd)


def _alternating_linear(x: Tensor, weights: Tensor) -> Tensor:
    """Map [rows, time, inputs] by weights[0] at even times and by weights[1] at odd ones."""
    rows, time, inputs = x.shape
    pairs = (F.pad(x, (0, 0, 0, 1)) if time % 2 else x).reshape(-1, 2, inputs)
    mapped = [F.linear(half, weight) for half, weight in zip(pairs.unbind(1), weights, strict=True)]
    return torch.stack(mapped, dim=1).view(rows, -1, weights.shape[1])[:, :time]
