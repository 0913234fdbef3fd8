"""A study's ratings, leads and training curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from arena.ratings.likelihood import Rating
from transcendence import paper
from transcendence.figures.style import BLUE, GREEN, GREY, VERMILION, finished, panels, styled
from transcendence.summary import ModelSummary, Summary
from transcendence.wording import cap_title, method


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


def _finish(figure: Figure, first_in_rows: list[Axes], y_label: str, subtitle: str) -> Figure:
    for panel in first_in_rows:
        panel.set_ylabel(y_label)
    return finished(figure, subtitle)


@styled
def rating_figure(summary: Summary, columns: int) -> Figure:
    figure, axes = panels(len(summary.models), columns, 3.1, share_y=True)
    for panel, model in zip(axes, summary.models, strict=True):
        _against_temperature(
            panel, model, [row.interval for row in model.ratings], "Model (maximum likelihood, 95%)"
        )
        panel.axhline(
            model.best_in_data.rating, color=VERMILION, linestyle="--", label="Best player in the data"
        )
        if summary.recipe.report.plot_paper and model.cap in paper.RATINGS:
            theirs = dict(zip(paper.TEMPERATURES, paper.RATINGS[model.cap], strict=True))
            beside = [theirs.get(row.temperature, np.nan) for row in model.ratings]
            panel.plot(beside, color=GREY, marker="D", markersize=3, linewidth=0.8, label="The paper's")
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
    return _finish(figure, axes[::columns], "Rating", method(summary))


@styled
def lead_figure(summary: Summary, columns: int) -> Figure:
    figure, axes = panels(len(summary.models), columns, 3.1, share_y=True)
    label = f"Model ({summary.recipe.arena.match_games:,} games a point, 95%)"
    for panel, model in zip(axes, summary.models, strict=True):
        _against_temperature(panel, model, [row.lead for row in model.ratings], label)
        panel.axhline(0, color=VERMILION, linestyle="--", label="Best player in the data")
        panel.yaxis.set_major_formatter(
            FuncFormatter(lambda value, _: f"{value:+.0f}".replace("-", "−") if value else "0")
        )
    return _finish(figure, axes[::columns], "Lead in a direct match, rating points", method(summary))


@styled
def training_figure(summary: Summary, columns: int) -> Figure:
    figure, axes = panels(len(summary.models), columns, 2.6, share_y=True)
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
    return _finish(figure, axes[::columns], "Loss, nats a ply", f"The {summary.models[0].preset} preset")
