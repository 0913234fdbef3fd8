"""The gated recurrence over time: state ← state + gate × (value − state).

A token's value is a sum of table rows, and its gate the sigmoid of two more. On a CPU, kernels do
the look-ups and the scan in one pass, which keeps each state in cache. Other devices use torch.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pgn_pipeline.rules.jit import Floats, Ints, inner, kernel

_GATE_BIAS = -8.0  # gates start almost shut, so that the state is kept until a token has reason to write
_LARGEST_EXPONENT = 40.0  # the product of two exponentials must stay finite in float32
_ONE = np.float32(1)


def sum_rows(table: Tensor, rows: Tensor) -> Tensor:
    """The sum of the table's rows that the last dimension lists."""
    if table.device.type == "cpu":
        summed: Tensor = _SumRows.apply(table, rows.contiguous())  # type: ignore[no-untyped-call]
        return summed
    return F.embedding_bag(rows.flatten(0, -2), table, mode="sum").view(*rows.shape[:-1], -1)


def scan(
    initial: Tensor, gate_table: Tensor, gate_rows: Tensor, value_table: Tensor, value_rows: Tensor
) -> Tensor:
    """The state after each token, [rows, time, state]."""
    if initial.device.type != "cpu":
        return scan_in_torch(initial, gate_table, gate_rows, value_table, value_rows)
    inputs = (initial.contiguous(), gate_table, gate_rows.contiguous(), value_table, value_rows.contiguous())
    states: Tensor = _Scan.apply(*inputs)  # type: ignore[no-untyped-call]
    return states


def scan_in_torch(
    initial: Tensor, gate_table: Tensor, gate_rows: Tensor, value_table: Tensor, value_rows: Tensor
) -> Tensor:
    """By doubling: each round joins every stretch of steps to the one before it."""
    gates = torch.sigmoid(sum_rows(gate_table, gate_rows) + _GATE_BIAS)
    kept, written, reach = 1 - gates, gates * sum_rows(value_table, value_rows), 1
    while reach < gates.shape[1]:
        written = written + kept * F.pad(written[:, :-reach], (0, 0, reach, 0))
        kept, reach = kept * F.pad(kept[:, :-reach], (0, 0, reach, 0), value=1), 2 * reach
    return written + kept * initial[:, None]


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().numpy() for tensor in tensors]


class _SumRows(torch.autograd.Function):
    """torch's own backward pass sorts the rows first, which takes longer than adding them up."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor) -> Tensor:
        context.save_for_backward(table, rows)
        return F.embedding_bag(rows.flatten(0, -2), table.detach(), mode="sum").view(*rows.shape[:-1], -1)

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None]:
        table, rows = context.saved_tensors
        gradient = torch.zeros_like(table)
        _spread(*_arrays(outer.flatten(0, -2).contiguous(), rows.flatten(0, -2), gradient))
        return gradient, None


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        initial: Tensor,
        gate_table: Tensor,
        gate_rows: Tensor,
        value_table: Tensor,
        value_rows: Tensor,
    ) -> Tensor:
        # sigmoid(a + b + bias) = 1 / (1 + odds(a) × odds(b)), so only the table needs exponentials.
        odds = (-gate_table - _GATE_BIAS / 2).clamp(-_LARGEST_EXPONENT, _LARGEST_EXPONENT).exp()
        states = initial.new_empty(*gate_rows.shape[:2], initial.shape[1])
        inputs = (initial, odds, gate_rows, value_table, value_rows, states)
        _forward(*_arrays(*inputs))
        context.save_for_backward(*inputs)
        return states

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor, None, Tensor, None]:
        initial, odds, gate_rows, value_table, value_rows, states = context.saved_tensors
        gradients = [torch.zeros_like(tensor) for tensor in (initial, odds, value_table)]
        scratch = initial.new_empty(2, initial.shape[1])
        _backward(
            *_arrays(outer.contiguous(), initial, odds, gate_rows, value_rows, states, *gradients, scratch)
        )
        return gradients[0], gradients[1], None, gradients[2], None


@inner
def _add(to: Floats, values: Floats) -> None:
    for channel in range(len(to)):
        to[channel] += values[channel]


@kernel
def _spread(outer: Floats, rows: Ints, gradient: Floats) -> None:
    for token in range(len(rows)):
        for row in rows[token]:
            _add(gradient[row], outer[token])


@kernel
def _forward(
    initial: Floats, odds: Floats, gate_rows: Ints, values: Floats, value_rows: Ints, states: Floats
) -> None:
    for game, time in np.ndindex(states.shape[:2]):
        state, before = states[game, time], states[game, time - 1] if time else initial[game]
        first, second = odds[gate_rows[game, time, 0]], odds[gate_rows[game, time, 1]]
        state[:] = 0
        for row in value_rows[game, time]:
            _add(state, values[row])
        for channel in range(len(state)):
            gate = _ONE / (_ONE + first[channel] * second[channel])
            state[channel] = before[channel] + gate * (state[channel] - before[channel])


@kernel
def _backward(
    outer: Floats, initial: Floats, odds: Floats, gate_rows: Ints, value_rows: Ints, states: Floats,
    for_initial: Floats, for_gates: Floats, for_values: Floats, scratch: Floats,
) -> None:  # fmt: skip
    for_gate, for_value = scratch[0], scratch[1]
    for game in range(len(states)):
        carried = for_initial[game]
        for time in range(states.shape[1] - 1, -1, -1):
            state, before = states[game, time], states[game, time - 1] if time else initial[game]
            first, second = odds[gate_rows[game, time, 0]], odds[gate_rows[game, time, 1]]
            _add(carried, outer[game, time])
            for channel in range(len(state)):
                for_value[channel] = carried[channel] / (_ONE + first[channel] * second[channel])
            for channel in range(len(state)):
                carried[channel] -= for_value[channel]
                # state − before is gate × (value − before), and `carried` now holds the factor 1 − gate.
                for_gate[channel] = carried[channel] * (state[channel] - before[channel])
            for row in gate_rows[game, time]:
                _add(for_gates[row], for_gate)
            for row in value_rows[game, time]:
                _add(for_values[row], for_value)
