"""The report: one HTML file that needs no other."""

import base64
import shutil
from pathlib import Path

import jinja2

from arena import ladder
from arena.engines import HOW_TO_GET_STOCKFISH
from pgn_pipeline.folders import replacing
from transcendence import wording
from transcendence.figures import lead_figure, rating_figure, save, training_figure
from transcendence.summary import Summary

REPORT_FILE = "report.html"


def write_report(summary: Summary, out: Path) -> None:
    """Draw the figures into `out/figures`, and write the page that holds them."""
    folder = out / "figures"
    folder.mkdir(exist_ok=True)
    save(rating_figure(summary), folder / "ratings")
    save(training_figure(summary), folder / "training")
    if summary.crowd:
        save(lead_figure(summary), folder / "leads")
    for name in ("states.png", "states.svg"):
        shutil.copyfile(out / "states" / name, folder / name)

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("transcendence"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    images = {path.stem: base64.b64encode(path.read_bytes()).decode() for path in folder.glob("*.png")}
    page = templates.get_template(REPORT_FILE).render(
        study=summary,
        images=images,
        wording=wording,
        all_habits=all(member.player.startswith("expert:habit") for member in summary.crowd),
        random_rating=ladder.anchors()["random"].rating,
        how_to_get_stockfish=HOW_TO_GET_STOCKFISH,
    )
    with replacing(out / REPORT_FILE) as draft:
        draft.write_text(page, encoding="utf-8")
