"""Recognising games that have been seen before."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pgn_pipeline.records import Table, moves_of
from pgn_pipeline.rules.hashing import hash_rows
from pgn_pipeline.rules.jit import Ints, kernel

# Moves alone would not do: many people have played the same short games.
_TAGS = ("game_id", "date", "white", "black", "white_elo", "black_elo", "result")
_EMPTY = 0


class SeenGames:
    """A hash table of 64-bit keys: 11 to 22 bytes a game, and half as much again while it grows."""

    def __init__(self) -> None:
        self.keys, self.count = np.zeros(2**10, np.int64), 0

    def repeats(self, games: Table) -> NDArray[np.bool_]:
        """Which of these came earlier, here or in another table. All count as seen from now on."""
        while self.count + len(games) > 0.75 * len(self.keys):
            old, self.keys = self.keys, np.zeros(2 * len(self.keys), np.int64)
            _insert(old, self.keys, np.empty(len(old), np.bool_))
        repeated = np.empty(len(games), np.bool_)
        _insert(_keys(games), self.keys, repeated)
        self.count += len(games) - int(repeated.sum())
        return repeated


def _keys(games: Table) -> Ints:
    keys, moves = np.zeros(len(games), np.int64), moves_of(games)
    if len(games):
        tags = [games[tag].cast(pa.string()) for tag in _TAGS]
        joined = pc.binary_join_element_wise(*tags, "\n", null_handling="replace").combine_chunks()
        offsets, text = joined.buffers()[1:]
        hash_rows(np.frombuffer(text, np.uint8), np.frombuffer(offsets, np.int32)[joined.offset :], keys)
        hash_rows(moves.values, moves.offsets, keys)
    return np.where(keys == _EMPTY, 1, keys)


@kernel
def _insert(keys: Ints, table: Ints, found: NDArray[np.bool_]) -> None:
    for row, key in enumerate(keys):
        if key != _EMPTY:
            slot = key & len(table) - 1
            while table[slot] != _EMPTY and table[slot] != key:
                slot = slot + 1 & len(table) - 1
            found[row], table[slot] = table[slot] == key, key
