"""Games as text: the paper's training text, PGN, or JSON lines."""

import json
from collections.abc import Iterator
from enum import StrEnum

from pgn_pipeline.corpus import Corpus
from pgn_pipeline.folders import Json
from pgn_pipeline.records import Table, moves_of
from pgn_pipeline.rules.sequences import movetext, replay


class Format(StrEnum):
    TEXT = "text"
    PGN = "pgn"
    JSONL = "jsonl"


def export(corpus: Corpus, form: Format | str) -> Iterator[str]:
    """Each game in input order, with its closing newline."""
    for table in corpus.tables():
        yield from render(table, Format(form))


def render(table: Table, form: Format) -> Iterator[str]:
    texts = movetext(replay(moves_of(table)), numbered=form != Format.JSONL, spaced=form == Format.PGN)
    lines = (text.tobytes().decode() for text in texts)
    if form == Format.TEXT:
        return (f";{line}\n" for line in lines)
    games = zip(table.drop_columns("moves").to_pylist(), lines, strict=True)
    if form == Format.JSONL:
        return (json.dumps(game | {"moves": line.split()}) + "\n" for game, line in games)
    return (_pgn(game, line) for game, line in games)


def _pgn(game: Json, moves: str) -> str:
    required = {
        "Event": game["source"] or "?",
        "Site": game["game_id"] or "?",
        "Date": game["date"] or "????.??.??",
        "Round": "-",
        "White": game["white"] or "?",
        "Black": game["black"] or "?",
        "Result": game["result"],
    }
    optional = {
        "WhiteElo": game["white_elo"],
        "BlackElo": game["black_elo"],
        "TimeControl": game["time_control"],
        "Termination": game["termination"],
    }
    tags = (
        f'[{name} "{_escape(value)}"]\n' for name, value in (required | optional).items() if value is not None
    )
    return "".join(tags) + "\n" + f"{moves} {game['result']}".lstrip() + "\n\n"


def _escape(value: object) -> str:
    return str(value).replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ").replace("\r", " ")
