"""The figures of favor, and of the model against the players."""

import numpy as np
import pyarrow.compute as pc
from matplotlib.figure import Figure

from arena.analysis.favor import TOP, open_favors
from arena.analysis.humans import STAGES
from pgn_pipeline.folders import Json
from pgn_pipeline.records import Table
from transcendence.figures.style import GREY, dodged, finished, looks, panels, plot_estimates, styled


@styled
def favor_figure(summary: Json, table: Table, columns: int) -> Figure:
    figure, (gain, spread, agreement) = panels(3, columns)
    temperatures, models = summary["temperatures"], summary["models"]
    coldest = table.filter(pc.field("temperature") == temperatures[0])
    hollow: Json = {"linestyle": ":", "fillstyle": "none", "markersize": 4}
    reach = max(1.0, 100 * np.abs(coldest["favor"].to_numpy()).max())
    for index, (title, look) in enumerate(zip(models, looks(), strict=False)):
        rows = [row for row in summary["findings"] if row["model"] == title]
        places = [place + dodged(index, len(models)) for place in range(len(rows))]
        plot_estimates(gain, places, [row["favor"] for row in rows], 100, label=title, **look)
        favors = 100 * open_favors(coldest.filter(pc.field("model") == title))
        shares = np.full(len(favors), 100 / max(1, len(favors)))
        spread.hist(
            favors, 21, range=(-reach, reach), weights=shares, histtype="step", color=look["color"], log=True
        )
        tops = [place + 2 * dodged(index, len(models)) for place in range(len(TOP))]
        plot_estimates(agreement, tops, [rows[0][f"among_engines_top_{k}"] for k in TOP], 100, **look)
        at_1 = [100 * rows[0][f"at_1_among_engines_top_{k}"]["mean"] for k in TOP]
        agreement.plot(tops, at_1, **hollow, **look)
    agreement.plot([], color=GREY, marker="o", label="Temperature 1, same positions", **hollow)
    agreement.set_xticks(range(len(TOP)), [f"Its top {k}" for k in TOP])
    agreement.set(xlabel=f"At temperature {temperatures[0]:g}", xlim=(-0.4, len(TOP) - 0.6))
    gain.set_xticks(range(len(temperatures)), [f"{t:g}" for t in temperatures])
    gain.set(xlabel="Temperature", xlim=(-0.4, len(temperatures) - 0.6))
    gain.axhline(0, color=GREY, linewidth=0.8)
    gain.set(title="Gain over temperature 1", ylabel="Win probability, points")
    spread.set(title=f"Favor at temperature {temperatures[0]:g}", xlabel="Win probability, points")
    spread.set_ylabel("Undecided positions, % (log scale)")
    spread.yaxis.set_major_formatter("{x:g}")
    agreement.set(title="Agreement with Stockfish", ylabel="Moves, %", ylim=(0, None))
    return finished(
        figure, f"Legal moves; temperature per move; rewards by {summary['judge']}; 95% intervals"
    )


@styled
def humans_figure(summary: Json, table: Table, columns: int) -> Figure:
    """Of one model, each temperature has a line. Of several, each model has one, at the lowest."""
    figure, (overall, by_rating, by_ply) = panels(3, columns)
    temperatures, models, findings = summary["temperatures"], summary["models"], summary["findings"]
    is_alone = len(models) == 1
    for index, (title, look) in enumerate(zip(models, looks(), strict=False)):
        leads = [row["lead"] for row in findings if row["model"] == title]
        places = [place + dodged(index, len(models)) for place in range(len(leads))]
        plot_estimates(overall, places, leads, 100, **{"color": GREY} if is_alone else look)
    overall.set_xticks(range(len(temperatures)), [f"{t:g}" for t in temperatures])
    overall.set(xlabel="Temperature", xlim=(-0.4, len(temperatures) - 0.6), title="All positions")

    lines = [row for row in findings if is_alone or row["temperature"] == temperatures[0]]
    for panel, key in ((by_rating, "by_rating"), (by_ply, "by_ply")):
        lasts = dict(sorted((group["first"], group["last"]) for row in lines for group in row[key]))
        for index, (row, look) in enumerate(zip(lines, looks(), strict=False)):
            places = [list(lasts).index(group["first"]) + dodged(index, len(lines)) for group in row[key]]
            label = f"Temperature {row['temperature']:g}" if is_alone else row["model"]
            plot_estimates(panel, places, [group["lead"] for group in row[key]], 100, label=label, **look)
        names = [_moves(a, b) if panel is by_ply else f"{a}+" for a, b in lasts.items()]
        panel.set_xticks(range(len(names)), [name.replace("-", "−") for name in names], fontsize=7)
    by_rating.tick_params(axis="x", labelrotation=45)
    cold = "" if is_alone else f", at temperature {temperatures[0]:g}"
    by_rating.set(xlabel="The player's rating", title=f"By rating{cold}")
    by_ply.set(xlabel="Move", title=f"By move{cold}")
    for panel in (overall, by_rating, by_ply):
        panel.axhline(0, color=GREY, linewidth=0.8)
    for panel in (overall, by_rating, by_ply)[::columns]:
        panel.set_ylabel("Model less player,\npoints of win probability")
    return finished(
        figure, f"Held-out games; temperature per move; rewards by {summary['judge']}; 95% intervals"
    )


def _moves(first_ply: int, last_ply: int) -> str:
    return f"{first_ply // 2 + 1}" + ("+" if first_ply == STAGES[-1] else f"–{last_ply // 2 + 1}")
