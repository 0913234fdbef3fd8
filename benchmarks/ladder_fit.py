"""How well one scale fits the ladder's matches, and whether richer models of draws would predict them better.

python benchmarks/ladder_fit.py --out benchmarks

Each match is predicted from all the others. The other models give each player a second number for its draws.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.optimize import minimize
from scipy.special import expit, softmax

from arena import ladder
from arena.analysis.estimates import mean_of
from pgn_pipeline.folders import write_json
from transcendence.figures.style import BLUE, GREY, VERMILION, save, styled
from transcendence.wording import estimate

MATCHES = ladder.calibration()["matches"]
NAMES = list(ladder.anchors())
FIRST, SECOND = (np.array([NAMES.index(m[side]) for m in MATCHES]) for side in ("player", "opponent"))
COUNTS = np.array([[m["wins"], m["draws"], m["losses"]] for m in MATCHES])
SCORES = COUNTS @ [1, 0.5, 0] / COUNTS.sum(1)
RATINGS = np.array([anchor.rating for anchor in ladder.anchors().values()])
IS_WEAK = RATINGS[SECOND] < 700

# The chances of a win and of a loss, from the gap in logits and each player's second number.
MODELS = {
    "ours": lambda gap, own, other: (expit(gap), expit(-gap)),
    "davidson": lambda gap, own, other: softmax([gap / 2, -gap / 2, own + other], 0)[:2],
    "rao_kupper": lambda gap, own, other: (expit(gap - np.exp(own)), expit(-gap - np.exp(other))),
    "unconverted_wins": lambda gap, own, other: (expit(own) * expit(gap), expit(other) * expit(-gap)),
}


def held_out_scores(name: str) -> np.ndarray:
    def chances(numbers):
        ratings, second = numbers.reshape(2, -1)
        return MODELS[name](ratings[FIRST] - ratings[SECOND], second[FIRST], second[SECOND])

    def loss(numbers, counts):
        (win, lose), (wins, draws, losses) = np.maximum(chances(numbers), 1e-12), counts.T
        if name == "ours":  # whatever a pair's draw rate, a draw is half a point
            return -((wins + draws / 2) @ np.log(win) + (losses + draws / 2) @ np.log(lose))
        return -(
            wins @ np.log(win) + losses @ np.log(lose) + draws @ np.log(np.maximum(1 - win - lose, 1e-12))
        )

    start = np.concatenate([RATINGS / 174, np.full(len(NAMES), -0.5)])
    scores = []
    for match in range(len(MATCHES)):
        others = COUNTS * (np.arange(len(MATCHES)) != match)[:, None]
        win, lose = chances(minimize(loss, start, (others,), tol=0.01).x)
        scores.append((1 + win[match] - lose[match]) / 2)
    return np.array(scores)


@styled
def fit_figure(predicted: np.ndarray) -> Figure:
    figure = Figure(figsize=(5.2, 4.2), layout="constrained")
    axes, games = figure.subplots(), COUNTS.sum(1)
    margins = 1.96 * np.sqrt((COUNTS @ [1, 0.25, 0] / games - SCORES**2) / games)
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    for rows, colour, marker, label in (
        (IS_WEAK, VERMILION, "s", "Both rated under 700"),
        (~IS_WEAK, BLUE, "o", "The others"),
    ):
        style = {"color": colour, "markersize": 3, "elinewidth": 0.6, "label": label}
        axes.errorbar(predicted[rows], SCORES[rows], margins[rows], fmt=marker, **style)
    axes.set(xlabel="Score predicted from the other matches", ylabel="Score in the match (95%)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend(loc="upper left")
    axes.grid()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, help="a folder for ladder_fit.json and the figure")
    options, predicted, results = parser.parse_args(), {name: held_out_scores(name) for name in MODELS}, {}
    for name, scores in predicted.items():
        errors, ours = (100 * np.abs(each - SCORES) for each in (scores, predicted["ours"]))
        results[name] = {
            part: {"error": mean_of(errors[rows]), "over_ours": mean_of((errors - ours)[rows])}
            for part, rows in (("weak", IS_WEAK), ("others", ~IS_WEAK))
        }
        print(
            name,
            {
                part: [estimate(each, ".2f", 1) for each in row.values()]
                for part, row in results[name].items()
            },
        )
    if options.out:
        write_json(options.out / "ladder_fit.json", {"mean_error_in_percent_of_score": results})
        save(fit_figure(predicted["ours"]), options.out / "ladder_fit")


if __name__ == "__main__":
    main()
