"""Joint maximum-likelihood Elo ratings, with 95% intervals. The order of games does not matter."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
lazy from scipy import sparse
lazy from scipy.optimize import brentq
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.special import expit, log_expit, logit

from pgn_pipeline.errors import InputError
from pgn_pipeline.rules.jit import Floats

POINTS_PER_LOGIT = 400 / math.log(10)
Z95 = 1.959964
MOST_PLAYERS = 5000  # the fit inverts a dense matrix of this side
_TAIL = 0.025


class Record(NamedTuple):
    """Results between two players, from the first one's side."""

    player: str
    opponent: str
    wins: int
    draws: int
    losses: int


class Anchor(NamedTuple):
    """A rating taken as given. Its uncertainty passes into what rests on it."""

    rating: float
    error: float = 0  # standard
    misfit: float = 0  # how far results against it are known to depart from the scale


class Departures(NamedTuple):
    """How far each pair's results lie from the fitted scale."""

    logits: Floats
    variances: Floats  # of those, from luck
    luck: Floats  # a game's variance, as a share of what it would be without draws

    @classmethod
    def of(cls, counts: Floats, gaps: Floats) -> Self:
        """From rows of wins, draws and losses, and gaps in logits. Each pair has its own draw rate."""
        games, draws = counts.sum(1), counts[:, 1]
        share = (counts[:, 0] + draws / 2 + 1) / (games + 2)  # an imagined win and loss keep few games humble
        luck = 1 - draws / (4 * (games + 2) * share * (1 - share))
        expected = (games * expit(gaps) + 1) / (games + 2)
        return cls(logit(share) - logit(expected), luck / (games * share * (1 - share)), luck)

    def misfit(self, spare: int) -> float:
        """How far a typical pair departs beyond what luck explains, by Paule and Mandel's method.

        `spare` is the number of pairs less the number of ratings that were fitted to them.
        """

        def excess(spread: float) -> float:
            return float(np.sum(self.logits**2 / (self.variances + spread**2))) - spare

        if spare <= 0 or excess(0) <= 0:
            return 0
        return float(brentq(excess, 0, np.sqrt(np.sum(self.logits**2) / spare)))


@dataclass(frozen=True)
class Rating:
    """What the games do not bound is None: all wins give only `low`, and all losses only `high`."""

    rating: float | None = None
    low: float | None = None
    high: float | None = None
    games_margin: float | None = None  # half the interval that the games give, were the anchors exact

    def above(self, other: float) -> Rating:
        """The lead over an exact rating."""
        rating, low, high = (None if x is None else x - other for x in (self.rating, self.low, self.high))
        return Rating(rating, low, high, self.games_margin)

    def __str__(self) -> str:
        if self.rating is not None:
            return f"{self.rating:z.0f} ({self.low:z.0f} to {self.high:z.0f})"
        if self.low is not None:
            return f"above {self.low:z.0f}"
        return f"below {self.high:z.0f}" if self.high is not None else "not linked to an anchor"


def fit(
    records: Iterable[Record], anchors: Mapping[str, Anchor], *, luck_only: bool = False
) -> dict[str, Rating]:
    """Rate every player named. A draw is half a point, and 400 points are odds of ten to one.

    Intervals widen where pairs depart from one scale, unless they are to be of `luck_only`.
    """
    listed = list(records)
    names = sorted({name for record in listed for name in record[:2]} | set(anchors))
    if len(names) > MOST_PLAYERS:
        raise InputError(f"These games have {len(names):,} players; the limit is {MOST_PLAYERS:,}.")
    pairs = _merge(listed)
    free = _linked(pairs, [name for name in names if name not in anchors])
    ratings = {
        name: Rating(rating, rating - Z95 * error, rating + Z95 * error, 0)
        for name, (rating, error, _) in anchors.items()
    }
    if free:
        inside = {*free, *anchors}
        informative = [p for p in pairs if {*p[:2]} <= inside and not {*p[:2]} <= anchors.keys()]
        ratings |= _fit_linked(informative, free, anchors, luck_only)
    return {name: ratings.get(name) or _bounds(name, pairs, ratings) for name in names}


def lead(wins: int, draws: int, losses: int) -> Rating:
    """How far a player is ahead of the opponent of a direct match."""
    return fit([Record("player", "opponent", wins, draws, losses)], {"opponent": Anchor(0)})["player"]


def _merge(records: list[Record]) -> list[Record]:
    totals: dict[tuple[str, str], Floats] = defaultdict(lambda: np.zeros(3))
    for player, opponent, *counts in records:
        if player < opponent:
            totals[player, opponent] += counts
        elif opponent < player:
            totals[opponent, player] += counts[::-1]
    return [Record(*pair, *map(int, counts)) for pair, counts in sorted(totals.items()) if counts.any()]


