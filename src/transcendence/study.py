"""A whole study: games, a model under each cap, tournaments, analyses, and the report."""

import functools
import itertools
import logging
from dataclasses import dataclass
from pathlib import Path

from arena import ladder
from arena.analysis.positions import held_out_games
from arena.engines import HOW_TO_GET_STOCKFISH, engine_name, find_stockfish
from arena.gates import with_gate
from arena.measure import Measurement, available_rungs, choose_panel, rate_against
from arena.players.base import Player
from arena.players.model import ModelPlayer
from arena.ratings.likelihood import lead
from arena.results import MatchResult
from arena.tournament import Match, open_tournament
from chessformer.checkpoints import MODEL_FILE
from chessformer.decoding import DecodingRule
from chessformer.decoding.specs import parse_rule
from chessformer.devices import side_by_side
from chessformer.model import Model
from chessformer.training import Training, read_metrics, train
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.errors import SettingError
from pgn_pipeline.folders import claim, write_json
from pgn_pipeline.progress import Progress, prefixed, silent
from pgn_pipeline.sources import find_inputs
from pgn_pipeline.workers import team_size
from transcendence.analyses.quick import quick_analyses
from transcendence.cost import Cost, estimate_cost
from transcendence.recipe import LADDER, Recipe
from transcendence.report import write_report
from transcendence.summary import (
    BestInData,
    MatchRow,
    MemberRow,
    ModelSummary,
    Summary,
    TemperatureRow,
    provenance,
)
from transcendence.summary_file import SUMMARY_FILE
from transcendence.teachers import Cap, Teachers, real_teachers, recipe_player, shareable, simulated_teachers
from transcendence.wording import cap_title

_log = logging.getLogger(__name__)


def study_cost(recipe: Recipe, *, stockfish: Path | None = None, device: str | None = None) -> Cost:
    """What `run_study` would cost on this machine."""
    return estimate_cost(recipe, _named_opponents(recipe, find_stockfish(stockfish)), device)


