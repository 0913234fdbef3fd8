"""What a study will cost, before it starts."""

import time
from dataclasses import dataclass

import numpy as np
import torch

from arena.players.base import Player, RandomMover
from arena.players.engine import Engine
from arena.referee import Pairings, play_games
from chessformer.batches import batches_of
from chessformer.decoder import Decoder
from chessformer.devices import choose_device, mixed_precision
from chessformer.objectives import next_token
from chessformer.presets import Preset
from pgn_pipeline.records import moves_of
from pgn_pipeline.rules.sequences import replay
from pgn_pipeline.workers import cores
from transcendence.recipe import LADDER, Recipe
from transcendence.wording import duration

_MOVES_PER_SIDE = 40
_USUAL_PANEL = 10  # rungs


@dataclass(frozen=True)
class Cost:
    models: int
    parameters: int
    steps: int
    tokens: int
    device: str
    training_seconds: float  # from a timed pass on this machine
    games: int
    engine_seconds: float  # of timed engines' thinking, spread over the cores

    def __str__(self) -> str:
        thinking = (
            f", with about {duration(self.engine_seconds)} of engine time" if self.engine_seconds else ""
        )
        return (
            f"Expected cost: {self.models} models of {self.parameters:,} parameters, each for up to "
            f"{self.steps:,} steps and {self.tokens:,} tokens. That is roughly "
            f"{duration(self.training_seconds)} of training on this machine's {self.device}. "
            f"Then about {self.games:,} games{thinking}."
        )


def estimate_cost(recipe: Recipe, opponents: list[Player], device: str | None = None) -> Cost:
    """`opponents` are those that the recipe names."""
    preset, plan, chosen = recipe.training.resolved(), recipe.arena, choose_device(device)
    models = len(
        {*(recipe.data.caps if recipe.data else []), *(recipe.crowd.cap_ranks if recipe.crowd else [])}
    )
    tokens = preset.optimisation.steps * preset.optimisation.batch_tokens
    decoder = Decoder(preset.architecture).to(chosen)
    players = models * len(plan.all_temperatures)
    games_each = plan.games * (len(opponents) + _USUAL_PANEL * (LADDER in plan.opponents))
    thinking = sum(o.limit.time or 0 for o in opponents if isinstance(o, Engine) and o.timed)
    return Cost(
        models=models,
        parameters=decoder.parameter_count,
        steps=preset.optimisation.steps,
        tokens=tokens,
        device=chosen.type.upper(),
        training_seconds=models * tokens * _seconds_per_token(decoder, preset, chosen),
        games=players * (games_each + (plan.match_games if recipe.crowd else 0)),
        engine_seconds=players * plan.games * _MOVES_PER_SIDE * thinking / cores(),
    )


def _seconds_per_token(decoder: Decoder, preset: Preset, device: torch.device) -> float:
    seats = np.zeros(256, np.int64)
    games = replay(
        moves_of(play_games([RandomMover()], Pairings(seats, seats, np.arange(len(seats))), "probe"))
    )
    size = min(preset.optimisation.batch_tokens, preset.optimisation.pass_tokens)
    batch = next(batches_of(games, preset.architecture, size, np.random.default_rng(0)))
    rows = torch.from_numpy(batch).to(device, torch.int64)
    times: list[float] = []
    while len(times) < 10 and sum(times[1:]) < 1:  # the first pass also compiles
        began = time.perf_counter()
        with mixed_precision(device):
            loss = next_token(decoder, rows)
        loss.backward()
        loss.item()
        times.append(time.perf_counter() - began)
    return min(times) / rows[:, 1:].numel()
