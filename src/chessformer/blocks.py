"""The decoder's residual blocks. They know nothing of chess."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chessformer.attention import causal_attention
from chessformer.devices import lowered
from chessformer.norm import RMSNorm
from chessformer.presets import Architecture
from chessformer.scan import Writes, scan
from chessformer.tables import sum_rows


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
        return nn.LayerNorm(architecture.width, bias=architecture.bias)
    return RMSNorm()


def _linear(
    architecture: Architecture, inputs: int, outputs: int, *, closes_block: bool = False
) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=architecture.bias)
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
        update: Tensor = self.down(F.gelu(hidden) if self.gelu else hidden * F.relu(hidden))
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
            mixed = causal_attention(query, key, value)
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

    def __init__(self, architecture: Architecture, gate: Bag, value: Bag, opener: int) -> None:
        super().__init__()
        self.gate, self.value, self.opener = gate, value, opener
        self.initial = nn.Parameter(torch.zeros(architecture.state))
        scale = 1 / math.sqrt(architecture.state)
        self.readout = nn.Parameter(
            torch.empty(2, architecture.width, architecture.state).uniform_(-scale, scale)
        )

    def forward(self, x: Tensor, span: Span) -> Tensor:
        gate, value, memory = self.gate, self.value, span.memory
        fresh = span.tokens == self.opener
        writes = Writes(self.initial, gate.table, value.table, fresh, gate.rows(span), value.rows(span))
        if memory is None:
            states = scan(writes, self.initial.new_zeros(len(x), len(self.initial)))
            sides = map(F.linear, evens_and_odds(lowered(states)), self.readout)
            return torch.stack(list(sides), dim=2).flatten(1, 2)[:, : x.shape[1]]

        if self not in memory.stores:
            memory.stores[self] = self.initial.new_zeros(memory.slot_count, len(self.initial))
        store = memory.stores[self]
        states = scan(writes, store[memory.slots])
        store[memory.slots] = states[torch.arange(len(x), device=x.device), memory.counts - 1]
        even, odd = F.linear(states, self.readout.flatten(0, 1)).chunk(2, dim=2)
        return torch.where(span.positions[..., None] % 2 == 0, even, odd)


def evens_and_odds(x: Tensor, fill: int = 0) -> tuple[Tensor, ...]:
    """[rows, time, ...] as its even and its odd times, filled to one length."""
    if x.shape[1] % 2:
        x = torch.cat([x, torch.full_like(x[:, :1], fill)], dim=1)
    return torch.unflatten(x, 1, (-1, 2)).unbind(2)
