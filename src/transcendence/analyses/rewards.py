"""Analyses that ask Stockfish what a model's moves are worth."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from arena.analysis import boards
from arena.analysis.favor import favor_findings, favor_table, reached_in_play
from arena.analysis.humans import FEWEST_GAMES, band_edges, humans_findings, humans_table
from arena.analysis.judge import Judge
from arena.analysis.positions import FEWEST_POSITIONS, held_out_games, require_count
from arena.players.base import Player
from chessformer.model import Model
from pgn_pipeline.corpus import Corpus, Split
from pgn_pipeline.errors import SettingError
from pgn_pipeline.folders import Json
from pgn_pipeline.progress import Progress, prefixed, silent
from pgn_pipeline.records import Table
from transcendence.analyses import defaults
from transcendence.analyses.saving import Models, fingerprints, in_order, labelled, saved, titled

_MOST_BOARDS = 8
_log = logging.getLogger(__name__)


def analyze_favor(
    models: Models,
    out: Path | str,
    *,
    temperatures: Sequence[float] = defaults.PAPERS_TEMPERATURES,
    opponent: Player | None = None,
    positions: int = defaults.PLAYED_POSITIONS,
    depth: int = defaults.MOVE_DEPTH,
    seed: int = 0,
    stockfish: Path | None = None,
    progress: Progress = silent,
) -> Json:
    """The reward that each temperature gains over temperature 1, in this many positions of its own play."""
    require_count(positions)
    judge, temperatures = Judge.find(stockfish, depth), in_order(temperatures)

    def work() -> tuple[Table, Json]:
        tables, findings = [], []
        for title, model in titled(models).items():
            for temperature in temperatures:
                part = prefixed(progress, f"favor, {title}, temperature {temperature:g}")
                reached = reached_in_play(model, temperature, positions, seed, opponent, part)
                table = favor_table(model, reached, temperature, judge, part)
                findings.append({"model": title, "temperature": temperature} | favor_findings(table))
                tables.append(labelled(table, model=title, temperature=temperature))
        return pa.concat_tables(tables), {"findings": findings}

    settings = {
        "models": fingerprints(models), "temperatures": temperatures, "positions": positions, "seed": seed,
        "opponent": opponent and opponent.fingerprint, **judge.settings,
    }  # fmt: skip
    return saved("favor", out, settings, work)


def analyze_board(
    model: Model,
    out: Path | str,
    *,
    moves: Sequence[str] | str = (),
    temperatures: Sequence[float] = defaults.PAPERS_TEMPERATURES,
    boards_found: int = defaults.BOARDS,
    positions: int = defaults.PLAYED_POSITIONS,
    depth: int = defaults.MOVE_DEPTH,
    seed: int = 0,
    stockfish: Path | None = None,
    progress: Progress = silent,
) -> Json:
    """Picture the position after each line of `moves`.

    With none, search `positions` of the model's play for those where the lowest temperature gains most.
    """
    require_count(positions)
    lines, temperatures = [moves] if isinstance(moves, str) else list(moves), in_order(temperatures)
    if not 1 <= (len(lines) or boards_found) <= _MOST_BOARDS:
        raise SettingError(
            f"A picture holds 1 to {_MOST_BOARDS} positions, not {len(lines) or boards_found}."
        )
    judge, given = Judge.find(stockfish, depth), boards.after(lines) if lines else None

    def work() -> tuple[Table, Json]:
        shown, part = given, prefixed(progress, "boards")
        if shown is None:
            cold = temperatures[0] if temperatures[0] < 1 else defaults.PAPERS_TEMPERATURES[0]
            reached = reached_in_play(model, cold, positions, seed, None, part)
            shown = boards.most_telling(model, reached, cold, judge, part)[:boards_found]
        table = boards.board_table(model, shown, temperatures, judge)
        return table, {"positions": boards.board_findings(table)}

    search = None if lines else {"boards": boards_found, "positions": positions, "seed": seed}
    settings = {
        "model": model.fingerprint,
        "moves": lines,
        "search": search,
        "temperatures": temperatures,
        **judge.settings,
    }
    return saved("board", out, settings, work)


def analyze_humans(
    models: Models,
    corpus: Corpus,
    out: Path | str,
    *,
    temperatures: Sequence[float] = defaults.COMPARED_TEMPERATURES,
    positions: int = defaults.COMPARED_POSITIONS,
    depth: int = defaults.MOVE_DEPTH,
    seed: int = 0,
    stockfish: Path | None = None,
    progress: Progress = silent,
) -> Json:
    """The reward of each model's move less that of the move really played, in held-out games.

    Unless the corpus is capped, a model meets the games under its own cap, if there are enough.
    """
    require_count(positions)
    judge, temperatures = Judge.find(stockfish, depth), in_order(temperatures)
    games = {title: _teachers_games(model, corpus) for title, model in titled(models).items()}

    def work() -> tuple[Table, Json]:
        tables = {}
        for title, model in titled(models).items():
            part = prefixed(progress, f"against the players, {title}")
            tables[title] = humans_table(model, games[title], temperatures, judge, positions, seed, part)
        whole = pa.concat_tables(labelled(table, model=title) for title, table in tables.items())
        bands = band_edges(whole)
        findings = [
            {"model": title, "temperature": t}
            | humans_findings(table.filter(pc.field("temperature") == t), bands)
            for title, table in tables.items()
            for t in temperatures
        ]
        return whole, {"findings": findings}

    settings = {
        "models": fingerprints(models), "corpus": corpus.fingerprint, "temperatures": temperatures,
        "caps": {title: each.cap for title, each in games.items()}, "positions": positions, "seed": seed,
        **judge.settings,
    }  # fmt: skip
    return saved("humans", out, settings, work)


def _teachers_games(model: Model, corpus: Corpus) -> Corpus:
    own = corpus.capped(model.card.get("cap") if corpus.cap is None else corpus.cap)
    if len(own.only(Split.TEST).sample(FEWEST_GAMES)) == FEWEST_GAMES:
        return own
    held_out_games(corpus, FEWEST_POSITIONS)  # too few even so is an error, best met before any work
    if own != corpus:
        _log.warning("Too few held-out games are rated %s or less, so the model meets all players.", own.cap)
    return corpus
