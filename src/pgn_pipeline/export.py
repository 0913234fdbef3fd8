"""Games as text: the paper's training text, PGN, or JSON lines."""

import json
from collections.abc import Iterator
from enum import StrEnum

import pyarrow as pa
import pyarrow.compute as pc

from pgn_pipeline.corpus import Corpus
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


def render(table: Table, form: Format) -> list[str]:
    texts = movetext(replay(moves_of(table)), numbered=form != Format.JSONL, spaced=form == Format.PGN)
    buffers = [None, pa.py_buffer(texts.offsets), pa.py_buffer(texts.values)]
    moves = pa.Array.from_buffers(pa.large_string(), len(texts), buffers).cast(pa.string())
    if form == Format.JSONL:
        games = zip(table.drop_columns("moves").to_pylist(), moves.to_pylist(), strict=True)
        return [json.dumps(game | {"moves": line.split()}) + "\n" for game, line in games]
    parts = [";", moves, "\n"] if form == Format.TEXT else _pgn_parts(table, moves)
    lines: list[str] = pc.binary_join_element_wise(*parts, "", null_handling="skip").to_pylist()
    return lines


def _pgn_parts(games: Table, moves: pa.Array) -> list[pa.Array | str]:
    def required(column: str, unknown: str = "?") -> pa.Array:
        return pc.if_else(pc.fill_null(pc.not_equal(games[column], ""), False), games[column], unknown)

    tags = {
        "Event": required("source"),
        "Site": required("game_id"),
        "Date": required("date", "????.??.??"),
        "Round": pa.repeat("-", len(games)),
        "White": required("white"),
        "Black": required("black"),
        "Result": games["result"],
        "WhiteElo": games["white_elo"],
        "BlackElo": games["black_elo"],
        "TimeControl": games["time_control"],
        "Termination": games["termination"],
    }
    ending = pc.ascii_ltrim_whitespace(pc.binary_join_element_wise(moves, games["result"], " "))
    return [*(tag_lines(*tag) for tag in tags.items()), "\n", ending, "\n\n"]


def tag_lines(tag: str, values: pa.Array) -> pa.Array:
    """Null where the value is."""
    text = values.cast(pa.string())
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", " "), ("\r", " ")):
        text = pc.replace_substring(text, plain, escaped)
    return pc.binary_join_element_wise(f'[{tag} "', text, '"]\n', "")
