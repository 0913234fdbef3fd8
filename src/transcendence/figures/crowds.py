"""The figures of a crowd's diversity, and of the theory of crowds."""

import numpy as np
import pyarrow.compute as pc
from matplotlib.figure import Figure

from pgn_pipeline.folders import Json
from pgn_pipeline.records import Table
from transcendence.figures.style import BLUE, GREY, finished, looks, panels, plot_estimates, styled


@styled
def diversity_figure(summary: Json, table: Table, columns: int) -> Figure:
    figure, (spread, difference) = panels(2, columns)
    findings = summary["findings"]
    for place, (row, look) in enumerate(zip(findings, looks(), strict=False)):
        entropies = table.filter(pc.field("source") == row["source"])["entropy"].to_numpy()
        label = f"{row['source']}: mean {row['entropy']['mean']:.3f}"
        spread.ecdf(entropies, label=label, markevery=0.15, markersize=4, **look)
        plot_estimates(difference, [place], [row["difference_from_first"]], **look)
    spread.set(
        title="Common positions", xlabel="Normalised entropy of the moves", ylabel="Share with at most this"
    )
    difference.axhline(0, color=GREY, linewidth=0.8)
    difference.set_xticks(range(len(findings)), [row["source"] for row in findings], fontsize=8)
    difference.set(
        title=f"Against {findings[0]['source']}",
        ylabel="Mean difference (95%)",
        xlim=(-0.5, len(findings) - 0.5),
    )
    return finished(
        figure, f"{findings[0]['positions']:,} positions, with {summary['samples']} moves drawn in each"
    )


@styled
def theory_figure(summary: Json, table: Table, columns: int) -> Figure:
    figure, (picture, curve, toy) = panels(3, columns)
    crowd, shown = summary["crowd"], summary["picture"]
    bottoms = np.zeros(len(shown["policies"]))
    rewards = np.array(shown["rewards"])
    for chances, reward in zip(np.array(list(shown["policies"].values())).T, rewards, strict=True):
        is_best = reward == rewards.max()
        colour, label = (BLUE, "The best move") if is_best else ("#CFCFCF", "Other moves")
        picture.barh(
            list(shown["policies"]), chances, left=bottoms, color=colour, edgecolor="white", label=label
        )
        bottoms += chances
    picture.invert_yaxis()
    picture.tick_params(axis="y", length=0, labelsize=8)
    picture.set(title="Experts, and their average", xlabel="Chance of each move", xlim=(0, 1))

    curve.plot(crowd["temperatures"], crowd["rewards"], color=BLUE)
    curve.axhline(crowd["best_expert"], color=GREY, linestyle="--", label="The best expert")
    curve.set(title="The average's reward", xlabel="Temperature", ylabel="Expected reward")
    curve.grid(axis="y")

    for row, look in zip(summary["gaussian"], looks(), strict=False):
        plot_estimates(
            toy, row["temperatures"], row["leads"], 100, label=f"Experts' noise {row['noise']:g}", **look
        )
    toy.axhline(0, color=GREY, linestyle="--")
    toy.set(
        title="The Gaussian toy",
        xlabel="Temperature",
        ylabel="Accuracy over the best\nexpert's, points (95%)",
    )
    return finished(figure, f"The first two panels are exact; the toy has {summary['repeats']} repeats")
