"""Which objectives write things that are coherent, new and varied? And what does a low temperature cost?"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from matplotlib.figure import Figure
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from arena.analysis.depths import DEPTH
from arena.analysis.estimates import mean_of
from arena.analysis.judge import Judge
from chessformer.objectives.specs import parse_objective
from chessformer.presets import Settings
from pgn_pipeline.folders import Json
from pgn_pipeline.rules.jit import Ints
from transcendence.controls import graphs
from transcendence.experiments.base import Bench, Experiment, GameSource, points
from transcendence.experiments.openings import Openings
from transcendence.experiments.symbols import Lesson, Network, taught
from transcendence.figures.objectives import creativity_figure

_GRAPHS = {
    "sibling": graphs.sibling,
    "triangle": graphs.triangle,
    "circle": graphs.circle,
    "line": graphs.line,
}
_COMPARED = ("next-token", "teacherless", "diffusion", "seeded")
_DRAWN_FOR_EACH_FRESH = 4  # since only a third of the triangle task's samples begin with its prompt


class TaskPlan(Settings):
    task: Literal["sibling", "triangle", "circle", "line", "openings"]
    size: Annotated[int, Field(ge=4, le=5000)]  # a parent's children, the nodes, or the plies
    samples: Annotated[int, Field(ge=10, le=10**6)]  # to train on
    network: Network = Network()

    @model_validator(mode="after")
    def _is_short(self) -> Self:
        if self.task not in ("sibling", "triangle") and self.size > 100:
            raise ValueError(f"size is at most 100 for {self.task}")
        return self


class Creativity(Experiment):
    tasks: Annotated[list[TaskPlan], Field(min_length=1)]
    source: GameSource = GameSource()  # of the openings
    temperatures: Annotated[list[NonNegativeFloat], Field(min_length=1)] = Field(default=[0, 0.3, 0.6, 1])
    samples: Annotated[int, Field(ge=1, le=100_000)] = 1000  # from each model at each temperature
    judged: PositiveInt = 100  # of those, by Stockfish
    depth: PositiveInt = DEPTH
    training_seeds: PositiveInt = 3

    def run(self, bench: Bench) -> list[Json]:
        has_chess = any(plan.task == "openings" for plan in self.tasks)
        judge = Judge.find(bench.stockfish, self.depth) if has_chess else None
        tasks = [self._task(bench, plan) for plan in self.tasks]
        return [
            self._findings(bench, bench.out / f"{number}-{plan.task}", plan, *task, judge)
            for number, (plan, task) in enumerate(zip(self.tasks, tasks, strict=True), 1)
        ]

    def _task(self, bench: Bench, plan: TaskPlan) -> tuple[graphs.Task | Openings, Ints]:
        """With fresh samples of its source, which show what a perfect imitator would score."""
        dice, spare = np.random.default_rng(self.seed), _DRAWN_FOR_EACH_FRESH * self.samples
        task: graphs.Task | Openings
        if plan.task == "openings":
            corpus = self.source.corpus(bench, bench.out / "corpus", self.seed)
            task = Openings.of(corpus, plan.size, plan.samples + spare)
        else:
            task = _GRAPHS[plan.task](plan.size, plan.samples + spare, dice)
        kept = max(1, len(task.rows) * plan.samples // (plan.samples + spare))
        rows, rest = np.split(dice.permutation(task.rows), [kept])
        fresh = rest[(rest[:, : len(task.prompt)] == task.prompt).all(1)]
        return replace(task, rows=rows), fresh[: self.samples]

    def _findings(
        self, bench: Bench, folder: Path, plan: TaskPlan, task: graphs.Task | Openings, fresh: Ints,
        judge: Judge | None,
    ) -> Json:  # fmt: skip
        seeds, seen = range(self.seed, self.seed + self.training_seeds), set(task.keys(task.rows))
        lessons = [Lesson(objective, seed) for objective in _COMPARED for seed in seeds]
        distinct = np.unique(task.rows, axis=0)  # repeats would share a seed, and so weigh less under seeded
        models = taught(bench, folder, distinct, task.vocabulary, plan.network, lessons)
        prompts = np.tile(np.array(task.prompt, np.int64) + 1, (self.samples, 1))  # as tokens

        def measured(lesson: Lesson, temperature: float) -> dict[str, float]:
            generate, dice = parse_objective(lesson.objective).generate, np.random.default_rng(lesson.seed)
            samples = generate(models[lesson], prompts, task.rows.shape[1], temperature, dice) - 1
            found = graphs.shares(task.keys(samples), seen)
            if judge and isinstance(task, Openings) and len(lost := task.losses(samples, judge, self.judged)):
                found["lost"] = float(lost.mean())
            return found

        rows: list[Json] = []
        for objective in _COMPARED:
            for temperature in sorted({*self.temperatures}):
                runs = [measured(Lesson(objective, seed), temperature) for seed in seeds]
                names = [name for name in runs[0] if all(name in run for run in runs)]
                means = {name: mean_of(np.array([run[name] for run in runs])) for name in names}
                rows.append({"objective": objective, "temperature": temperature} | means)
                bench.progress(
                    f"{folder.name}: sampling", len(rows), len(_COMPARED) * len({*self.temperatures})
                )
        found: Json = {"task": plan.task, "trained_on": len(distinct), "rows": rows}
        if len(fresh) == self.samples:  # fewer would repeat each other less
            found["source"] = graphs.shares(task.keys(fresh), seen)
        if judge and isinstance(task, Openings):
            found["players_lost"] = mean_of(task.losses(task.rows, judge, self.judged * len(seeds)))
        return found

    def figure(self, findings: list[Json], columns: int) -> Figure:
        return creativity_figure(findings, columns)

    def table(self, findings: list[Json]) -> list[Sequence[str]]:
        return [
            ("Task", "Objective", "Temperature", "Creativity (95%)", "Coherent", "Seen in training"),
            *(
                (
                    found["task"], row["objective"], f"{row['temperature']:g}",
                    points(row["creativity"], "z.3f"),
                    *(f"{row[name]['mean']:.2f}" for name in ("coherent", "seen")),
                )
                for found in findings
                for row in found["rows"]
            ),
        ]  # fmt: skip
