"""One study under several seeds, since a single training run may be lucky."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from arena.analysis.estimates import mean_of_runs
from arena.ratings.likelihood import Rating
from pgn_pipeline.errors import SettingError
from transcendence.recipe import Recipe
from transcendence.study import run_study
from transcendence.summary import Summary


def run_seeds(recipe: Recipe, out: Path | str, seeds: int = 3, **options: Any) -> list[Summary]:
    """A study in `out/seed-N` for each seed from the recipe's up. The options are those of `run_study`."""
    if seeds < 1:
        raise SettingError(f"A study needs one seed or more, and not {seeds}.")
    return [
        run_study(recipe.changed(seed=seed), Path(out, f"seed-{seed}"), **options)
        for seed in range(recipe.seed, recipe.seed + seeds)
    ]


def mean_leads(summaries: Sequence[Summary]) -> dict[int, Rating]:
    """At the verdict's temperature, by the first study's caps. A crowd's caps move with the seed."""
    return {
        models[0].cap: mean_lead([model.at(model.temperature).lead for model in models])
        for models in zip(*(summary.models for summary in summaries), strict=False)
    }


def mean_lead(leads: Sequence[Rating]) -> Rating:
    """Never surer than one study, because all of them share the ladder's errors."""
    means, lows, highs = np.array([(lead.rating, lead.low, lead.high) for lead in leads], float).T
    if np.isnan(means).any():
        return Rating(None, *(None if np.isnan(x) else float(x) for x in (lows.min(), highs.max())))
    return Rating(*mean_of_runs(means, float(np.mean(highs - lows)) / 2))
