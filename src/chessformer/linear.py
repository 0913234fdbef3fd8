"""The linear layer, by whichever of torch's libraries is faster."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_FEWEST_WEIGHTS = 2**18  # for oneDNN to repay its cost a call
_SIZE_BITS = 4


class Linear(nn.Linear):
    """On a CPU, float32 goes to MKL by default, which multiplies a batch of games at half oneDNN's speed."""

    def forward(self, x: Tensor) -> Tensor:
        is_large = self.weight.numel() >= _FEWEST_WEIGHTS
        if torch.is_grad_enabled() or not (is_large and x.is_cpu and torch.backends.mkldnn.is_available()):
            return F.linear(x, self.weight, self.bias)
        rows = x.flatten(0, -2)
        # oneDNN builds a routine for each count of rows, so counts are rounded up to a few.
        spare = -len(rows) % 2 ** max(0, len(rows).bit_length() - _SIZE_BITS)
        padded = F.pad(rows, (0, 0, 0, spare)) if spare else rows
        product = F.linear(padded.to_mkldnn(), self.weight, self.bias).to_dense()
        return product[: len(rows)].view(*x.shape[:-1], -1)
