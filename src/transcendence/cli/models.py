"""The commands that train a model or a gate, and play it in a browser."""

import os
import sys
import threading
import webbrowser
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from chessformer.shipped import SHIPPED
from pgn_pipeline.workers import team_size
from transcendence.cli.terminal import (
    AsJson,
    Device,
    MaxElo,
    Out,
    Seed,
    StockfishPath,
    print_json,
    showing_progress,
)
lazy from arena.analysis.judge import Judge
lazy from arena.engines import find_stockfish
lazy from arena.gates import learn_gate
lazy from chessformer import training
lazy from chessformer.model import Model
lazy from chessformer.presets import preset_named
lazy from pgn_pipeline.corpus import Corpus
lazy from transcendence.play.games import opponents_in
lazy from transcendence.play.server import HOST, listening, make_app


def train(
    corpus: Annotated[Path, Argument(help="A folder that `filter` or `simulate` wrote.")],
    out: Out,
    preset: Annotated[str, Option(help="micro, tiny, small, fast-50m, paper-tiny or paper-50m.")] = "tiny",
    max_elo: MaxElo = None,
    steps: Annotated[int | None, Option(help="Optimiser steps.", show_default="the preset's")] = None,
    minutes: Annotated[
        float | None, Option(help="A budget in time, in place of steps.", show_default="none")
    ] = None,
    batch_tokens: Annotated[
        int | None,
        Option(
            min=1,
            help="A step's, over all processes, in whole rows of about 1024. The paper's is 127875.",
            show_default="the preset's",
        ),
    ] = None,
    objective: Annotated[
        str, Option(help="next-token, backward, teacherless, diffusion, seeded, or distil,teacher=MODEL.")
    ] = "next-token",
    mirrors: Annotated[
        bool,
        Option("--mirrors", help="Learn from each game as from its mirror images too. For move presets."),
    ] = False,
    seed: Seed = 0,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on the text of a corpus's games."""
    with showing_progress() as progress:
        games, recipe = Corpus.open(corpus).capped(max_elo), preset_named(preset)
        asked = {"batch_tokens": batch_tokens, "mirrors": mirrors}
        changes = {key: value for key, value in asked.items() if value}
        recipe = recipe.changed(optimisation=recipe.optimisation.changed(**changes))
        result = training.train(
            games,
            out,
            recipe,
            steps=steps,
            minutes=minutes,
            seed=seed,
            objective=objective,
            device=device,
            progress=progress,
        )
    if os.environ.get("RANK", "0") != "0" and team_size() > 1:  # under torchrun, one process speaks for all
        return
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


def gate(
    small: Annotated[Path, Argument(help="The model that will defer: a training folder or a checkpoint.")],
    large: Annotated[Path, Option(help="The model that it will defer to.")],
    corpus: Annotated[Path, Option(help="Games like those that the models learned from.")],
    out: Out,
    positions: Annotated[int, Option(help="To learn from, at most.")] = 50_000,
    max_elo: MaxElo = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Learn when a small model should hand a move to a large one, for the rule collaborative."""
    with showing_progress() as progress:
        models = Model.load(small, device), Model.load(large, device)
        games = Corpus.open(corpus).capped(max_elo)
        card = learn_gate(*models, games, out, positions=positions, progress=progress).card
    if as_json:
        print_json(card)
        return
    losses = ", ".join(f"{name} {nats:.3f}" for name, nats in card["test_nats_per_move"].items())
    print(f"Test loss among legal moves, in nats a move: {losses}.")
    print(f"The player is {small},rule=collaborative,large={large},gate={out},share=0.5")


def play(
    checkpoint: Annotated[
        Path,
        Argument(
            help="A checkpoint, a training folder or a study.",
            show_default="the package's model of real games",
        ),
    ] = SHIPPED,
    port: Annotated[
        int, Option(min=0, max=65_535, help="On this machine alone.", show_default="any that is free")
    ] = 0,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
    stockfish: StockfishPath = None,
    device: Device = None,
) -> None:
    """Play a model in a browser, and watch temperature change its mind."""
    judge = Judge.find(stockfish) if find_stockfish(stockfish) else None
    server = listening(make_app(opponents_in(checkpoint, device), judge), port)
    address = f"http://{HOST}:{server.port}/"
    print(f"The page is at {address} until Ctrl-C.", flush=True)
    if browser and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.serve_forever()
