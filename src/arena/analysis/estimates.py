"""Means with 95% intervals."""

import math
from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from scipy.special import stdtrit

from pgn_pipeline.rules.jit import Floats, Ints


class Estimate(TypedDict):
    mean: float
    low: float | None  # None where a single game gives no interval
    high: float | None


def mean_of(values: Floats, games: Ints | None = None) -> Estimate:
    """Values from the same game are not independent, so each game counts as one draw."""
    mean = float(np.mean(values))
    groups = np.arange(len(values)) if games is None else np.unique(games, return_inverse=True)[1]
    totals = np.bincount(groups, values - mean)
    if len(totals) < 2:
        return Estimate(mean=mean, low=None, high=None)
    error = np.sqrt(np.sum(totals**2) * len(totals) / (len(totals) - 1)) / len(values)
    margin = float(stdtrit(len(totals) - 1, 0.975) * error)
    return Estimate(mean=mean, low=mean - margin, high=mean + margin)


def mean_of_runs(means: Floats, least_margin: float) -> tuple[float, float, float]:
    """The mean, low and high. Runs that happen to agree leave at least the uncertainty that they share."""
    found = mean_of(means)
    margin = max(least_margin, 0 if found["high"] is None else found["high"] - found["mean"])
    return found["mean"], found["mean"] - margin, found["mean"] + margin


def crossed_mean(values: Floats) -> Estimate:
    """Of [training seeds, parts of one test set]. Both are samples, so both widen the interval."""
    mean = float(values.mean())
    highs = [mean_of(values.mean(axis))["high"] for axis in (0, 1)]
    margin = math.hypot(*(high - mean for high in highs if high is not None))
    return Estimate(mean=mean, low=mean - margin, high=mean + margin)


def difference(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, float | None]:
    """Of two independent estimates."""
    if None in (first["mean"], first["high"], second["mean"], second["high"]):
        return dict.fromkeys(("mean", "low", "high"))
    mean = first["mean"] - second["mean"]
    margin = math.hypot(first["high"] - first["mean"], second["high"] - second["mean"])
    return {"mean": mean, "low": mean - margin, "high": mean + margin}
