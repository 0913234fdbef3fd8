"""Simulates `--precision` beside the paper's three fixed opponents: the games that each needs, and coverage.

python benchmarks/rating_economy.py --out benchmarks/rating_economy.json
"""

import argparse
from pathlib import Path

import numpy as np

from arena import ladder
from arena.planning import SUBJECT, games_wanted, next_round
from arena.ratings.likelihood import Anchor, Record, fit
from pgn_pipeline.folders import write_json

PRECISION = 35
DRAWS = 0.1  # between equals, about as at the top of the ladder
SHIPPED = ladder.anchors()
EXACT = {name: Anchor(rung.rating) for name, rung in SHIPPED.items()}


def match(gap: float, opponent: str, games: int, dice: np.random.Generator) -> Record:
    score = 1 / (1 + 10 ** (-gap / 400))
    draws = 4 * DRAWS * score * (1 - score)
    return Record(
        SUBJECT, opponent, *dice.multinomial(games, [score - draws / 2, draws, 1 - score - draws / 2])
    )


def to_precision(gaps: dict[str, float], dice: np.random.Generator) -> list[Record]:
    records, rungs = [], {name: EXACT[name] for name in ladder.RUNGS}
    while plan := next_round(records, rungs, PRECISION):
        records += [match(gaps[opponent], opponent, games, dice) for opponent, games in plan.items()]
    return records


def chosen_opponents(truth: float, dice: np.random.Generator) -> tuple[list[Record], dict]:
    return to_precision({name: truth - rung.rating for name, rung in EXACT.items()}, dice), EXACT


def fixed_opponents(truth: float, dice: np.random.Generator) -> tuple[list[Record], dict]:
    """Stopped by the same rule."""
    records = []
    while not records or games_wanted(records, EXACT, PRECISION) > 1:
        records += [match(truth - EXACT[name].rating, name, 20, dice) for name in ladder.PUBLISHED]
    return records, EXACT


def imperfect_ladder(truth: float, dice: np.random.Generator) -> tuple[list[Record], dict]:
    """All rungs are off together by their standard errors, and each pair departs by the misfit."""
    shift = dice.normal()
    gaps = {n: truth - r.rating - shift * r.error + dice.normal(0, r.misfit) for n, r in SHIPPED.items()}
    return to_precision(gaps, dice), SHIPPED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000, help="at true ratings from 1200 to 1700")
    parser.add_argument("--out", type=Path, help="a JSON file")
    options, dice, results = parser.parse_args(), np.random.default_rng(0), {}
    for way in (chosen_opponents, fixed_opponents, imperfect_ladder):
        trials = []
        for truth in np.linspace(1200, 1700, options.trials):
            records, anchors = way(truth, dice)
            rating = fit(records, anchors)[SUBJECT]
            games = sum(sum(record[2:]) for record in records)
            trials.append((games, rating.games_margin, rating.low < truth < rating.high))
        means, margins = np.mean(trials, 0), 1.96 * np.std(trials, 0) / len(trials) ** 0.5
        results[way.__name__] = {
            name: {"mean": mean, "margin": margin}
            for name, mean, margin in zip(("games", "half_interval", "coverage"), means, margins, strict=True)
        }
        print(
            way.__name__,
            *(f"{k} {v['mean']:.4g} ± {v['margin']:.2g}" for k, v in results[way.__name__].items()),
        )
    if options.out:
        write_json(options.out, results)


if __name__ == "__main__":
    main()
