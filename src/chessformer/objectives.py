"""What a model is trained to do. An objective scores rows of tokens, and sees nothing else."""

from collections.abc import Callable

import torch
from torch import Tensor

from chessformer.blocks import Span
from chessformer.decoder import Decoder

Objective = Callable[[Decoder, Tensor], Tensor]  # the summed loss of padded rows, in nats


def next_token(decoder: Decoder, rows: Tensor) -> Tensor:
    inputs, targets = rows[:, :-1].clamp(min=0), rows[:, 1:]
    positions = torch.arange(inputs.shape[1], device=rows.device).expand_as(inputs)
    return decoder.tokenizer.nats(decoder(Span(inputs, positions)), targets)


OBJECTIVES: dict[str, Objective] = {"next-token": next_token}
