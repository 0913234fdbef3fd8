"""Does any decoding rule get more out of a model than a low temperature does?"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from matplotlib.figure import Figure
from pydantic import Field, PositiveInt, model_validator

from arena import ladder
from arena.analysis.estimates import difference
from arena.gates import with_gate
from arena.measure import Measurement, rate_against, subjects_records
from arena.planning import SUBJECT
from arena.players.model import ModelPlayer
from arena.ratings.likelihood import fit
from arena.results import pooled
from arena.tournament import Match, open_tournament
from chessformer.decoding.specs import parse_rule, require_rule
from chessformer.model import shared_model
from chessformer.presets import Settings
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.folders import Json
from pgn_pipeline.progress import prefixed
from transcendence.experiments.base import Bench, Experiment, GameSource, lead_in, points, strongest
from transcendence.experiments.timing import seconds_a_move, summarised
from transcendence.figures.decoding import decoding_figure
from transcendence.recipe import TrainingPlan
from transcendence.summary import RatingRow

_SHARES = {"acceptance": "accepted", "deferred": "deferred"}


class Trained(TrainingPlan):
    max_elo: int | None = None


class Subject(GameSource):
    title: str
    checkpoints: dict[str, str] = Field(default={})
    trained: dict[str, Trained] = Field(default={})  # on the subject's games
    opponents: Annotated[list[str], Field(min_length=1)]


class Contender(Settings):
    title: str
    model: str = "main"
    rules: Annotated[list[str], Field(min_length=1)]  # in which {NAME} is one of the subject's models
    curve: Literal["votes", "deferred"] | None = None  # whose rules are all reported, and not just the best


class Decoding(Experiment):
    subjects: Annotated[list[Subject], Field(min_length=1)]
    contenders: Annotated[list[Contender], Field(min_length=2)]  # the others are compared with the first
    choosing_games: PositiveInt = 200  # for each rule and opponent
    games: PositiveInt = 1000  # likewise, and fresh

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        if self.contenders[0].curve or all(each.curve for each in self.contenders[1:]):
            raise ValueError("the first contender, and one more, must not be curves")
        for subject in self.subjects:
            if unrated := set(subject.opponents) - ladder.anchors().keys():
                raise ValueError(f"{min(unrated)} is not on the ladder, which `transcend ladder` lists")
            for each in self.contenders:
                if each.model not in (names := dict.fromkeys([*subject.checkpoints, *subject.trained], "")):
                    raise ValueError(f"{subject.title} has no model {each.model}")
                for rule in each.rules:
                    if "{" in _filled(rule, names):
                        raise ValueError(f"{rule} names a model that {subject.title} lacks")
        return self

    def run(self, bench: Bench) -> list[Json]:
        held = {
            path: shared_model(path, bench.device) for s in self.subjects for path in s.checkpoints.values()
        }
        for subject in self.subjects:  # mistakes are better met before any training
            shapes = {name: held[path].decoder.architecture for name, path in subject.checkpoints.items()}
            shapes |= {name: plan.resolved().architecture for name, plan in subject.trained.items()}
            for each in self.contenders:
                for rule in each.rules:
                    require_rule(rule, shapes[each.model])
        return [
            self._subject(bench, subject, bench.out / f"subject-{number}")
            for number, subject in enumerate(self.subjects, 1)
        ]

    def _subject(self, bench: Bench, subject: Subject, out: Path) -> Json:
        progress, paths = prefixed(bench.progress, subject.title), dict(subject.checkpoints)
        corpus = subject.corpus(bench, out / "corpus", self.seed)
        for number, (name, plan) in enumerate(subject.trained.items(), 1):
            paths[name] = str(out / f"model-{number}")
            bench.train(corpus.capped(plan.max_elo), Path(paths[name]), plan, self.seed)

        def player(contender: Contender, spec: str) -> ModelPlayer:
            model = shared_model(paths[contender.model], bench.device)
            rule = parse_rule(_filled(spec, paths), model.decoder.architecture, bench.device)
            made = ModelPlayer(model, with_gate(rule, model, corpus, out / "gates", progress))
            made.name = f"{contender.model},rule={spec}"
            return made

        fields = [[player(each, spec) for spec in each.rules] for each in self.contenders]
        opponents = [bench.player(spec) for spec in subject.opponents]
        rated: list[tuple[Contender, ModelPlayer, Measurement]] = []
        with open_tournament(out / "arena", {}, self.seed, progress) as tournament:
            for each, field in zip(self.contenders, fields, strict=True):
                chosen = (
                    field if each.curve else [strongest(tournament, field, opponents, self.choosing_games)]
                )
                rated += [(each, p, rate_against(tournament, [p], opponents, self.games)[0]) for p in chosen]
            (_, plain, baseline), rivals = rated[0], [row for row in rated[1:] if not row[0].curve]
            winner, best, _ = max(rivals, key=lambda row: sum(sum(m.scores) for m in row[2].matches))
            [direct] = tournament.play([Match(best, plain, self.games)], "the best against the first")
        return {
            "subject": subject.title,
            "rows": [_row(*row, baseline, corpus) for row in rated],
            "best": {"contender": winner.title, "lead": lead_in(direct)},
        }

    def figure(self, findings: list[Json], columns: int) -> Figure:
        return decoding_figure(findings, columns)

    def table(self, findings: list[Json]) -> list[Sequence[str]]:
        rows: list[Sequence[str]] = [
            ("Model", "Rule", "Rating (95%, games alone)", "Gain (95%)", "Microseconds a move", "Also")
        ]
        for found in findings:
            for row in found["rows"]:
                gain = points(row["gain"]) if row["gain"] else ""
                also = [f"{row[key]:.0%} {word}" for key, word in _SHARES.items() if row[key] is not None]
                rating, cost = points(row["strength"], "z.0f"), points(row["microseconds"], ",.0f")
                rows.append((found["subject"], row["player"], rating, gain, cost, ", ".join(also)))
            match = f"{found['best']['contender']}, in a match with the first"
            rows.append((found["subject"], match, "", points(found["best"]["lead"]), "", ""))
        return rows


def _filled(rule: str, paths: dict[str, str]) -> str:
    for name, path in paths.items():
        rule = rule.replace(f"{{{name}}}", path)
    return rule


def _row(
    contender: Contender, player: ModelPlayer, measured: Measurement, baseline: Measurement, corpus: Corpus
) -> Json:
    whole = pooled(measured.matches)
    return {
        "contender": contender.title, "curve": contender.curve, "player": player.name,
        "ladder": RatingRow.of(measured).model_dump(), "strength": _strength(measured),
        "gain": None if measured is baseline else difference(_strength(measured), _strength(baseline)),
        "microseconds": summarised(1e6 * seconds_a_move(player, corpus)), "acceptance": whole.acceptance,
        "votes": getattr(player.rule, "candidates", None), "deferred": whole.deferred_share,
    }  # fmt: skip


def _strength(measured: Measurement) -> Json:
    """All meet the same opponents, so the ladder's faults do not come between them."""
    found = fit(subjects_records(measured.matches), ladder.anchors(), luck_only=True)[SUBJECT]
    if found.rating is None or found.games_margin is None:
        return {"mean": None, "low": found.low, "high": found.high}
    return {
        "mean": found.rating,
        "low": found.rating - found.games_margin,
        "high": found.rating + found.games_margin,
    }
