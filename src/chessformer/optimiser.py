"""AdamW, with Muon for the blocks' matrices where the preset asks for it."""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw  # the class around it imports the compiler, which takes seconds

from chessformer.decoder import Decoder
from chessformer.devices import matmul_dtype
from chessformer.mirrors import Mirrors
from chessformer.presets import Optimisation

_MOMENTUM, _EPSILON = 0.95, 1e-8
# The first three rounds of Amsel et al.'s Polar Express. More cost more time than they win.
_POLAR_ROUNDS = ((8.2872, -23.5959, 17.3004), (4.1071, -2.9478, 0.5448), (3.9487, -2.9089, 0.5518))


class Optimiser:
    def __init__(self, decoder: Decoder, settings: Optimisation) -> None:
        self.settings, self.parameters = settings, dict(decoder.named_parameters())
        self.mirrors = Mirrors(decoder) if settings.mirrors else None
        self.state: dict[str, Tensor] = {}  # by "kind/parameter"
        self.for_muon: list[str] = []
        self.for_adam: dict[tuple[float, float], list[str]] = defaultdict(list)  # by rate and weight decay

        def rate_or_default(rate: float | None) -> float:
            return settings.rate if rate is None else rate

        for name, parameter in self.parameters.items():
            if ".gate." in name:
                self.for_adam[rate_or_default(settings.gate_rate), 0].append(name)
            elif name.endswith(("table", "initial")):
                self.for_adam[rate_or_default(settings.table_rate), settings.weight_decay].append(name)
            elif settings.muon_rate is not None and name.startswith("blocks.") and parameter.ndim > 1:
                self.for_muon.append(name)
            else:
                self.for_adam[settings.rate, settings.weight_decay if parameter.ndim > 1 else 0].append(name)
            self.state[f"mean/{name}"] = torch.zeros_like(parameter)
            if name not in self.for_muon:
                self.state[f"square/{name}"] = torch.zeros_like(parameter)
                self.state[f"steps/{name}"] = parameter.new_zeros(())

    def rate_share(self, step: int, spent: float) -> float:
        """The share of the peak rates at this step, counted from 0, with this share of the budget spent."""
        warming = min(1.0, (step + 1) / max(1, self.settings.warmup_steps))
        return warming * (
            min(1.0, (1 - spent) / self.settings.decay_share) if self.settings.decay_share else 1
        )

    @torch.no_grad()
    def step(self, rate_share: Tensor) -> None:
        """Apply the gradients, and clear them. The share is a tensor, so that a recorded step can vary it."""
        gradients = {name: each.grad for name, each in self.parameters.items() if each.grad is not None}
        if self.mirrors:
            self.mirrors.average(gradients)
        if self.settings.clip:
            nn.utils.clip_grad_norm_(self.parameters.values(), self.settings.clip)
        for (rate, decay), names in self.for_adam.items():
            means, squares, steps = (
                [self.state[f"{kind}/{name}"] for name in names] for kind in ("mean", "square", "steps")
            )
            adamw(
                [self.parameters[name] for name in names], [gradients[name] for name in names], means,
                squares, [], steps, lr=rate * rate_share, weight_decay=decay, beta1=self.settings.betas[0],
                beta2=self.settings.betas[1], eps=_EPSILON, fused=True, amsgrad=False, maximize=False,
            )  # fmt: skip
        pace = (self.settings.muon_rate or 0) * rate_share
        for name in self.for_muon:
            parameter, momentum = self.parameters[name], self.state[f"mean/{name}"]
            momentum.lerp_(gradients[name], 1 - _MOMENTUM)
            update = _orthogonalised(gradients[name].lerp(momentum, _MOMENTUM))
            tallness = max(1.0, parameter.shape[-2] / parameter.shape[-1]) ** 0.5
            parameter.mul_(1 - pace * self.settings.weight_decay).addcmul_(update, pace, value=-tallness)
        for parameter in self.parameters.values():
            parameter.grad = None


def _orthogonalised(matrices: Tensor) -> Tensor:
    """torch.optim.Muon does this in bfloat16 even on CPUs that emulate it, and takes no stack of matrices."""
    tall = matrices.shape[-2] > matrices.shape[-1]
    x: Tensor = matrices.mT if tall else matrices
    x = (x / (1.02 * x.norm(dim=(-2, -1), keepdim=True) + 1e-7)).to(matmul_dtype(x.device))
    for a, b, c in _POLAR_ROUNDS:
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x.mT if tall else x
