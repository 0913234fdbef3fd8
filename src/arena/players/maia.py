"""Maia as a player: its policy alone, with no search."""

from pathlib import Path
from typing import TYPE_CHECKING

from arena.players.base import Player
from pgn_pipeline.errors import InputError
from pgn_pipeline.folders import fingerprint
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.rules.moves import NO_MOVE

if TYPE_CHECKING:
    from torch import Tensor


class Maia(Player):
    def __init__(self, file: Path | str, *, temperature: float = 1, device: str | None = None) -> None:
        # Imported here because torch takes seconds, which the other players need not wait for.
        from arena.maia.files import how_to_get
        from arena.maia.network import read_network
        from chessformer.decoding import Sampling
        from chessformer.devices import choose_device

        path = Path(file).expanduser()
        if not path.is_file():
            raise InputError(f"There is no Maia file {path}. {how_to_get(path)}")
        self.rule, self.temperature, self.device = Sampling(temperature), temperature, choose_device(device)
        self.network, self.build = read_network(path).to(self.device), fingerprint(path)[:16]
        self.games_at_once = 128 if self.device.type == "cpu" else 4096
        self.games_per_task = 4 * self.games_at_once
        self.name = f"maia:{file},temperature={temperature:g}"

    @property
    def fingerprint(self) -> str:
        return f"maia:{self.build},temperature={self.temperature:g}"

    def move_log_probs(self, turns: Turns) -> "Tensor":
        """Of each of `turns.legal_moves()`; -inf in the padding."""
        import torch

        from arena.maia.encoding import input_planes, policy_places

        planes, places, padding = (
            torch.as_tensor(array, device=self.device)
            for array in (input_planes(turns), policy_places(turns), turns.legal_moves() == NO_MOVE)
        )
        logits: Tensor = self.network(planes.to(torch.float32, memory_format=torch.channels_last))
        return logits.gather(1, places).masked_fill(padding, -torch.inf).log_softmax(1)

    def choose(self, turns: Turns) -> Ints:
        return self.rule.draw(self.move_log_probs(turns), turns)
