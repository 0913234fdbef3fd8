"""Glicko-2, as Glickman defines it and as the paper uses it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pgn_pipeline.rules.jit import inner, kernel

_SCALE = 173.7178
_TAU = 0.5


class Glicko(NamedTuple):
    """The defaults are the paper's starting point."""

    rating: float = 1500
    deviation: float = 500
    volatility: float = 0.06


def update(player: Glicko, games: Sequence[tuple[Glicko, float]]) -> Glicko:
    """The player after one rating period of (opponent, score) pairs."""
    information = surprise = 0.0
    for opponent, score in games:
        weight = 1 / math.sqrt(1 + 3 * (opponent.deviation / _SCALE / math.pi) ** 2)
        expected = 1 / (1 + math.exp(-weight * (player.rating - opponent.rating) / _SCALE))
        information += weight**2 * expected * (1 - expected)
        surprise += weight * (score - expected)
    variance = (player.deviation / _SCALE) ** 2
    volatility = _new_volatility(player.volatility, variance, information, surprise)
    variance = 1 / (1 / (variance + volatility**2) + information)
    return Glicko(player.rating + _SCALE * variance * surprise, _SCALE * math.sqrt(variance), volatility)


@kernel
def _new_volatility(volatility: float, variance: float, information: float, surprise: float) -> float:
    """By bisection. It runs once a game, and a call into scipy would take most of the time of `rate`."""
    old, reach, facts = 2 * math.log(volatility), _TAU, (variance, information, surprise)
    while _slope(old - reach, old, *facts) < 0 or _slope(old + reach, old, *facts) > 0:
        reach *= 2
    x = old
    while reach > 1e-10:
        reach /= 2
        x += reach if _slope(x, old, *facts) > 0 else -reach
    return math.exp(x / 2)


@inner
def _slope(x: float, old: float, variance: float, information: float, surprise: float) -> float:
    """Glickman's f, multiplied through by the information so that a certain result divides by nothing."""
    spread = 1 + information * (variance + math.exp(x))
    return math.exp(x) * (surprise**2 - information * spread) / (2 * spread**2) - (x - old) / _TAU**2


def sequential(games: Iterable[tuple[str, str, float]], anchors: Mapping[str, float]) -> dict[str, Glicko]:
    """Update both sides after each (player, opponent, player's score). Anchors stay fixed and exact."""
    ratings = {name: Glicko(rating, 0) for name, rating in anchors.items()}
    for player, opponent, score in games:
        first, second = ratings.setdefault(player, Glicko()), ratings.setdefault(opponent, Glicko())
        if player != opponent and player not in anchors:
            ratings[player] = update(first, [(second, score)])
        if player != opponent and opponent not in anchors:
            ratings[opponent] = update(second, [(first, 1 - score)])
    return ratings
