"""The report: one HTML file that needs no other."""

import base64
import functools
import io
import shutil
from collections.abc import Callable
from pathlib import Path

import chess.svg
import jinja2
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from arena import ladder
from arena.engines import HOW_TO_GET_STOCKFISH
from pgn_pipeline.folders import Json, replacing
from pgn_pipeline.records import Table
from transcendence import wording
from transcendence.analyses.saving import FIGURES
from transcendence.figures.study import lead_figure, rating_figure, training_figure
from transcendence.figures.style import BLUE, NARROW, VERMILION, WIDE, save, styled
from transcendence.summary import Summary

REPORT_FILE = "report.html"


def write_report(summary: Summary, out: Path) -> None:
    """Gather the figures in `out/figures`, and write the page that holds them."""
    folder, figures = out / "figures", dict[str, Callable[[int], Figure]]()
    folder.mkdir(exist_ok=True)
    own = {"ratings": rating_figure, "training": training_figure} | (
        {"leads": lead_figure} if summary.crowd else {}
    )
    for name, draw in own.items():
        figures[name] = functools.partial(draw, summary)
        save(figures[name](WIDE), folder / name)
    tables = {kind: pq.read_table(out / kind / found["table"]) for kind, found in summary.analyses.items()}
    for kind, found in summary.analyses.items():
        figures |= {
            name: functools.partial(each, found, tables[kind]) for name, each in FIGURES[kind].items()
        }
        for path in [*(out / kind).glob("*.png"), *(out / kind).glob("*.svg")]:
            shutil.copyfile(path, folder / path.name)

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("transcendence"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = templates.get_template(REPORT_FILE).render(
        study=summary,
        wide=lambda name: _embedded((folder / f"{name}.png").read_bytes()),
        narrow=lambda name: _embedded(_for_phones(figures[name](NARROW))),
        map=_map_data(tables["states"]) if "states" in tables else None,
        pieces="".join(chess.svg.PIECES.values()),
        wording=wording,
        all_habits=all(member.player.startswith("expert:habit") for member in summary.crowd),
        random_rating=ladder.anchors()["random"].rating,
        how_to_get_stockfish=HOW_TO_GET_STOCKFISH,
    )
    with replacing(out / REPORT_FILE) as draft:
        draft.write_text(page, encoding="utf-8")


def _embedded(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


@styled
def _for_phones(figure: Figure) -> bytes:
    figure.savefig(png := io.BytesIO(), dpi=190)
    return png.getvalue()


def _map_data(table: Table) -> Json:
    """Every model maps the same positions, in the same order."""
    models = []
    for title in table["model"].unique().to_pylist():
        rows = table.filter(pc.field("model") == title)
        points = np.stack([rows["x"].to_numpy(), -rows["y"].to_numpy()])
        x, y = (
            (1000 * (points - points.min(1)[:, None]) / (np.ptp(points, 1)[:, None] + 1e-9))
            .astype(int)
            .tolist()
        )
        pins = {pin: index for index, pin in enumerate(rows["pin"].to_pylist()) if pin}
        models.append({"title": title, "x": x, "y": y, "pins": pins})
    return {
        "models": models,
        "boards": [fen.split()[0] for fen in rows["fen"].to_pylist()],
        "plies": rows["ply"].to_pylist(),
        "chances": [round(100 * chance) for chance in rows["whites_chance"].to_pylist()],
        "sides": [BLUE, VERMILION],
        **{
            name: [to_hex(c) for c in colormaps[name](np.linspace(0, 1, 24))]
            for name in ("cividis", "viridis")
        },
    }
