"""Rows of tokens from a corpus, in an order that the seed alone decides."""

import functools
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from chessformer.decoder import TOKENIZERS
from chessformer.objectives import NEXT_TOKEN, Objective
from chessformer.presets import Architecture
from chessformer.samples import Samples
from chessformer.tokenizers.base import PADDING, Tokens
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.records import Table, moves_of
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.sequences import Games, Ragged, StoredGames, replay
from pgn_pipeline.workers import local_executor, prefetched, stop_if_abandoned

_POOL_GAMES = 100_000  # shuffled together, so that memory does not grow with the corpus
_PARCEL_GAMES = 4096  # turned into tokens together, so that the first batch comes soon
_PARCELS_AHEAD = 4
_ROW_PLIES = 1024


class Cursor(NamedTuple):
    """A place in the endless data. With the seed, it is all the random state of a run."""

    epoch: int = 0
    group: int = 0  # where the pool begins, in the epoch's order of row groups
    parcel: int = 0
    row: int = 0


class _Pool(NamedTuple):
    take: Callable[[Ints], Games]
    order: Ints  # in which to take them
    cursor: Cursor


def row_length(architecture: Architecture) -> int:
    return architecture.context or _ROW_PLIES


def rows_in(tokens: int, architecture: Architecture) -> int:
    """Whole rows, and at least one."""
    return max(1, tokens // row_length(architecture))


def training_batches(
    corpus: Corpus | Samples,
    architecture: Architecture,
    size: int,
    seed: int,
    start: Cursor,
    objective: Objective = NEXT_TOKEN,
) -> Generator[tuple[Ints, Cursor]]:
    """Endless batches of one shape and about `size` tokens, each with the place where the next begins.

    The corpus must hold a game. One thread reads ahead and another tokenizes, until this is closed.
    """
    wanted, parts = rows_in(size, architecture), list[Ints]()
    # The reader is the first to be told to stop, since the tokenizer may be waiting for it.
    with local_executor(1) as tokenizer, local_executor(1) as reader:
        pools = _epochs(corpus, seed, start) if isinstance(corpus, Samples) else _pools(corpus, seed, start)
        parcels = _parcels(prefetched(reader, pools, 1), architecture, objective)
        for rows, cursor in prefetched(tokenizer, parcels, _PARCELS_AHEAD):
            while cursor.row < len(rows):
                parts.append(rows[cursor.row : cursor.row + wanted - sum(map(len, parts))])
                cursor = cursor._replace(row=cursor.row + len(parts[-1]))
                if sum(map(len, parts)) == wanted:
                    yield np.concatenate(parts), cursor
                    parts = []


def _pools(corpus: Corpus, seed: int, start: Cursor) -> Iterator[_Pool]:
    """Games from row groups taken at random."""
    groups, cursor, is_whole = corpus.groups(), start, False
    while True:
        if not is_whole:  # a corpus that fits one pool is read once
            order = np.random.default_rng([seed, cursor.epoch]).permutation(len(groups))
            tables, end, count = dict[int, Table](), cursor.group, 0
            while end < len(groups) and count < _POOL_GAMES:
                stop_if_abandoned()
                table = tables[order[end]] = corpus.read(groups[order[end]], ["moves"])
                end, count = end + 1, count + len(table)
            games = moves_of(pa.concat_tables(tables[index] for index in sorted(tables)))
            is_whole = len(tables) == len(groups) and count < _POOL_GAMES
        dice = np.random.default_rng([seed, cursor.epoch, 1 + cursor.group])
        yield _Pool(functools.partial(_replayed, games), dice.permutation(len(games)), cursor)
        cursor = Cursor(cursor.epoch, end) if end < len(groups) else Cursor(cursor.epoch + 1)


def _replayed(games: StoredGames, rows: Ints) -> Games:
    return replay(games.take(rows))


def _epochs(samples: Samples, seed: int, cursor: Cursor) -> Iterator[_Pool]:
    texts = samples.sample(len(samples.rows))
    while True:
        yield _Pool(texts.take, np.random.default_rng([seed, cursor.epoch]).permutation(len(texts)), cursor)
        cursor = Cursor(cursor.epoch + 1)


def _parcels(
    pools: Iterator[_Pool], architecture: Architecture, objective: Objective
) -> Iterator[tuple[Ints, Cursor]]:
    for take, order, cursor in pools:
        while len(chosen := order[cursor.parcel * _PARCEL_GAMES :][:_PARCEL_GAMES]):
            yield packed(take(chosen), architecture, row_length(architecture), objective), cursor
            cursor = cursor._replace(parcel=cursor.parcel + 1, row=0)


def texts_of(games: Games, architecture: Architecture, objective: Objective) -> Tokens:
    return objective.arranged(TOKENIZERS[architecture.tokens].encode(games), architecture)


def packed(games: Games, architecture: Architecture, time: int, objective: Objective = NEXT_TOKEN) -> Ints:
    """The paper's layout: a row begins at a game's start, runs through more games, and cuts the last.

    The next row begins with that game again, unless it is too long for a row.
    """
    tokens = texts_of(games, architecture, objective)
    # One game's closing separator opens the next. Our sides have a head each, so where that would put
    # White in Black's column, an unscored token opens it.
    shifted = (tokens.lengths % 2 == 0) & (architecture.tokens == "moves")
    stream, openers = tokens.values.copy(), tokens.offsets[1:-1]
    stream[openers] = PADDING
    stream = np.append(np.delete(stream, openers[~shifted[:-1]]), np.full(time, PADDING, stream.dtype))
    game_starts = np.concatenate([[0], np.cumsum(tokens.lengths - 1 + shifted)])
    starts, game = [], 0
    while game < len(tokens):
        starts.append(game_starts[game])
        game = max(game + 1, int(np.searchsorted(game_starts, starts[-1] + time, "right")) - 1)
    return np.lib.stride_tricks.sliding_window_view(stream, time + 1)[starts]


def held_out_batches(
    games: Games, architecture: Architecture, size: int, objective: Objective = NEXT_TOKEN
) -> Iterator[Ints]:
    """Every token of every game as a target, once. A game longer than the context goes on in a new row."""
    tokens = texts_of(games, architecture, objective)
    if context := architecture.context:
        tokens = Ragged.from_rows(
            row[start : start + context + 1] for row in tokens for start in range(0, len(row) - 1, context)
        )
    order = np.argsort(-tokens.lengths, kind="stable")
    while len(order):
        rows, order = np.split(order, [max(1, size // tokens.lengths[order[0]])])
        yield tokens.take(rows).padded(PADDING)
