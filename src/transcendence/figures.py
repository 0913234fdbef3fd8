"""Figures, as pure functions of saved tables. The colours are safe for colour-blind readers."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from arena.ratings.likelihood import Rating
from pgn_pipeline.folders import replacing
from pgn_pipeline.records import Table
from transcendence.summary import ModelSummary, Summary
from transcendence.wording import cap_title, method

BLUE, VERMILION, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#555555"
_PANELS_PER_ROW = 3
styled = matplotlib.rc_context(
    {
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": "#E8E8E8",
        "legend.frameon": False,
        "text.parse_math": False,  # titles can hold users' names for their models
        "svg.hashsalt": "fixed",
    }
)


@styled
def save(figure: Figure, stem: Path) -> None:
    """As PNG for screens and SVG for print."""
    for suffix, metadata in ((".png", None), (".svg", {"Date": None})):
        with replacing(stem.with_suffix(suffix)) as draft:
            figure.savefig(draft, dpi=200, metadata=metadata)


def _panels(count: int, height: float, *, share_y: bool) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, _PANELS_PER_ROW), -(-count // _PANELS_PER_ROW)
    figure = Figure(figsize=(max(6.4, 3.3 * columns), height * rows + 0.5), layout="constrained")
    axes = list(figure.subplots(rows, columns, sharey=share_y, squeeze=False).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def _against_temperature(axes: Axes, model: ModelSummary, values: Sequence[Rating], label: str) -> None:
    """Points with their intervals; an arrowhead where the games give only a bound."""
    places = np.arange(len(values))
    rating, low, high, margin = np.array([(v.rating, v.low, v.high, v.games_margin) for v in values], float).T
    axes.errorbar(places, rating, margin, color=BLUE, marker="o", markersize=4, capsize=2.5, label=label)
    if np.any(high - rating > margin + 1):
        axes.fill_between(
            places, low, high, color=BLUE, alpha=0.12, linewidth=0, label="With the ladder's uncertainty"
        )
    for bound, marker, name in (
        (high, "v", "Lost every game: below this"),
        (low, "^", "Won every game: above this"),
    ):
        if (only := np.isnan(rating) & ~np.isnan(bound)).any():
            axes.scatter(places[only], bound[only], marker=marker, color=BLUE, label=name)
    temperatures = [row.temperature for row in model.ratings]
    fixed = temperatures.index(model.temperature)
    axes.axvspan(
        fixed - 0.3, fixed + 0.3, color="#F0E442", alpha=0.3, linewidth=0, zorder=0, label="Fixed in advance"
    )
    axes.set_xticks(places, [f"{temperature:g}" for temperature in temperatures], fontsize=8)
    axes.set(xlabel="Temperature", xlim=(-0.5, len(values) - 0.5), title=cap_title(model.cap))
    axes.grid(axis="y")


def _finish(figure: Figure, axes: list[Axes], y_label: str, subtitle: str) -> Figure:
    for first in axes[::_PANELS_PER_ROW]:
        first.set_ylabel(y_label)
    entries = {
        label: handle
        for panel in axes
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=4 if len(axes) > 2 else 2, fontsize=8
    )
    figure.suptitle(subtitle, fontsize=8, color=GREY)
    return figure


@styled
def rating_figure(summary: Summary) -> Figure:
    figure, axes = _panels(len(summary.models), 3.1, share_y=True)
    for panel, model in zip(axes, summary.models, strict=True):
        _against_temperature(
            panel, model, [row.interval for row in model.ratings], "Model (maximum likelihood, 95%)"
        )
        panel.axhline(
            model.best_in_data.rating, color=VERMILION, linestyle="--", label="Best player in the data"
        )
        if summary.recipe.report.plot_glicko2:
            glickos = np.array([row.glicko2 for row in model.ratings], float)
            panel.plot(
                glickos,
                color=GREEN,
                marker="s",
                markersize=4,
                fillstyle="none",
                linestyle=":",
                label="Glicko-2",
            )
    return _finish(figure, axes, "Rating", method(summary))


@styled
def lead_figure(summary: Summary) -> Figure:
    figure, axes = _panels(len(summary.models), 3.1, share_y=True)
    label = f"Model ({summary.recipe.arena.match_games:,} games a point, 95%)"
    for panel, model in zip(axes, summary.models, strict=True):
        _against_temperature(panel, model, [row.lead for row in model.ratings], label)
        panel.axhline(0, color=VERMILION, linestyle="--", label="Best player in the data")
        panel.yaxis.set_major_formatter(
            FuncFormatter(lambda value, _: f"{value:+.0f}".replace("-", "−") if value else "0")
        )
    return _finish(figure, axes, "Lead in a direct match, rating points", method(summary))


@styled
def training_figure(summary: Summary) -> Figure:
    figure, axes = _panels(len(summary.models), 2.6, share_y=True)
    for panel, model in zip(axes, summary.models, strict=True):
        steps, training, validation = np.array(
            [(line["step"], line["train_nats_per_ply"], line["val_nats_per_ply"]) for line in model.curve],
            float,
        ).T
        # A training loss is the mean since the point before, so it belongs midway.
        middles = (steps + np.concatenate([[0], steps[:-1]])) / 2
        panel.plot(middles, training, color=GREY, linestyle=":", marker=".", markersize=3, label="Training")
        panel.plot(steps, validation, color=BLUE, marker="o", markersize=3, label="Validation")
        kept = steps == model.training.best_step
        panel.scatter(
            steps[kept], validation[kept], s=70, color="none", edgecolor=VERMILION, label="The weights kept"
        )
        panel.set(xlabel="Step", xlim=(0, None), title=cap_title(model.cap))
        panel.grid(axis="y")
    return _finish(figure, axes, "Loss, nats a ply", f"The {summary.models[0].preset} preset")


@styled
def states_figure(table: Table, judge: str) -> Figure:
    titles = table["model"].unique().to_pylist()
    figure, axes = _panels(len(titles), 3.0 if len(titles) > 1 else 4.8, share_y=False)
    for panel, title in zip(axes, titles, strict=True):
        rows = table.filter(pc.equal(table["model"], title))
        x, y, ply, chance = (rows[name].to_numpy() for name in ("x", "y", "ply", "whites_chance"))
        for side, (marker, name) in enumerate((("o", "White to move"), ("^", "Black to move"))):
            turn = ply % 2 == side
            dots = panel.scatter(
                x[turn], y[turn], c=chance[turn], marker=marker, s=9, cmap="cividis", vmin=0, vmax=1,
                linewidths=0, rasterized=True,
            )  # fmt: skip
            if panel is axes[0]:
                panel.scatter([], [], marker=marker, s=16, color=GREY, label=name)
        panel.set_title(title)
        panel.set_axis_off()
    figure.colorbar(dots, ax=axes, shrink=0.8, format=PercentFormatter(1), label="White's win probability")
    figure.legend(loc="outside lower center", ncols=2, fontsize=8)
    figure.suptitle(
        f"t-SNE of last-layer states; win probability by {judge}",
        fontsize=8,
        color=GREY,
    )
    return figure
