"""One optimiser step, whatever the batch's size, the device or the number of processes."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from chessformer.decoder import Decoder
from chessformer.devices import mixed_precision
from chessformer.objectives import Objective, next_token
from chessformer.optimiser import Optimiser
from chessformer.presets import Preset
from chessformer.team import Team
from chessformer.tokenizers.base import PADDING
from pgn_pipeline.rules.jit import Ints

_LARGER_GPU_PASS = 8  # than a CPU's, which is sized to stay in its caches


class _Loss(nn.Module):
    """DDP and torch.compile see what happens within a module's `forward`, so the objective goes in one."""

    def __init__(self, decoder: Decoder, objective: Objective) -> None:
        super().__init__()
        self.decoder, self.objective = decoder, objective

    def forward(self, rows: Tensor) -> Tensor:
        with mixed_precision(rows.device):
            return self.objective(self.decoder, rows)


class Learner:
    def __init__(
        self,
        preset: Preset,
        team: Team,
        *,
        seed: int = 0,
        objective: Objective = next_token,
        compiled: bool = False,
    ) -> None:
        self.team, self.decoder = team, Decoder(preset.architecture, seed).to(team.device)
        self.optimiser = Optimiser(self.decoder, preset.optimisation)
        self.pass_tokens = preset.optimisation.pass_tokens
        self.pass_tokens *= _LARGER_GPU_PASS if team.device.type == "cuda" else 1
        self.loss: nn.Module = _Loss(self.decoder, objective)
        if compiled:
            self.loss.compile(dynamic=False)
        if team.size > 1:
            self.loss = DistributedDataParallel(self.loss, broadcast_buffers=False)

    def step(self, batch: Ints, rate_share: float) -> float:
        """Learn from this process's rows of the team's batch. Returns their summed loss."""
        team = self.team
        weight = team.size / targets_in(batch)  # DDP averages over processes
        own = torch.from_numpy(batch[team.rank :: team.size]).to(team.device, torch.int64)
        passes, nats = own.split(max(1, self.pass_tokens // (batch.shape[1] - 1))), []
        for rows in passes:
            silent = isinstance(self.loss, DistributedDataParallel) and rows is not passes[-1]
            with self.loss.no_sync() if silent else nullcontext():
                loss = self.loss(rows)
                (loss * weight).backward()
            nats.append(loss.detach())
        self.optimiser.step(rate_share)
        return float(sum(nats))

    def state(self) -> dict[str, Tensor]:
        return self.decoder.state_dict() | self.optimiser.state()

    def load_state(self, tensors: dict[str, Tensor]) -> None:
        self.decoder.load_state_dict({name: tensors[name] for name in self.decoder.state_dict()})
        self.optimiser.load_state(tensors)


def targets_in(batch: Ints) -> int:
    return int((batch[:, 1:] != PADDING).sum())
