"""Recipes for other questions than a study's. Each kind is a class with its keys, its work and its figure."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from arena.engines import find_stockfish
from pgn_pipeline.errors import SettingError
from pgn_pipeline.folders import Json, claim, write_json
from pgn_pipeline.progress import Progress, silent
from transcendence.experiments.arrow import Arrow
from transcendence.experiments.base import Bench, Experiment
from transcendence.experiments.creativity import Creativity
from transcendence.experiments.decoding import Decoding
from transcendence.experiments.distillation import Distillation
from transcendence.experiments.diversity import Diversity
from transcendence.experiments.growth import Growth
from transcendence.experiments.temperatures import Temperatures
from transcendence.figures.style import WIDE, save
from transcendence.recipe_files import checked, read_table
from transcendence.summary import provenance
from transcendence.summary_file import FORMAT_VERSION, SUMMARY_FILE
from transcendence.teachers import shareable

EXPERIMENTS: dict[str, type[Experiment]] = {
    "arrow-of-time": Arrow,
    "creativity": Creativity,
    "decoding": Decoding,
    "distillation": Distillation,
    "diversity": Diversity,
    "growth": Growth,
    "temperatures": Temperatures,
}


def load_experiment(source: Path | str, changes: Mapping[str, object] | None = None) -> Experiment:
    table = read_table(source, changes)
    if (kind := EXPERIMENTS.get(str(table.get("experiment")))) is None:
        raise SettingError(f"In the recipe {source}, experiment must be one of: {', '.join(EXPERIMENTS)}.")
    return checked(source, kind, table)


def run_experiment(
    experiment: Experiment,
    out: Path | str,
    *,
    data: Sequence[Path | str] = (),
    stockfish: Path | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Json:
    """Run the stages that `out` lacks, and write the figure and `summary.json`, which is returned."""
    bench = Bench(Path(out), [Path(each) for each in data], find_stockfish(stockfish), device, progress)
    with claim(bench.out, "experiment", experiment.model_dump(exclude={"description"})):
        findings = experiment.run(bench)
        summary = {
            "format_version": FORMAT_VERSION,
            "findings": findings,
            "recipe": _shareable(experiment.model_dump()),
        }
        summary |= provenance(bench.stockfish, device)
        save(experiment.figure(findings, WIDE), bench.out / experiment.experiment)
        write_json(bench.out / SUMMARY_FILE, summary)
    return summary


def _shareable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shareable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_shareable(each) for each in value]
    return shareable(value) if isinstance(value, str) else value
