"""The figures of hidden states: their map, and what probes read from them."""

from typing import Any

import chess
import numpy as np
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pgn_pipeline.folders import Json
from pgn_pipeline.records import Table
from transcendence.figures.boards import draw_board
from transcendence.figures.style import (
    BLUE,
    GREY,
    VERMILION,
    dodged,
    finished,
    looks,
    panels,
    plot_estimates,
    styled,
)

_MOST_NAMED_LAYERS = 8


@styled
def states_figure(summary: Json, table: Table, columns: int) -> Figure:
    """Always wide: on a phone, the report's own map takes its place."""
    titles = list(summary["models"])
    height = 6.2 * len(titles) + 0.3
    figure = Figure(figsize=(9.9, height))
    whole = figure.add_gridspec(len(titles), left=0.02, right=0.98, bottom=0.1 / height, top=1 - 0.6 / height)
    whole.update(hspace=0.1)
    for index, title in enumerate(titles):
        rows = table.filter(pc.field("model") == title)
        grid = whole[index].subgridspec(2, 12, height_ratios=[3, 2], hspace=0.38)
        maps = [figure.add_subplot(grid[0, first : first + 4]) for first in (0, 4, 8)]
        _draw_maps(figure, maps, rows)
        maps[1].set_title(title)
        for place, pin in enumerate(rows.filter(pc.field("pin").is_valid()).sort_by("pin").to_pylist()):
            panel, board = figure.add_subplot(grid[1, 3 * place : 3 * place + 3]), chess.Board(pin["fen"])
            draw_board(panel, board)
            side = "White" if board.turn else "Black"
            panel.set_title(f"{pin['pin']}: {side}'s move {board.fullmove_number}", fontsize=8)
            for each in maps:
                badge = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "linewidth": 0.6}
                each.text(pin["x"], pin["y"], pin["pin"], ha="center", va="center", fontsize=8, bbox=badge)
    method = f"t-SNE of last-layer states; win probability by {summary['judge']}"
    figure.suptitle(method, y=1 - 0.1 / height, fontsize=8, color=GREY)
    return figure


def _draw_maps(figure: Figure, maps: list[Axes], rows: Table) -> None:
    by_chance, by_side, by_length = maps
    x, y, ply, chance = (rows[name].to_numpy() for name in ("x", "y", "ply", "whites_chance"))
    dot: dict[str, Any] = {"s": min(30, 9000 / len(x)), "linewidths": 0, "rasterized": True}
    for panel, dots, label in (
        (
            by_chance,
            by_chance.scatter(x, y, c=100 * chance, cmap="cividis", vmin=0, vmax=100, **dot),
            "White's win probability, %",
        ),
        (by_length, by_length.scatter(x, y, c=ply / 2, **dot), "Length of the game so far, moves"),
    ):
        figure.colorbar(dots, panel.inset_axes((0.15, -0.04, 0.7, 0.03)), location="bottom", label=label)
    for side, (name, colour, marker) in enumerate((("White", BLUE, "o"), ("Black", VERMILION, "^"))):
        turn = ply % 2 == side
        by_side.scatter(x[turn], y[turn], color=colour, marker=marker, label=f"{name} to move", **dot)
    by_side.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, markerscale=2, columnspacing=0.5)
    for panel in maps:
        panel.set_axis_off()


@styled
def probes_figure(summary: Json, table: Table, columns: int) -> Figure:
    figure, axes = panels(2, columns)
    titles, probes = list(summary["models"]), summary["probes"]
    if not probes:
        return finished(Figure(figsize=(6.4, 0.5)), "The corpus has too few held-out games to fit probes.")
    for panel, measure in zip(axes, ("board", "chance_error"), strict=True):
        for index, (title, look) in enumerate(zip(titles, looks(), strict=False)):
            for network, line in (("trained", "-"), ("untrained", ":")):
                rows = [row for row in probes if (row["model"], row["network"]) == (title, network)]
                places = [place + dodged(index, len(titles)) for place in range(len(rows))]
                style = {"label": title} if network == "trained" else {"fillstyle": "none", "alpha": 0.6}
                plot_estimates(
                    panel, places, [row[measure] for row in rows], 100, linestyle=line, **look, **style
                )
        panel.plot(
            [], color=GREY, linestyle=":", marker="o", markersize=4, fillstyle="none", label="Untrained"
        )
        panel.axhline(
            100 * summary["constant_guess"][measure]["mean"],
            color=GREY,
            linestyle="--",
            label="A constant guess",
        )
        names = [row["layer"].replace(" ", "\n") for row in rows]
        step = 1 if len(names) <= _MOST_NAMED_LAYERS else -(-len(names) // 5)
        panel.set_xticks(np.arange(len(names))[::step], names[::step], fontsize=7)
        panel.set_xlabel("Layer")
    axes[0].set(title="The board", ylabel="Squares read rightly, %")
    axes[1].set(title="Who is winning", ylabel="Mean error in the chance, points")
    return finished(
        figure, f"Linear probes, scored on other games; win probability by {summary['judge']}; 95% intervals"
    )
