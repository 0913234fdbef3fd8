"""The arrow of time, creativity and distillation."""

import numpy as np
from matplotlib.figure import Figure

from pgn_pipeline.folders import Json
from transcendence.figures.style import (
    GREY,
    dodged,
    finished,
    label_rows,
    looks,
    panels,
    plot_estimates,
    plot_rows,
    styled,
)

_REFERENCE: Json = {"color": GREY, "linestyle": "--", "linewidth": 0.8}


@styled
def arrow_figure(findings: list[Json], columns: int) -> Figure:
    groups = {
        "Controls": [row for row in findings if not row["varies"]],
        "Chess": [row for row in findings if row["varies"]],
    }
    groups = {title: rows for title, rows in groups.items() if rows}
    figure, axes = panels(len(groups), columns, 3.4)
    for panel, (title, rows) in zip(axes, groups.items(), strict=True):
        for varies, look in zip(dict.fromkeys(row["varies"] for row in rows), looks(), strict=False):
            places = [place for place, row in enumerate(rows) if row["varies"] == varies]
            plot_rows(panel, places, [rows[place]["excess_percent"] for place in places], **look)
        label_rows(panel, [row["title"] for row in rows])
        panel.set(title=title, xlabel="Backward's excess loss, %")
    return finished(
        figure, "Right of the line, forward is easier. Intervals are 95%, over training seeds and test texts"
    )


@styled
def creativity_figure(findings: list[Json], columns: int) -> Figure:
    judged = [found for found in findings if "players_lost" in found]
    figure, axes = panels(len(findings) + len(judged), columns, 2.8)
    for panel, found in zip(axes, findings, strict=False):
        for index, (rows, look) in enumerate(zip(groups := _by_objective(found), looks(), strict=False)):
            places = [row["temperature"] + dodged(index, len(groups)) / 5 for row in rows]
            plot_estimates(
                panel, places, [row["creativity"] for row in rows], label=rows[0]["objective"], **look
            )
        if "source" in found:
            panel.axhline(found["source"]["creativity"], label="The source itself", **_REFERENCE)
        panel.set(title=found["task"].capitalize(), xlabel="Temperature", ylabel="Creativity", ylim=(0, None))
    for panel, found in zip(axes[len(findings) :], judged, strict=True):
        for rows, look in zip(_by_objective(found), looks(), strict=False):
            rows = [row for row in rows if "lost" in row]
            plot_estimates(
                panel,
                [100 * row["lost"]["mean"] for row in rows],
                [row["creativity"] for row in rows],
                **look,
            )
        panel.axvline(100 * found["players_lost"]["mean"], label="The source itself", **_REFERENCE)
        panel.set(
            title="Openings, by Stockfish",
            xlabel="Win probability lost a move, points",
            ylabel="Creativity",
            ylim=(0, None),
        )
    return finished(
        figure,
        "The share of samples that are coherent, unseen and distinct. Intervals are 95%, over training seeds",
    )


@styled
def distillation_figure(findings: list[Json], temperature: float, columns: int) -> Figure:
    figure, [panel] = panels(1, columns, 3.2)
    for index, ((name, value), look) in enumerate(
        zip({"warm": 1, "cold": temperature}.items(), looks(), strict=False)
    ):
        places = np.arange(len(findings)) + 2 * dodged(index, 2)
        plot_rows(
            panel, places.tolist(), [row[name] for row in findings], label=f"At temperature {value:g}", **look
        )
    label_rows(panel, [row["title"] for row in findings])
    panel.set(xlabel="Lead, rating points (95%)")
    return finished(figure, f"Against {findings[0]['opponent']}; legal decoding; temperature per token")


def _by_objective(found: Json) -> list[list[Json]]:
    names = dict.fromkeys(row["objective"] for row in found["rows"])
    return [[row for row in found["rows"] if row["objective"] == name] for name in names]
