"""Collaborative decoding: a small model plays, and a learned gate hands some of its moves to a large one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from chessformer.checkpoints import read_tensors, write_tensors
from chessformer.decoding.base import DecodingRule, require_within
from chessformer.decoding.sampling import Sampling
from chessformer.model import Model
from chessformer.scoring.base import Scorer
from chessformer.temperature import require_temperature
from pgn_pipeline.errors import InputError, SettingError
from pgn_pipeline.folders import Json, fingerprint
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns

GATE_FILE = "gate.safetensors"
HOW_TO_GET_A_GATE = "Learn one with `transcend gate SMALL --large LARGE --corpus CORPUS --out DIR`."


@dataclass(frozen=True)
class Gate:
    """The log-odds that the large model explains a move, as a linear function of the small one's state."""

    file: Path
    fingerprint: str
    weights: Tensor = field(compare=False)  # the last is the bias
    quantiles: Tensor = field(compare=False)  # of the log-odds, evenly spaced from 0 to 1
    card: Json

    @classmethod
    def save(cls, folder: Path, weights: Tensor, quantiles: Tensor, card: Json) -> None:
        write_tensors(folder / GATE_FILE, {"weights": weights, "quantiles": quantiles}, {"gate": card})

    @classmethod
    def load(cls, path: Path | str) -> Self:
        file = Path(path, GATE_FILE) if Path(path).is_dir() else Path(path)
        tensors, facts = read_tensors(file) if file.is_file() else ({}, {})
        if tensors.keys() != {"weights", "quantiles"} or "gate" not in facts:
            raise InputError(f"{path} holds no gate. {HOW_TO_GET_A_GATE}")
        return cls(file, fingerprint(file)[:16], **tensors, card=facts["gate"])

    def __str__(self) -> str:
        return str(self.file)

    def defers(self, hidden: Tensor, share: float | None) -> NDArray[np.bool_]:
        """In that share of positions like those it learned from; or else wherever the odds are over even."""
        if share in (0, 1):
            return np.full(len(hidden), share == 1)
        levels = np.linspace(0, 1, len(self.quantiles))
        threshold = 0 if share is None else float(np.interp(1 - share, levels, self.quantiles))
        return (hidden.cpu() @ self.weights[:-1] + self.weights[-1] > threshold).numpy()


@dataclass(frozen=True, kw_only=True)
class Collaborative(DecodingRule):
    kind = "collaborative"
    large: Model
    gate: Gate | None = None  # a recipe learns its own
    share: float | None = None
    temperature: float = 0

    def __post_init__(self) -> None:
        require_temperature(self.temperature)
        require_within(0, 1, share=self.share or 0)

    def check(self, model: Model) -> None:
        if self.gate is None:
            raise SettingError(f"The rule collaborative needs the option gate. {HOW_TO_GET_A_GATE}")
        for role, given in (("small", model), ("large", self.large)):
            if self.gate.card.get(role) != given.fingerprint:
                raise SettingError(
                    f"{self.gate} was learned for another {role} model than {given}. {HOW_TO_GET_A_GATE}"
                )

    def choose(self, scorer: Scorer, turns: Turns) -> Ints:
        assert self.gate is not None
        deferred, moves = self.gate.defers(scorer.hidden(turns), self.share), np.empty(len(turns), np.int32)
        scorer.tallies.update(gated=len(turns), deferred=int(deferred.sum()))
        for rows, asked in ((~deferred, scorer), (deferred, scorer.beside(self.large))):
            if rows.any():
                moves[rows] = Sampling(self.temperature).choose(asked, turns[rows])
        return moves
