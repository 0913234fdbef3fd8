"""The command that trains a model."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from transcendence.cli.terminal import AsJson, Device, Out, Seed, print_json, showing_progress


def train(
    corpus: Annotated[Path, Argument(help="A folder that `filter` or `simulate` wrote.")],
    out: Out,
    preset: Annotated[str, Option(help="tiny, small, fast-50m, paper-tiny or paper-50m.")] = "tiny",
    max_elo: Annotated[int | None, Option(help="The cap on both players.", show_default="no cap")] = None,
    steps: Annotated[int | None, Option(help="Optimiser steps.", show_default="the preset's")] = None,
    minutes: Annotated[float | None, Option(help="A budget in time, in place of steps.")] = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on the text of a corpus's games."""
    with showing_progress() as progress:
        from chessformer.training import train
        from pgn_pipeline.corpus import Corpus

        games = Corpus.open(corpus).capped(max_elo)
        result = train(
            games, out, preset, steps=steps, minutes=minutes, seed=seed, device=device, progress=progress
        )
    if as_json:
        print_json(asdict(result))
        return
    print(
        f"Trained {result.preset} ({result.parameters:,} parameters) for {result.steps:,} steps: "
        f"{result.passes:.2g} passes over {result.games:,} games in {result.seconds:,.0f} s."
    )
    for split, loss in (("Validation", result.val_nats_per_ply), ("Test", result.test_nats_per_ply)):
        print(
            f"{split} loss: "
            + ("none, as too few games are held out" if loss is None else f"{loss:.3f} nats a ply")
        )
    print(f"The weights of step {result.best_step:,} are in {out}")
