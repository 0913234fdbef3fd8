"""What every experiment is."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from matplotlib.figure import Figure
from pydantic import Field, PositiveInt, model_validator

from arena.analysis.estimates import Estimate, mean_of_runs
from arena.players.base import Player
from arena.ratings.likelihood import lead
from arena.results import MatchResult
from arena.simulate import rated_crowd, simulate
from arena.tournament import Match, Tournament
from chessformer.presets import Settings
from chessformer.training import Training, train
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.errors import SettingError
from pgn_pipeline.filtering import filter_games
from pgn_pipeline.folders import Json
from pgn_pipeline.progress import Progress, prefixed
from transcendence.recipe import Seed, TrainingPlan
from transcendence.teachers import recipe_player
from transcendence.wording import estimate


@dataclass(frozen=True)
class Bench:
    """Where an experiment runs."""

    out: Path
    data: list[Path]
    stockfish: Path | None
    device: str | None
    progress: Progress

    def player(self, spec: str, **options: object) -> Player:
        return recipe_player(spec, self.data, self.stockfish, self.device, **options)

    def train(
        self, games: Corpus, out: Path, plan: TrainingPlan, seed: int, objective: str = "next-token"
    ) -> Training:
        return train(
            games, out, plan.resolved(), steps=plan.steps_on(games), seed=seed, objective=objective,
            device=self.device, progress=prefixed(self.progress, out.relative_to(self.out).as_posix()),
        )  # fmt: skip


class GameSource(Settings):
    """Simulated games among `players`. With none, the real games of `--data` within these ratings."""

    players: list[str] = Field(default=[])
    games: PositiveInt | None = None  # to simulate; or of real games, at most
    min_elo: int | None = None
    max_elo: int | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.players and not (self.games and self.min_elo is None and self.max_elo is None):
            raise ValueError("players need a number of games, and take no min_elo or max_elo")
        return self

    def corpus(self, bench: Bench, out: Path, seed: int) -> Corpus:
        if self.players:
            crowd = rated_crowd([bench.player(spec) for spec in self.players], out)
            return simulate(crowd, out, self.games or 0, seed=seed, progress=bench.progress)
        if not bench.data:
            raise SettingError("This recipe needs real games. Name files or folders with --data.")
        criteria: Json = {"min_elo": self.min_elo, "max_elo": self.max_elo, "limit": self.games}
        return filter_games(bench.data, out, deduplicate=True, progress=bench.progress, **criteria)


class Experiment(Settings):
    experiment: str  # its kind
    description: str = ""
    seed: Seed = 0

    @abstractmethod
    def run(self, bench: Bench) -> list[Json]:
        """The findings. Each stage saves its own work, so that this resumes."""

    @abstractmethod
    def figure(self, findings: list[Json], columns: int) -> Figure: ...

    @abstractmethod
    def table(self, findings: list[Json]) -> list[Sequence[str]]:
        """A header, and then rows."""


def strongest[Candidate: Player](
    tournament: Tournament, candidates: Sequence[Candidate], opponents: Sequence[Player], games: int
) -> Candidate:
    """By games that count for nothing else, so that the winner's luck in them is not reported as skill."""
    if len(candidates) == 1:
        return candidates[0]
    matches = [Match(candidate, opponent, games) for candidate in candidates for opponent in opponents]
    scores = [sum(result.scores) for result in tournament.play(matches, "choosing", report=False)]
    return candidates[int(np.reshape(scores, (len(candidates), -1)).sum(1).argmax())]


def lead_in(match: MatchResult) -> Json:
    """An `Estimate` in rating points, with the games behind it. A clean sweep has no mean."""
    found = lead(match.wins, match.draws, match.losses)
    games = {"wins": match.wins, "draws": match.draws, "losses": match.losses, "forfeits": match.forfeits}
    return {"mean": found.rating, "low": found.low, "high": found.high, "distinct": match.distinct} | games


def over_seeds(leads: Sequence[Json]) -> Json:
    """The mean lead of several training runs."""
    pooled = lead(*(sum(each[key] for each in leads) for key in ("wins", "draws", "losses")))
    if pooled.games_margin is None or any(each["mean"] is None for each in leads):
        return {"mean": pooled.rating, "low": pooled.low, "high": pooled.high}
    mean, low, high = mean_of_runs(np.array([each["mean"] for each in leads]), pooled.games_margin)
    return {"mean": mean, "low": low, "high": high}


def points(found: Estimate, style: str = "+z.0f") -> str:
    return estimate(found, style, 1)
