"""How does a model's lead over the best player in its data grow with training?"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from matplotlib.figure import Figure
from pydantic import Field, NonNegativeFloat, PositiveInt

from arena.players.base import Player
from arena.players.model import ModelPlayer
from arena.simulate import rated_crowd, simulate
from arena.tournament import Match, open_tournament
from chessformer.checkpoints import MODEL_FILE, save_checkpoint
from chessformer.model import Model
from chessformer.presets import Decoding, Settings
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.folders import Json
from pgn_pipeline.progress import prefixed
from transcendence.experiments.base import Bench, Experiment, lead_in, points, strongest
from transcendence.figures.style import GREY, finished, looks, panels, plot_estimates, styled
from transcendence.recipe import FEWEST_MATCH_GAMES, TrainingPlan
from transcendence.wording import duration


class Run(Settings):
    series: str
    training: TrainingPlan
    draws: bool = Field(default=True, exclude_if=bool)  # whether it learns from drawn games too
    temperature: NonNegativeFloat | None = Field(default=None, exclude_if=lambda own: own is None)


class Growth(Experiment):
    players: Annotated[list[str], Field(min_length=1)]
    games: PositiveInt
    runs: Annotated[list[Run], Field(min_length=1)]  # the last is kept, and meets the third parties
    decoding: Decoding = "legal"
    # Of several, a run with none of its own plays the one that does best in games that are not reported.
    temperature: NonNegativeFloat | Annotated[list[NonNegativeFloat], Field(min_length=1)] = 0.001
    third_parties: list[str] = Field(default=[])
    match_games: Annotated[int, Field(ge=FEWEST_MATCH_GAMES)] = 2000

    def run(self, bench: Bench) -> list[Json]:
        crowd = rated_crowd([bench.player(spec) for spec in self.players], bench.out / "corpus")
        best = max(crowd, key=lambda member: member.rating or 0).player
        others = [bench.player(spec) for spec in self.third_parties]
        corpus = simulate(crowd, bench.out / "corpus", self.games, seed=self.seed, progress=bench.progress)
        last = len(self.runs)
        return [
            self._run(bench, corpus, number, best, others if number == last else [])
            for number in range(1, last + 1)
        ]

    def _run(self, bench: Bench, corpus: Corpus, number: int, best: Player, others: list[Player]) -> Json:
        plan, folder = self.runs[number - 1], bench.out / f"run-{number}"
        progress = prefixed(bench.progress, f"run {number}")
        games = corpus if plan.draws else corpus.without_draws()
        training = bench.train(games, folder / "model", plan.training, self.seed)
        model = Model.load(folder / "model", bench.device)
        if number == len(self.runs):  # what is played is the file that would be shared
            save_checkpoint(bench.out / MODEL_FILE, model.decoder.half(), model.card)
            model = Model.load(bench.out / MODEL_FILE, bench.device)
        temperatures = np.unique(self.temperature if plan.temperature is None else plan.temperature)
        rules = [model.sampling(t, self.decoding) for t in temperatures.tolist()]
        players = [ModelPlayer(model, rule, f"run-{number}") for rule in rules]
        with open_tournament(folder / "arena", {}, self.seed, progress) as tournament:
            player = strongest(tournament, players, [best], self.match_games // 2)
            matches = [(player, best), *((side, other) for other in others for side in (player, best))]
            direct, *rest = tournament.play([Match(*pair, self.match_games) for pair in matches], "matches")
        return {
            "series": plan.series, "best": best.name, "training": vars(training), "lead": lead_in(direct),
            "temperature": player.temperature, "first_try_legality": direct.first_try_legality,
            "third_parties": [
                {"opponent": ours.opponent, "model": lead_in(ours), "best": lead_in(theirs)}
                for ours, theirs in zip(rest[::2], rest[1::2], strict=True)
            ],
        }  # fmt: skip

    @styled
    def figure(self, findings: list[Json], columns: int) -> Figure:
        figure, [panel] = panels(1, columns, 3.6)
        for series, look in zip(dict.fromkeys(row["series"] for row in findings), looks(), strict=False):
            rows = [row for row in findings if row["series"] == series]
            minutes, leads = [row["training"]["seconds"] / 60 for row in rows], [row["lead"] for row in rows]
            plot_estimates(panel, minutes, leads, label=series, **look)
            bounds = [lead["high"] if lead["mean"] is None else None for lead in leads]
            if any(bounds):
                style = {"color": look["color"], "marker": "v", "label": "Lost every game: below this"}
                panel.scatter(minutes, np.array(bounds, float), **style)
        panel.axhline(0, color=GREY, linewidth=0.8)
        panel.set(xscale="log", xlabel="Training time, minutes", ylabel="Lead, rating points (95%)")
        panel.xaxis.set_major_formatter("{x:g}")
        temperatures = " or ".join(f"{t:g}" for t in sorted({row["temperature"] for row in findings}))
        method = f"{self.decoding} decoding; temperature {temperatures} per token"
        return finished(figure, f"Against {findings[0]['best']}; {method}")

    def table(self, findings: list[Json]) -> list[Sequence[str]]:
        rows: list[Sequence[str]] = [("Player", "Training", "Opponent", "Lead (95%)")]
        for row in findings:
            name, time = row["series"], duration(row["training"]["seconds"])
            rows.append((name, time, row["best"], points(row["lead"])))
            for each in row["third_parties"]:
                rows.append((name, time, each["opponent"], points(each["model"])))
                rows.append((row["best"], "", each["opponent"], points(each["best"])))
        return rows