def run_study(
    recipe: Recipe,
    out: Path | str,
    *,
    stockfish: Path | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Summary:
    """Run the stages that `out` lacks, and write `summary.json`, the figures and `report.html` there."""
    if team_size() > 1:
        raise SettingError(
            "A study runs in one process. Under torchrun, use `train`, and then `arena` alone."
        )
    out, stockfish = Path(out), find_stockfish(stockfish)
    if stockfish is None:
        _log.warning(
            "Stockfish was not found, so only the built-in players can be met. %s", HOW_TO_GET_STOCKFISH
        )
    study = _Study(
        recipe, out, stockfish, device, progress, _named_opponents(recipe, stockfish), _rules(recipe, device)
    )
    specs, places = (recipe.crowd.players, recipe.crowd.paths) if recipe.crowd else ([], [])
    crowd = [recipe_player(spec, places, stockfish, device) for spec in specs]
    if not (out / SUMMARY_FILE).exists():
        _log.info("%s", estimate_cost(recipe, study.opponents, device))
    if recipe.data and not recipe.data.paths:
        raise SettingError(
            "This recipe needs real games. Name files, folders or Lichess months, as in --data 2017-01."
        )

    sources = find_inputs(recipe.data.paths, out) if recipe.data else []
    settings = {
        **recipe.model_dump(exclude={"description": True, "data": True, "crowd": {"paths"}}),
        "data": recipe.data and recipe.data.model_dump(exclude={"paths", "partial"}, exclude_defaults=True),
        "inputs": [source.identity for source in sources],
        "stockfish": stockfish and engine_name(stockfish),
        "ladder": ladder.edition(),
        "rule": recipe.arena.rule and study.rules[0].fingerprint,
    }
    with claim(out, "study", settings):
        if recipe.crowd:
            teachers = simulated_teachers(recipe.crowd, crowd, out, recipe.seed, stockfish, progress)
            recipe = recipe.changed(crowd=recipe.crowd.changed(paths=[], players=[*map(shareable, specs)]))
        elif recipe.data:
            teachers = real_teachers(recipe.data, sources, out, progress)
            # The summary is for sharing, so it names the files and not where they were.
            recipe = recipe.changed(data=recipe.data.changed(paths=[source.name for source in sources]))
        recipe = recipe.changed(
            arena=recipe.arena.changed(
                opponents=[*map(shareable, recipe.arena.opponents)],
                rule=recipe.arena.rule and shareable(recipe.arena.rule),
            )
        )
        summary = study.run(teachers).model_copy(update={"recipe": recipe})
        write_report(summary, out)
        write_json(out / SUMMARY_FILE, summary.model_dump(mode="json"))
    return summary


def _rules(recipe: Recipe, device: str | None) -> list[DecodingRule]:
    plan, architecture = recipe.arena, recipe.training.resolved().architecture
    options = {"decoding": plan.decoding, "per": plan.temperature_per}
    rules = [
        parse_rule(plan.rule or "sample", architecture, device, temperature=temperature, **options)
        for temperature in plan.all_temperatures
    ]
    rules[0].check_architecture(architecture)
    return rules


def _named_opponents(recipe: Recipe, stockfish: Path | None) -> list[Player]:
    specs = [spec for spec in recipe.arena.opponents if spec != LADDER]
    if stockfish is None and LADDER in recipe.arena.opponents:
        specs = [spec for spec in specs if not spec.startswith("stockfish")]
    opponents = [
        recipe_player(spec, recipe.crowd.paths if recipe.crowd else [], stockfish, None) for spec in specs
    ]
    if LADDER not in recipe.arena.opponents and not {o.name for o in opponents} & ladder.anchors().keys():
        raise SettingError('None of arena.opponents has a known rating. Add "ladder", or one of its players.')
    return opponents


@dataclass(frozen=True)
class _Study:
    recipe: Recipe
    out: Path
    stockfish: Path | None
    device: str | None
    progress: Progress
    opponents: list[Player]
    rules: list[DecodingRule]  # one for each temperature

    def run(self, teachers: Teachers) -> Summary:
        recipe, corpus, caps = self.recipe, teachers.corpus, teachers.caps
        if recipe.report.analyses:
            held_out_games(corpus, recipe.report.positions)  # too few is an error, better met before training
        trainings = side_by_side(functools.partial(self._train, corpus, caps[0]), caps, self.device)
        models = {cap.rating: Model.load(self._folder(cap), self.device) for cap in caps}
        summaries = [
            self._judge(corpus, cap, models[cap.rating], training)
            for cap, training in zip(caps, trainings, strict=True)
        ]
        titled = {cap_title(rating): model for rating, model in models.items()}
        analyses, left_out = quick_analyses(
            titled, corpus, list(models), recipe, self.out, self.stockfish, self.progress
        )
        return Summary(
            models=summaries,
            crowd=[MemberRow.of(member, player=member.player.name) for member in teachers.crowd],
            tokens=recipe.training.resolved().architecture.tokens,
            decoding=recipe.arena.decoding,
            temperature_per=getattr(self.rules[0], "per", "move"),
            corpus={key: corpus.manifest[key] for key in ("sources", "read", "kept", "skipped")},
            states_judge=analyses.get("states", {}).get("judge", ""),
            analyses=analyses,
            analyses_left_out=left_out,
            recipe=recipe,
            seed=recipe.seed,
            **provenance(self.stockfish, self.device),
        )

    def _folder(self, cap: Cap) -> Path:
        return self.out / "models" / cap.name

    def _train(self, corpus: Corpus, lowest: Cap, cap: Cap) -> Training:
        games, plan = corpus.capped(cap.rating), self.recipe.training
        if self.recipe.data and self.recipe.data.equal_games:
            games = games.thinned_like(corpus.capped(lowest.rating))
        return train(
            games, self._folder(cap), plan.resolved(), steps=plan.steps_on(games), seed=self.recipe.seed,
            device=self.device, progress=prefixed(self.progress, f"cap {cap.rating}"),
        )  # fmt: skip

    def _judge(self, corpus: Corpus, cap: Cap, model: Model, training: Training) -> ModelSummary:
        plan = self.recipe.arena
        progress, gates = prefixed(self.progress, f"cap {cap.rating}"), self.out / "gates"
        rules = [with_gate(rule, model, corpus.capped(cap.rating), gates, progress) for rule in self.rules]
        players = [ModelPlayer(model, rule, cap.name) for rule in rules]
        settings = {"model": model.fingerprint, "arena": plan.model_dump()}
        with open_tournament(
            self.out / "arena" / cap.name, settings, self.recipe.seed, progress
        ) as tournament:
            rungs = available_rungs(self.stockfish)
            panel = choose_panel(tournament, players, rungs) if LADDER in plan.opponents else []
            opponents = list({opponent.name: opponent for opponent in panel + self.opponents}.values())
            measured = rate_against(tournament, players, opponents, plan.games)
            matches = [Match(player, cap.best, plan.match_games) for player in players] if cap.best else []
            direct = tournament.play(matches, "against the best in the data")
        rows = [_row(cap, *parts) for parts in itertools.zip_longest(plan.all_temperatures, measured, direct)]
        lowest_lead = rows[plan.all_temperatures.index(plan.temperature)].lead.low
        return ModelSummary(
            name=cap.name,
            cap=cap.rating,
            preset=training.preset,
            checkpoint=(self._folder(cap) / MODEL_FILE).relative_to(self.out).as_posix(),
            temperature=plan.temperature,
            best_in_data=BestInData(player=cap.best.name if cap.best else None, rating=cap.rating),
            transcends=not rules[0].is_helped and lowest_lead is not None and lowest_lead > 0,
            training=training,
            curve=read_metrics(self._folder(cap)),
            ratings=rows,
        )


def _row(cap: Cap, temperature: float, measured: Measurement, direct: MatchResult | None) -> TemperatureRow:
    ahead = lead(direct.wins, direct.draws, direct.losses) if direct else measured.rating.above(cap.rating)
    return TemperatureRow.of(
        measured, temperature=temperature, lead=ahead, direct_match=direct and MatchRow.of(direct)
    )
