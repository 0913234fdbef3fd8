"""Analyses of trained models. Each saves its table, a figure and a `summary.json`."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from arena.engines import engine_name, find_stockfish
from arena.states import FEWEST_POSITIONS, held_out_positions, map_states
from chessformer.model import Model
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.errors import SettingError
from pgn_pipeline.folders import Json, claim, read_json, replacing, write_json
from pgn_pipeline.progress import Progress, silent
from transcendence.figures import save, states_figure
from transcendence.summary import FORMAT_VERSION, SUMMARY_FILE


def analyze_states(
    models: Mapping[str, Model],
    corpus: Corpus,
    out: Path | str,
    *,
    positions: int = 1000,
    seed: int = 0,
    stockfish: Path | None = None,
    progress: Progress = silent,
) -> Json:
    """Map each model's last-layer states on the same held-out positions. `models` is keyed by title."""
    if positions < FEWEST_POSITIONS:
        raise SettingError(f"A map needs at least {FEWEST_POSITIONS} positions, not {positions}.")
    out, stockfish = Path(out), find_stockfish(stockfish)
    settings = {
        "models": {title: model.fingerprint for title, model in models.items()},
        "corpus": corpus.fingerprint,
        "cap": corpus.cap,
        "positions": positions,
        "seed": seed,
        "stockfish": stockfish and engine_name(stockfish),
    }
    with claim(out, "states", settings):
        if not (out / SUMMARY_FILE).exists():
            held_out, tables = (
                held_out_positions(corpus, positions, stockfish, seed=seed, progress=progress),
                [],
            )
            facts = {
                "fen": held_out.fens,
                "ply": held_out.games.lengths,
                "whites_chance": held_out.whites_chances,
            }
            progress("mapping hidden states", 0, len(models))
            for title, model in models.items():
                x, y = map_states(model, held_out, seed=seed).T
                tables.append(pa.table({"model": [title] * len(x), "x": x, "y": y, **facts}))
                progress("mapping hidden states", len(tables), len(models))
            table = pa.concat_tables(tables)
            with replacing(out / "states.parquet") as draft:
                pq.write_table(table, draft)
            save(states_figure(table, held_out.judge), out / "states")
            found = {"positions": len(held_out.fens), "judge": held_out.judge, "table": "states.parquet"}
            write_json(out / SUMMARY_FILE, {"format_version": FORMAT_VERSION, **settings, **found})
        return read_json(out / SUMMARY_FILE, FORMAT_VERSION)
