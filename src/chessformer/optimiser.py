"""AdamW, with Muon for the blocks' matrices where the preset asks for it."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from chessformer.decoder import Decoder
from chessformer.devices import matmul_dtype
from chessformer.presets import Optimisation

_MOMENTUM = 0.95
# The first three rounds of Amsel et al.'s Polar Express. More cost more time than they win.
_POLAR_ROUNDS = ((8.2872, -23.5959, 17.3004), (4.1071, -2.9478, 0.5448), (3.9487, -2.9089, 0.5518))


class Optimiser:
    def __init__(self, decoder: Decoder, settings: Optimisation) -> None:
        self.settings, self.parameters = settings, dict(decoder.named_parameters())
        self.momenta: dict[str, Tensor] = {}  # Muon's, by parameter

        def rate_or_default(rate: float | None) -> float:
            return settings.rate if rate is None else rate

        groups: dict[tuple[float, float], list[nn.Parameter]] = defaultdict(list)
        for name, parameter in self.parameters.items():
            if ".gate." in name:
                groups[rate_or_default(settings.gate_rate), 0].append(parameter)
            elif name.endswith(("table", "initial")):
                groups[rate_or_default(settings.table_rate), settings.weight_decay].append(parameter)
            elif settings.muon_rate is not None and name.startswith("blocks.") and parameter.ndim > 1:
                self.momenta[name] = torch.zeros_like(parameter)
            else:
                groups[settings.rate, settings.weight_decay if parameter.ndim > 1 else 0].append(parameter)
        self.adam = torch.optim.AdamW(
            [
                {"params": members, "peak": rate, "weight_decay": decay}
                for (rate, decay), members in groups.items()
            ],
            betas=settings.betas,
            fused=True,
        )

    def rate_share(self, step: int, spent: float) -> float:
        """The share of the peak rates at this step, counted from 0, with this share of the budget spent."""
        warming = min(1.0, (step + 1) / max(1, self.settings.warmup_steps))
        return warming * (
            min(1.0, (1 - spent) / self.settings.decay_share) if self.settings.decay_share else 1
        )

    @torch.no_grad()
    def step(self, rate_share: float) -> None:
        """Apply the gradients, and clear them."""
        if self.settings.clip:
            nn.utils.clip_grad_norm_(self.parameters.values(), self.settings.clip)
        for group in self.adam.param_groups:
            group["lr"] = group["peak"] * rate_share
        self.adam.step()
        rate = (self.settings.muon_rate or 0) * rate_share
        for name, momentum in self.momenta.items():
            parameter = self.parameters[name]
            assert parameter.grad is not None
            momentum.lerp_(parameter.grad, 1 - _MOMENTUM)
            update = _orthogonalised(parameter.grad.lerp(momentum, _MOMENTUM))
            tallness = max(1.0, parameter.shape[-2] / parameter.shape[-1]) ** 0.5
            parameter.mul_(1 - rate * self.settings.weight_decay).add_(update, alpha=-rate * tallness)
        for parameter in self.parameters.values():
            parameter.grad = None

    def state(self) -> dict[str, Tensor]:
        adam = self.adam.state_dict()["state"]
        tensors = {f"adam/{index}/{key}": value for index in adam for key, value in adam[index].items()}
        return tensors | {f"muon/{name}": momentum for name, momentum in self.momenta.items()}

    def load_state(self, tensors: dict[str, Tensor]) -> None:
        adam: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            match key.split("/"):
                case ["adam", index, moment]:
                    adam[int(index)][moment] = tensor
                case ["muon", name]:
                    self.momenta[name].copy_(tensor)
        self.adam.load_state_dict(self.adam.state_dict() | {"state": adam})


def _orthogonalised(matrices: Tensor) -> Tensor:
    """torch.optim.Muon does this in bfloat16 even on CPUs that emulate it, and takes no stack of matrices."""
    tall = matrices.shape[-2] > matrices.shape[-1]
    x: Tensor = matrices.mT if tall else matrices
    x = (x / (1.02 * x.norm(dim=(-2, -1), keepdim=True) + 1e-7)).to(matmul_dtype(x.device))
    for a, b, c in _POLAR_ROUNDS:
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x.mT if tall else x
