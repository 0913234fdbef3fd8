"""What every decoding rule is, and the one sampler that they share."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from chessformer.options import described
from chessformer.presets import Architecture
from chessformer.scoring.base import Scorer
from chessformer.temperature import require_temperature
from pgn_pipeline.errors import SettingError
from pgn_pipeline.rules.jit import Floats, Ints
from pgn_pipeline.rules.live import Turns
lazy from chessformer.model import Model

MOST_LINES, MOST_PLIES_AHEAD = 4096, 32
_GREEDY_BELOW = 1e-12


class DecodingRule(ABC):
    """Its attributes are its parameters. What it remembers of games belongs in the scorer."""

    kind: ClassVar[str] = ""  # its short name

    @abstractmethod
    def choose(self, scorer: Scorer, turns: Turns) -> Ints:
        """A move for each turn, or NO_MOVE to forfeit."""

    @property
    def name(self) -> str:
        """The rule and all its parameters, as options of a player."""
        return described(f"rule={self.kind or type(self).__name__}", vars(self))

    @property
    def fingerprint(self) -> str:
        """Changes whenever its moves might."""
        if not self.companions:
            return self.name
        return described(f"rule={self.kind or type(self).__name__}", vars(self), by_content=True)

    @property
    def companions(self) -> tuple[Model, ...]:
        """The other models that it asks: those among its parameters."""
        groups = (value if isinstance(value, tuple) else (value,) for value in vars(self).values())
        return tuple(each for group in groups for each in group if hasattr(each, "decoder"))

    @property
    def lines(self) -> int:
        """How many versions of a game it keeps in a cache at once."""
        return 1

    @property
    def spread(self) -> float:
        """Roughly, the temperature at which plain sampling would vary its moves as much."""
        return float(getattr(self, "temperature", 1))

    @property
    def is_helped(self) -> bool:
        """Whether another model, which may have learned from stronger players, has a say in its moves."""
        return bool(self.companions)

    def check_architecture(self, architecture: Architecture) -> None:  # noqa: B027
        """Raise a SettingError if the rule cannot be followed with any such model."""

    def check(self, model: Model) -> None:
        """Likewise, with this model."""
        self.check_architecture(model.decoder.architecture)


def tempered(scores: Tensor, temperature: float) -> Tensor:
    """Probabilities from rows of logits or log-probabilities."""
    require_temperature(temperature)
    return ((scores - scores.amax(1, keepdim=True)) / max(temperature, _GREEDY_BELOW)).softmax(1)


def pick(weights: Tensor, dice: Floats) -> Ints:
    """A column of a row's weights for each of its dice, which are [rows] or [rows, draws]."""
    rolled = torch.as_tensor(dice).to(weights).reshape(len(dice), -1)
    return drawn(weights, rolled).reshape(dice.shape).cpu().numpy()


def drawn(weights: Tensor, dice: Tensor) -> Tensor:
    """As `pick`, along the last dimension of both, and without leaving the device."""
    cumulative = weights.cumsum(-1)
    return torch.searchsorted(cumulative, dice.clamp(max=1 - 2**-23) * cumulative[..., -1:], right=True)


def require_within(low: float, high: float, **options: float) -> None:
    for key, value in options.items():
        if not low <= value <= high:
            raise SettingError(f"A rule's {key} is from {low:g} to {high:g}, so it cannot be {value:g}.")