def _linked(pairs: list[Record], unanchored: list[str]) -> list[str]:
    """Those with a finite rating: points flow to them from an anchor, and from them to an anchor."""
    node = defaultdict(int, {name: index for index, name in enumerate(unanchored, 1)})  # anchors share 0
    graph = sparse.dok_array((len(unanchored) + 1,) * 2, dtype=bool)
    for player, opponent, wins, draws, losses in pairs:
        if wins or draws:
            graph[node[player], node[opponent]] = True
        if losses or draws:
            graph[node[opponent], node[player]] = True
    _, component = connected_components(graph, connection="strong")
    return [name for name in unanchored if component[node[name]] == component[0]]


def _fit_linked(
    pairs: list[Record], free: list[str], anchors: Mapping[str, Anchor], luck_only: bool
) -> dict[str, Rating]:
    column = {name: index for index, name in enumerate([*free, *anchors])}
    places = (np.arange(len(pairs)).repeat(2), [column[name] for pair in pairs for name in pair[:2]])
    design = sparse.csc_array((np.tile([1.0, -1.0], len(pairs)), places), shape=(len(pairs), len(column)))
    unknown, known = design[:, : len(free)], design[:, len(free) :]
    given, given_errors, given_misfits = np.array(list(anchors.values())).T / POINTS_PER_LOGIT
    counts = np.array([pair[2:] for pair in pairs], float)
    games, points = counts.sum(1), counts[:, 0] + counts[:, 1] / 2

    logits = _maximise(unknown, known @ given, games, points, np.full(len(free), given.mean()))
    gaps = unknown @ logits + known @ given
    information = games * expit(gaps) * expit(-gaps)
    departures = Departures.of(counts, gaps)
    misfit = departures.misfit(0 if luck_only else len(pairs) - len(free))
    variance = information * departures.luck + (information * misfit) ** 2

    inverse = np.linalg.inv(_weighted(unknown, information, unknown))
    own = np.sum(inverse @ _weighted(unknown, variance, unknown) * inverse, axis=1)
    reliance = np.abs(inverse @ _weighted(unknown, information, known))
    # Anchors' errors add in full, because a ladder's rungs all hang from the same chain. Their misfit counts
    # as far as these games do not show it, which a single opponent cannot.
    inherited = (reliance @ given_errors) ** 2 + reliance**2 @ np.maximum(given_misfits**2 - misfit**2, 0)
    margins, own_margins = Z95 * np.sqrt(own + inherited), Z95 * np.sqrt(own)
    rows = np.stack([logits, logits - margins, logits + margins, own_margins], axis=1) * POINTS_PER_LOGIT
    return {name: Rating(*row) for name, row in zip(free, rows.tolist(), strict=True)}


def _weighted(left: sparse.csc_array, weights: Floats, right: sparse.csc_array) -> Floats:
    return np.asarray((left.T @ sparse.diags_array(weights) @ right).toarray())


def _maximise(
    design: sparse.csc_array, offsets: Floats, games: Floats, points: Floats, start: Floats
) -> Floats:
    """Newton's method, halving any step that overshoots."""

    def likelihood(logits: Floats) -> float:
        gaps = design @ logits + offsets
        return float(points @ log_expit(gaps) + (games - points) @ log_expit(-gaps))

    logits = start
    for _ in range(200):
        expected = expit(design @ logits + offsets)
        curvature = _weighted(design, games * expected * (1 - expected) + 1e-12, design)
        step = np.linalg.solve(curvature, design.T @ (points - games * expected))
        step /= max(1.0, np.abs(step).max() / 4)
        while likelihood(logits + step) < likelihood(logits) and np.abs(step).max() > 1e-9:
            step /= 2
        logits = logits + step
        if np.abs(step).max() < 1e-8:
            break
    return logits


def _bounds(name: str, pairs: list[Record], rated: Mapping[str, Rating]) -> Rating:
    """For a player who won every game against the rated, or lost every one."""
    games = [(p.opponent, p.wins, p.losses) for p in pairs if p.player == name and p.opponent in rated]
    games += [(p.player, p.losses, p.wins) for p in pairs if p.opponent == name and p.player in rated]
    if not games:
        return Rating()
    # Each opponent stands at the end of its interval that flatters the player least.
    low, high, wins, losses = np.array([(rated[o].low, rated[o].high, w, n) for o, w, n in games], float).T
    return Rating(low=_sweep_bound(low, wins)) if wins.any() else Rating(high=-_sweep_bound(-high, losses))


def _sweep_bound(opponents: Floats, wins: Floats) -> float:
    """The rating at which winning all these games has a chance of 2.5%."""

    def excess(rating: float) -> float:
        return float(wins @ log_expit((rating - opponents) / POINTS_PER_LOGIT)) - math.log(_TAIL)

    return float(brentq(excess, opponents.min() - 5000, opponents.max() + 5000))
