"""What a study found, as it is saved in `summary.json`. The figures and the report are made from this."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from arena import ladder
from arena.engines import engine_name
from arena.measure import Measurement
from arena.ratings.likelihood import Rating
from arena.results import MatchResult
from chessformer.devices import choose_device, describe_hardware
from chessformer.presets import Decoding, TemperaturePer
from chessformer.training import Training
from transcendence.recipe import Recipe
from transcendence.summary_file import FORMAT_VERSION

_LIBRARIES = ("chess-transcendence", "torch", "numba", "numpy", "chess", "scikit-learn")


class MatchRow(BaseModel):
    opponent: str
    wins: int
    draws: int
    losses: int
    forfeits: int
    distinct: int
    first_try_legality: float | None = None
    varied_openings: bool = False
    endings: dict[str, int]

    @classmethod
    def of(cls, match: MatchResult) -> Self:
        return cls.model_validate(match, from_attributes=True)


class RatingRow(BaseModel):
    """A place on the ladder. `low` and `high` include the ladder's own uncertainty."""

    rating: float | None
    low: float | None
    high: float | None
    games_margin: float | None
    glicko2: float | None
    rd: float | None
    games: int
    matches: list[MatchRow]

    @classmethod
    def of(cls, measured: Measurement, **more: Any) -> Self:
        return cls(
            **vars(measured.rating),
            glicko2=measured.glicko and measured.glicko.rating,
            rd=measured.glicko and measured.glicko.deviation,
            games=measured.games,
            matches=[MatchRow.of(match) for match in measured.matches],
            **more,
        )

    @property
    def interval(self) -> Rating:
        return Rating(self.rating, self.low, self.high, self.games_margin)


class TemperatureRow(RatingRow):
    temperature: float
    lead: Rating  # over the best player in the data
    direct_match: MatchRow | None  # where the lead comes from, if that player can be played


class MemberRow(RatingRow):
    player: str


class BestInData(BaseModel):
    player: str | None  # None for humans, whose rating is the cap
    rating: float


class ModelSummary(BaseModel):
    name: str
    cap: int
    preset: str
    checkpoint: str | None
    temperature: float
    best_in_data: BestInData
    transcends: bool
    training: Training
    curve: list[dict[str, Any]] = []  # the run's metrics
    ratings: list[TemperatureRow]

    def at(self, temperature: float) -> TemperatureRow:
        return next(row for row in self.ratings if row.temperature == temperature)


class Summary(BaseModel):
    format_version: int = FORMAT_VERSION
    models: list[ModelSummary]
    crowd: list[MemberRow]
    tokens: str
    decoding: Decoding
    temperature_per: TemperaturePer
    corpus: dict[str, Any]
    states_judge: str
    analyses: dict[str, dict[str, Any]] = {}  # each kind's own summary
    analyses_left_out: dict[str, str] = {}  # with the reasons
    recipe: Recipe
    seed: int
    versions: dict[str, str | None]
    hardware: dict[str, str | int]


def provenance(stockfish: Path | None, device: str | None) -> dict[str, Any]:
    versions = {
        "python": platform.python_version(),
        **{library: version(library) for library in _LIBRARIES},
        "stockfish": engine_name(stockfish) if stockfish else None,
        "ladder measured with": ladder.calibration()["stockfish"],
    }
    return {"versions": versions, "hardware": describe_hardware(choose_device(device))}
