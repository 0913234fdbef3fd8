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


def study(
    recipe: Annotated[
        str | None,
        Argument(
            help="default, real-games, paper, or a TOML file.", show_default="default; real-games with --data"
        ),
    ] = None,
    out: Out = Path("runs/study"),
    data: Annotated[
        list[str] | None,
        Option(help="Real games: a file, folder, Lichess month or address. Repeat it for more."),
    ] = None,
    seed: Annotated[
        int | None, Option(help="Decides all randomness but Stockfish's.", show_default="the recipe's")
    ] = None,
    change: Annotated[
        list[str] | None,
        Option("--set", help="Change the recipe, as in training.steps=10. Repeat it for more."),
    ] = None,
    cost: Annotated[bool, Option("--cost", help="State the expected cost, and stop.")] = False,
    stockfish: StockfishPath = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Run a whole study, from games to a report."""
    from transcendence.recipe import load_recipe, parse_change

    source, changes = recipe or ("real-games" if data else "default"), dict(map(parse_change, change or []))
    if seed is not None:
        changes["seed"] = seed
    plan = load_recipe(source, changes)
    if data:
        if plan.data is None:
            raise SettingError(
                f"The recipe {source} simulates its games, so it takes no --data. Try real-games."
            )
        plan = plan.changed(data=plan.data.changed(paths=data))

    with showing_progress() as progress:
        from transcendence import wording
        from transcendence.report import REPORT_FILE
        from transcendence.study import run_study, study_cost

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
