"""A trained model as a player: a scorer and a decoding rule."""

import functools
from pathlib import Path

from arena.players.base import Player
from chessformer.checkpoints import checkpoint_file
from chessformer.decoding import DecodingRule
from chessformer.model import Model
from chessformer.presets import Decoding, TemperaturePer
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns


class ModelPlayer(Player):
    def __init__(self, model: Model, rule: DecodingRule, label: str = "model") -> None:
        self.model, self.rule = model, rule
        self.name = f"{label},{rule.name}"
        self.temperature = getattr(rule, "temperature", None)
        self.games_at_once, self.games_in_all = model.games_at_once, model.games_in_all
        self.games_per_task = min(1024, 4 * self.games_at_once)

    @property
    def fingerprint(self) -> str:
        return f"{self.model.fingerprint},{self.rule.name}"

    @property
    def first_tries(self) -> tuple[int, int]:
        tried, legal = self.scorer.first_tries.tolist()
        return tried, legal

    def start(self, slots: int) -> None:
        self.scorer = self.model.scorer(slots)

    def choose(self, turns: Turns) -> Ints:
        return self.rule.choose(self.scorer, turns)


def load_model_player(
    path: Path,
    *,
    temperature: float = 1,
    decoding: Decoding = "legal",
    per: TemperaturePer | None = None,
    device: str | None = None,
) -> ModelPlayer:
    file = checkpoint_file(path).resolve()
    model = _shared_model(file, file.stat().st_mtime_ns, device)
    return ModelPlayer(model, model.sampling(temperature, decoding, per), str(path))


@functools.lru_cache(maxsize=1)
def _shared_model(file: Path, modified: int, device: str | None) -> Model:
    """So that a sweep over temperatures holds the weights once."""
    return Model.load(file, device)
