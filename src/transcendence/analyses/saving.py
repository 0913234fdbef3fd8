"""An analysis's folder."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from matplotlib.figure import Figure

from chessformer.temperature import require_temperature
from pgn_pipeline.errors import SettingError
from pgn_pipeline.folders import Json, claim, read_json, replacing, write_json
from pgn_pipeline.records import Table
from transcendence.figures import boards, crowds, rewards, states
from transcendence.figures.style import WIDE, save
from transcendence.summary_file import FORMAT_VERSION, SUMMARY_FILE
lazy from chessformer.model import Model

type Models = Model | Mapping[str, Model]  # several are keyed by their titles
FIGURES: dict[str, dict[str, Callable[[Json, Table, int], Figure]]] = {
    "favor": {"favor": rewards.favor_figure},
    "board": {"board": boards.board_figure},
    "humans": {"humans": rewards.humans_figure},
    "diversity": {"diversity": crowds.diversity_figure},
    "states": {"states": states.states_figure, "probes": states.probes_figure},
    "theory": {"theory": crowds.theory_figure},
}
_MOST_TEMPERATURES = 16


def saved(kind: str, out: Path | str, settings: Json, work: Callable[[], tuple[Table, Json]]) -> Json:
    """Do the work, which gives a table and findings, unless the folder already holds it."""
    out = Path(out)
    with claim(out, kind, settings):
        if not (out / SUMMARY_FILE).exists():
            table, found = work()
            summary = {
                "format_version": FORMAT_VERSION,
                "kind": kind,
                **settings,
                **found,
                "table": f"{kind}.parquet",
            }
            with replacing(out / f"{kind}.parquet") as draft:
                pq.write_table(table, draft)
            for name, draw in FIGURES[kind].items():
                save(draw(summary, table, WIDE), out / name)
            write_json(out / SUMMARY_FILE, summary)
        return read_json(out / SUMMARY_FILE, FORMAT_VERSION)


def titled(models: Models) -> Mapping[str, Model]:
    return models if isinstance(models, Mapping) else {"Model": models}


def fingerprints(models: Models) -> dict[str, str]:
    return {title: model.fingerprint for title, model in titled(models).items()}


def in_order(temperatures: Iterable[float]) -> list[float]:
    ordered = sorted({float(each) for each in temperatures})
    for each in ordered:
        require_temperature(each)
    if not 1 <= len(ordered) <= _MOST_TEMPERATURES:
        raise SettingError(f"Give 1 to {_MOST_TEMPERATURES} temperatures, not {len(ordered)}.")
    return ordered


def labelled(table: Table, **labels: object) -> Table:
    return pa.table(
        {name: pa.repeat(value, len(table)) for name, value in labels.items()}
        | {name: table[name] for name in table.column_names}
    )
