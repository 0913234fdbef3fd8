"""Attention from new tokens to the keys and values that their slots hold.

On a CPU a kernel reads the cache where it lies, and only as far as each game goes. Other devices gather it.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chessformer import tables
from chessformer.memory import NO_PARENT, Memory
from pgn_pipeline.rules.jit import Floats, Ints, inlined, summing_kernel

_SQUARINGS, _SMALLEST_EXPONENT = 6, np.float32(-40)


def cached_attention(block: nn.Module, new: Tensor, memory: Memory) -> Tensor:
    """From queries, keys and values of [tokens, 3, heads, size], to [tokens, heads, size]."""
    store = _store(block, new, memory)
    mixed = (_in_place if tables.has_kernels(new) else _gathered)(new, store, memory)
    if memory.keeps:
        places = memory.lengths[memory.rows] + memory.columns
        store[memory.tensor(memory.slots[memory.rows]), :, memory.tensor(places)] = new[:, 1:]
    return mixed


def _store(block: nn.Module, new: Tensor, memory: Memory) -> Tensor:
    """[slots, 2, capacity, heads, size]. The kernel reads only what is written, so the rest costs nothing."""
    old = memory.stores.get(block)
    if old is None or old.shape[2] < memory.capacity:
        allocate = new.new_empty if tables.has_kernels(new) else new.new_zeros
        memory.stores[block] = allocate((memory.slot_count, 2, memory.capacity, *new.shape[2:]))
        if old is not None:
            memory.stores[block][:, :, : old.shape[2]] = old
    return memory.stores[block]


def _gathered(new: Tensor, store: Tensor, memory: Memory) -> Tensor:
    padded = memory.by_row(new).transpose(1, 2)
    cached = store[memory.tensor(memory.slots), :, : memory.lengths.max()]
    keys, values = torch.cat([cached, padded[:, 1:]], 2).transpose(2, 3).unbind(1)
    mixed = F.scaled_dot_product_attention(padded[:, 0].transpose(1, 2), keys, values, memory.visible)
    return mixed.transpose(1, 2)[memory.places]


def _in_place(new: Tensor, store: Tensor, memory: Memory) -> Tensor:
    mixed, rows = torch.zeros_like(new[:, 0]), memory.rows
    weights = np.empty((new.shape[2], memory.lengths.max() + memory.counts.max()), np.float32)
    # A tuple's length is part of its type, so the kernel is compiled for this size of head.
    channels = (False,) * new.shape[3]
    slots, lengths = memory.slots[rows], memory.lengths[rows]
    _attend(channels, weights, slots, lengths, memory.parents, *tables.arrays(new, store, mixed))
    return mixed


@summing_kernel
def _attend(
    channels: tuple[bool, ...], weights: Floats, slots: Ints, lengths: Ints, parents: Ints, new: Floats,
    store: Floats, mixed: Floats,
) -> None:  # fmt: skip
    size = len(channels)
    for token in range(len(new)):
        query, slot, cached = new[token, 0], slots[token], lengths[token]
        for column in range(cached):
            _score(query, store[slot, 0, column], weights, column, size)
        count, seen = cached, token
        while seen != NO_PARENT:
            _score(query, new[seen, 1], weights, count, size)
            count, seen = count + 1, parents[seen]

        for head in range(len(weights)):
            _soften(weights[head], count, np.float32(size**-0.5))

        for column in range(cached):
            _mix(store[slot, 1, column], weights, column, mixed[token], size)
        count, seen = cached, token
        while seen != NO_PARENT:
            _mix(new[seen, 2], weights, count, mixed[token], size)
            count, seen = count + 1, parents[seen]


@inlined
def _score(query: Floats, key: Floats, scores: Floats, column: int, size: int) -> None:
    for head in range(len(query)):
        total = np.float32(0)
        for channel in range(size):
            total += query[head, channel] * key[head, channel]
        scores[head, column] = total


@inlined
def _mix(value: Floats, weights: Floats, column: int, mixed: Floats, size: int) -> None:
    for head in range(len(value)):
        weight = weights[head, column]
        for channel in range(size):
            mixed[head, channel] += weight * value[head, channel]


@inlined
def _soften(scores: Floats, count: int, scale: np.float32) -> None:
    top, total = scores[0], np.float32(0)
    for column in range(count):
        top = max(top, scores[column])
    for column in range(count):
        scores[column] = _exp((scores[column] - top) * scale)
        total += scores[column]
    for column in range(count):
        scores[column] /= total


@inlined
def _exp(x: np.float32) -> np.float32:
    """Of x ≤ 0, to five digits: a short series, squared. The library's cannot be vectorised."""
    small, power = max(x, _SMALLEST_EXPONENT) * np.float32(0.5**_SQUARINGS), np.float32(1)
    for order in range(6, 0, -1):
        power = np.float32(1) + power * small * np.float32(1 / order)
    for _ in range(_SQUARINGS):
        power *= power
    return power
