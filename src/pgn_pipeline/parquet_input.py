"""The layout of Lichess's Hugging Face data set, rewritten as PGN so that one scanner judges all games."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pgn_pipeline.errors import InputError
from pgn_pipeline.export import tag_lines
from pgn_pipeline.scanner.games import TAGS

_ROWS_AT_ONCE = 1024


def parquet_as_pgn(path: Path) -> Iterator[tuple[bytes, float]]:
    """Chunks of text, each with the share of the file that is done."""
    try:
        file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{path.name} is cut short or corrupt. Get it again: Parquet keeps its index at its end, "
            "so not even --partial can read a part."
        ) from error
    with file:
        columns = {name.lower(): name for name in file.schema_arrow.names}
        if "movetext" not in columns:
            raise InputError(
                f"{path.name} has no column movetext, so it is not in the layout of Lichess's data set."
            )
        tags = {tag: columns[tag.lower()] for tag in TAGS if tag.lower() in columns and tag != "Event"}
        done = 0
        for batch in file.iter_batches(
            _ROWS_AT_ONCE, columns=[*tags.values(), columns["movetext"]], use_threads=False
        ):
            values = {tag: _tag_values(batch[column]) for tag, column in tags.items()}
            lines = [tag_lines(*tag) for tag in values.items()]
            # The result comes once more, for moves that lack it. After moves that have it, it is passed over.
            ending = pc.fill_null(values["Result"], "*") if "Result" in values else "*"
            moves = batch[columns["movetext"]].cast(pa.string())
            parts = ['[Event ""]\n', *lines, "\n", moves, "\n", ending, "\n\n"]
            games = pc.binary_join_element_wise(*parts, "", null_handling="skip")
            done += len(batch)
            yield "".join(games.to_pylist()).encode(), done / file.metadata.num_rows


def _tag_values(column: pa.Array) -> pa.Array:
    text = column.cast(pa.string())
    if pa.types.is_temporal(column.type):
        return pc.replace_substring(pc.utf8_slice_codeunits(text, 0, len("2013-01-01")), "-", ".")
    return text
