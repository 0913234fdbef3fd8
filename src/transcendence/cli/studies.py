"""The command that runs a study."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pgn_pipeline.errors import SettingError
from transcendence.cli.terminal import (
    AsJson,
    Device,
    Out,
    StockfishPath,
    print_json,
    print_table,
    showing_progress,
)
lazy from transcendence import wording
lazy from transcendence.experiments import load_experiment, run_experiment
lazy from transcendence.recipe import load_recipe
lazy from transcendence.recipe_files import parse_change, read_table
lazy from transcendence.report import REPORT_FILE
lazy from transcendence.study import run_study, study_cost


def study(
    recipe: Annotated[
        str | None,
        Argument(
            help="default, real-games, paper, paper-fast, maia-crowd, or a TOML file.",
            show_default="default; real-games with --data",
        ),
    ] = None,
    out: Out = Path("runs/study"),
    data: Annotated[
        list[str] | None,
        Option(
            help="Real games: a file, folder, Lichess month or address. Or where Maia's files are.",
            show_default="the recipe's",
        ),
    ] = None,
    seed: Annotated[
        int | None, Option(help="Decides all randomness but Stockfish's.", show_default="the recipe's")
    ] = None,
    change: Annotated[
        list[str] | None,
        Option(
            "--set",
            help="Change the recipe, as in training.steps=10. Repeat it for more.",
            show_default="none",
        ),
    ] = None,
    cost: Annotated[bool, Option("--cost", help="State the expected cost, and stop.")] = False,
    stockfish: StockfishPath = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Run a whole study, from games to a report."""
    source, changes = recipe or ("real-games" if data else "default"), dict(map(parse_change, change or []))
    if seed is not None:
        changes["seed"] = seed
    if "experiment" in read_table(source, changes):
        if cost:
            raise SettingError(
                f"The recipe {source} is an experiment, and only a study's cost can be stated."
            )
        _experiment(source, changes, out, data or [], stockfish, device, as_json)
        return
    plan = load_recipe(source, changes)
    if data and plan.data:
        plan = plan.changed(data=plan.data.changed(paths=data))
    elif data and plan.crowd and any(spec.startswith("maia:") for spec in plan.crowd.players):
        plan = plan.changed(crowd=plan.crowd.changed(paths=data))
    elif data:
        raise SettingError(f"The recipe {source} simulates its games, so it takes no --data. Try real-games.")

    with showing_progress() as progress:
        if cost:
            expected = study_cost(plan, stockfish=stockfish, device=device)
        else:
            summary = run_study(plan, out, stockfish=stockfish, device=device, progress=progress)
    if as_json:
        print_json(asdict(expected) if cost else summary.model_dump(mode="json"))
    elif cost:
        print(plan.description, expected, sep="\n")
    else:
        print(f"\n{wording.headline(summary)}\n{wording.method(summary)}.\n")
        print_table(
            [
                "Cap",
                "Verdict",
                f"Lead at temperature {plan.arena.temperature:g} (95%)",
                "Lead at temperature 1",
            ],
            [
                (
                    m.cap,
                    wording.verdict(m),
                    wording.signed(m.at(m.temperature).lead),
                    wording.signed(m.at(1).lead),
                )
                for m in summary.models
            ],
        )
        print(f"\nReport: {out / REPORT_FILE}")


def _experiment(
    source: str, changes: dict[str, object], out: Path, data: list[str], stockfish: Path | None,
    device: str | None, as_json: bool,
) -> None:  # fmt: skip
    with showing_progress() as progress:
        plan = load_experiment(source, changes)
        summary = run_experiment(plan, out, data=data, stockfish=stockfish, device=device, progress=progress)
    if as_json:
        print_json(summary)
    else:
        header, *rows = plan.table(summary["findings"])
        print_table(header, rows)
        print(f"\nFigure: {out / plan.experiment}.png")
