"""The decoder's residual blocks. They know nothing of chess."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chessformer.presets import Architecture

_GATE_BIAS = -8.0  # gates start almost shut, so that the state is kept until a token has reason to write


@dataclass
class Memory:
    """What blocks remember of earlier tokens, and where the new ones belong in it."""

    stores: dict[nn.Module, Tensor]  # each block's own, with a row a slot
    slot_count: int
    slots: Tensor  # [rows]
    real: Tensor  # [rows, time]: False for padding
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


def alternating_linear(x: Tensor, positions: Tensor, weights: Tensor) -> Tensor:
    """A linear map of [rows, time, inputs], by weights[0] at even positions and weights[1] at odd ones."""
    flat, odd = x.flatten(0, 1), positions.flatten() % 2
    order = odd.argsort(stable=True)
    evens = len(odd) - int(odd.sum())
    halves = flat.index_select(0, order).split([evens, len(odd) - evens])
    mapped = torch.cat([F.linear(half, weight) for half, weight in zip(halves, weights, strict=True)])
    return mapped.index_select(0, order.argsort()).unflatten(0, x.shape[:2])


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


class Recurrence(nn.Module):
    """state ← state + gate × (value − state), where gate and value are embeddings of the token alone."""

    def __init__(self, architecture: Architecture, gate: nn.Module, value: nn.Module) -> None:
        super().__init__()
        self.gate, self.value = gate, value
        self.initial = nn.Parameter(torch.zeros(architecture.state))
        scale = 1 / math.sqrt(architecture.state)
        self.readout = nn.Parameter(
            torch.empty(2, architecture.width, architecture.state).uniform_(-scale, scale)
        )

    def forward(self, x: Tensor, span: Span) -> Tensor:
        gates, values = torch.sigmoid(self.gate(span) + _GATE_BIAS), self.value(span)
        state, memory = self.initial.expand(len(x), -1), span.memory
        if memory is not None:
            if self not in memory.stores:
                memory.stores[self] = state.new_zeros(memory.slot_count, state.shape[1])
            state = torch.where(span.positions[:, :1] == 0, state, memory.stores[self][memory.slots])
            gates = gates * memory.real[..., None]
        states = _Scan.apply(gates, values, state)  # type: ignore[no-untyped-call]
        if memory is not None:
            memory.stores[self][memory.slots] = states[:, -1]
        return alternating_linear(states, span.positions, self.readout)


class _Scan(torch.autograd.Function):
    """The recurrence over time. Autograd would keep a graph node a step, at several times the cost."""

    @staticmethod
    def forward(context: Any, gates: Tensor, values: Tensor, initial: Tensor) -> Tensor:
        states, state = torch.empty_like(values), initial
        for gate, value, out in zip(gates.unbind(1), values.unbind(1), states.unbind(1), strict=True):
            state = torch.lerp(state, value, gate, out=out)
        context.save_for_backward(gates, values, initial, states)
        return states

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gates, values, initial, states = context.saved_tensors
        kept, total = 1 - gates, outer.clone()
        totals, keeps = total.unbind(1), kept.unbind(1)
        for time in range(len(totals) - 1, 0, -1):
            totals[time - 1].addcmul_(totals[time], keeps[time])
        before = torch.cat([initial[:, None], states[:, :-1]], dim=1)
        return total * (values - before), total * gates, totals[0] * keeps[0]
