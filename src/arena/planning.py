"""Whom a player should meet next, so as to be rated to a given precision in few games."""

import math
from collections.abc import Mapping, Sequence

from scipy.special import expit

from arena.ratings.likelihood import POINTS_PER_LOGIT, Z95, Anchor, Record, fit

SUBJECT = "the player"  # under its own name, a rung that is being rated would be its own anchor
FINEST_PRECISION = 2
_SEARCH_ROUNDS, _SEARCH_GAMES = 4, 8
_PANEL, _REACH = 4, 150  # a game against someone this far off still says five sixths as much
_FEWEST_GAMES = 100  # in fewer, a run of draws can pass for certainty
_SWEEP_GAMES = 200


def best_guess(records: Sequence[Record], rungs: Mapping[str, Anchor]) -> float:
    """An imagined draw against the last opponent keeps it finite after a clean sweep."""
    imagined = Record(SUBJECT, records[-1].opponent, 0, 1, 0)
    return fit([*records, imagined], rungs)[SUBJECT].rating or 0


def next_round(records: Sequence[Record], rungs: Mapping[str, Anchor], precision: float) -> dict[str, int]:
    """Games to play against some rungs, or none once luck alone moves the rating by under ±precision."""
    ratings = [rung.rating for rung in rungs.values()]
    guess = best_guess(records, rungs) if records else (min(ratings) + max(ratings)) / 2
    nearest = sorted(rungs, key=lambda name: abs(rungs[name].rating - guess))
    if len(records) < _SEARCH_ROUNDS:
        return {nearest[0]: _SEARCH_GAMES}

    games = sum(sum(record[2:]) for record in records)
    margin = luck_margin(records, rungs, guess)
    is_off_the_ladder = not min(ratings) - 2 * _REACH < guess < max(ratings) + 2 * _REACH
    if (margin <= precision and games >= _FEWEST_GAMES) or (is_off_the_ladder and games >= _SWEEP_GAMES):
        return {}
    panel = [name for name in nearest[:_PANEL] if abs(rungs[name].rating - guess) <= _REACH] or nearest[:2]
    # At most double the games at once, so that the guess improves before most of them are played.
    wanted = min(games, 0.8 * games * ((margin / precision) ** 2 - 1))
    return dict.fromkeys(panel, 2 * max(2, math.ceil(wanted / len(panel) / 2)))


def luck_margin(records: Sequence[Record], rungs: Mapping[str, Anchor], rating: float) -> float:
    """More games shrink this part of an interval, but not the part that comes from opponents who disagree."""
    information = variance = 0.0
    for _, opponent, wins, draws, losses in records:
        expected = expit((rating - rungs[opponent].rating) / POINTS_PER_LOGIT)
        information += (wins + draws + losses) * expected * (1 - expected)
        variance -= draws / 4
    return Z95 * POINTS_PER_LOGIT * math.sqrt(max(1, variance + information)) / information
