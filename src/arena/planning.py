"""Whom a player should meet next, so as to be rated to a given precision in few games."""

import math
from collections.abc import Mapping, Sequence

from arena.ratings.likelihood import Anchor, Record, fit

SUBJECT = "the player"  # under its own name, a rung that is being rated would be its own anchor
FINEST_PRECISION = 2
_SEARCH_ROUNDS, _SEARCH_GAMES = 4, 8
_PANEL, _REACH = 4, 150  # a game against someone this far off still says five sixths as much
_FEWEST_GAMES = 100  # in fewer, a run of draws can pass for certainty
_SWEEP_GAMES = 200  # at least, before giving up on a player beyond the ladder


def best_guess(records: Sequence[Record], rungs: Mapping[str, Anchor]) -> float:
    """An imagined draw in each match keeps it finite after a clean sweep."""
    return fit([record._replace(draws=record.draws + 1) for record in records], rungs)[SUBJECT].rating or 0


def next_round(records: Sequence[Record], rungs: Mapping[str, Anchor], precision: float) -> dict[str, int]:
    """Games to play against some rungs, or none once they give ±precision or show that they cannot."""
    ratings = [rung.rating for rung in rungs.values()]
    guess = best_guess(records, rungs) if records else (min(ratings) + max(ratings)) / 2
    nearest = sorted(rungs, key=lambda name: abs(rungs[name].rating - guess))
    if len(records) < _SEARCH_ROUNDS:
        return {nearest[0]: _SEARCH_GAMES}

    games, shortfall = sum(sum(record[2:]) for record in records), games_wanted(records, rungs, precision)
    is_off_the_ladder = not min(ratings) - 2 * _REACH < guess < max(ratings) + 2 * _REACH
    if (shortfall <= 1 and games >= _FEWEST_GAMES) or (is_off_the_ladder and games >= _SWEEP_GAMES):
        return {}
    panel = [name for name in nearest[:_PANEL] if abs(rungs[name].rating - guess) <= _REACH] or nearest[:2]
    # At most double the games at once, so that the guess improves before most of them are played.
    wanted = min(games, 0.5 * games * (shortfall - 1))
    return dict.fromkeys(panel, 2 * max(2, math.ceil(wanted / len(panel) / 2)))


def games_wanted(records: Sequence[Record], rungs: Mapping[str, Anchor], precision: float) -> float:
    """For this precision, as a multiple of those played.

    More games do little about opponents who disagree, so no more than twice what luck needs are spent on it.
    """
    whole, luck = (
        fit(records, rungs, luck_only=only)[SUBJECT].games_margin or math.inf for only in (False, True)
    )
    return min(whole**2, 2 * luck**2) / precision**2
