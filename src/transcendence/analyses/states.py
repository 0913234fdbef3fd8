"""The analysis of hidden states."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from arena.analysis.judge import Judge, chances_by_material
from arena.analysis.positions import Positions, held_out_games, places_of, require_count
from arena.analysis.probes import Probes, square_contents
from arena.analysis.states import PINS, map_states, states_by_layer
from arena.engines import find_stockfish
from chessformer.decoder import Decoder
from chessformer.model import Model
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.folders import Json
from pgn_pipeline.progress import Progress, prefixed, silent
from pgn_pipeline.records import Table, moves_of
from pgn_pipeline.rules.jit import Floats
from pgn_pipeline.rules.live import PLY_LIMIT
from pgn_pipeline.rules.moves import NO_MOVE
from pgn_pipeline.rules.sequences import replay
from transcendence.analyses import defaults
from transcendence.analyses.saving import Models, fingerprints, labelled, saved, titled

_POSITIONS_PER_GAME = 5


def analyze_states(
    models: Models,
    corpus: Corpus,
    out: Path | str,
    *,
    positions: int = defaults.MAPPED_POSITIONS,
    probe_positions: int | None = None,
    depth: int = defaults.POSITION_DEPTH,
    seed: int = 0,
    stockfish: Path | None = None,
    progress: Progress = silent,
) -> Json:
    """Map each model's last layer on the same held-out positions, and probe every layer on more."""
    require_count(positions)
    require_count(probe_positions := probe_positions or min(10 * positions, 20_000))
    count, progress = max(positions, probe_positions), prefixed(progress, "hidden states")
    games = replay(moves_of(held_out_games(corpus, max(20, count // _POSITIONS_PER_GAME))))
    judge = Judge.find(stockfish, depth) if find_stockfish(stockfish) else None

    def work() -> tuple[Table, Json]:
        plies = places_of(games)[1]
        drawn = Positions.drawn(games, count, seed, (plies > 0) & (plies < PLY_LIMIT))
        chances = judge.whites_chances(drawn, progress) if judge else chances_by_material(drawn)
        # Copies of a game count as one, so that none is both fitted and scored.
        originals = np.unique(games.padded(NO_MOVE), axis=0, return_index=True, return_inverse=True)[1:]
        probes = Probes(
            square_contents(drawn), chances, originals[0][originals[1]][drawn.rows], drawn.plies % 2
        )
        facts = pa.table({"fen": drawn.fens, "ply": drawn.plies, "whites_chance": chances})[:positions]
        tables, probed = list[Table](), list[Json]()

        def look_into(model: Model, title: str, network: str) -> None:
            layers = states_by_layer(model, drawn)
            if network == "trained":
                tables.append(labelled(_mapped(list(layers.values())[-1], facts, seed), model=title))
            for name, states in layers.items() if probes.has_enough_games else ():
                probed.append({"model": title, "network": network, "layer": name} | probes.scores(states))

        for title, model in titled(models).items():
            progress("mapping and probing", len(tables), len(titled(models)))
            look_into(model, title, "trained")
            if probes.has_enough_games:
                look_into(_untrained(model, seed), title, "untrained")
        progress("mapping and probing", len(tables), len(tables))
        found = {"positions": min(positions, len(drawn)), "probe_positions": len(drawn), "probes": probed}
        return pa.concat_tables(tables), found | {"constant_guess": probes.scores(None) if probed else None}

    settings = {
        "models": fingerprints(models),
        "corpus": corpus.fingerprint,
        "cap": corpus.cap,
        "positions": positions,
        "probe_positions": probe_positions,
        "seed": seed,
        **(judge.settings if judge else {"judge": "the count of material"}),
    }
    return saved("states", out, settings, work)


def _mapped(states: Floats, facts: Table, seed: int) -> Table:
    points, pins = map_states(states[: len(facts)], seed)
    letters = np.full(len(points), None, object)
    letters[pins] = list(PINS)
    return pa.table({"x": points[:, 0], "y": points[:, 1], **facts.to_pydict(), "pin": letters})


def _untrained(model: Model, seed: int) -> Model:
    decoder = Decoder(model.decoder.architecture, seed).requires_grad_(False)
    return replace(model, decoder=decoder.to(next(model.decoder.parameters()).device))
