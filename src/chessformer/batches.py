"""Rows of tokens from a corpus, in an order that the seed alone decides."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from chessformer.decoder import TOKENIZERS
from chessformer.presets import Architecture
from chessformer.tokenizers.base import PADDING, Tokens
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.records import Table, moves_of
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.sequences import Games, Ragged, replay

# Games are shuffled within pools of this many, so memory does not grow with the corpus.
_POOL_GAMES = 100_000
# Matrix libraries compile a routine for each shape that they meet, so training batches come in few.
_TIME_STEP = 8


def training_batches(corpus: Corpus, architecture: Architecture, size: int, seed: int) -> Iterator[Ints]:
    """Endless batches of about `size` tokens each. The corpus must hold a game."""
    groups = corpus.groups()
    for epoch in itertools.count():
        dice = np.random.default_rng([seed, epoch])
        for pool in _pools(corpus.read(groups[index], ["moves"]) for index in dice.permutation(len(groups))):
            games = moves_of(pool)
            yield from batches_of(replay(games.take(dice.permutation(len(games)))), architecture, size, dice)


def batches_of(
    games: Games, architecture: Architecture, size: int, dice: np.random.Generator
) -> Iterator[Ints]:
    """One pass over the games, packed to fill the context or, without one, grouped by length."""
    tokens = TOKENIZERS[architecture.tokens].encode(games)
    if architecture.context is not None:
        return _packed(tokens, architecture.context, size)
    batches = _of_like_length(tokens, size)
    chosen = (tokens.take(batches[index]) for index in dice.permutation(len(batches)))
    return (rows.padded(PADDING, 1 + _rounded_time(rows.lengths).max()) for rows in chosen)


def held_out_batches(games: Games, architecture: Architecture, size: int) -> Iterator[Ints]:
    """Every token of every game as a target, once. A game longer than the context goes on in a new row."""
    tokens = TOKENIZERS[architecture.tokens].encode(games)
    if context := architecture.context:
        tokens = Ragged.from_rows(
            row[start : start + context + 1] for row in tokens for start in range(0, len(row) - 1, context)
        )
    return (tokens.take(rows).padded(PADDING) for rows in _of_like_length(tokens, size))


def _pools(tables: Iterator[Table]) -> Iterator[Table]:
    pool: list[Table] = []
    for table in filter(len, tables):
        pool.append(table)
        if sum(map(len, pool)) >= _POOL_GAMES:
            yield pa.concat_tables(pool)
            pool = []
    if pool:
        yield pa.concat_tables(pool)


def _of_like_length(tokens: Tokens, size: int) -> list[Ints]:
    times = _rounded_time(tokens.lengths)
    order, start = np.argsort(-times, kind="stable"), 0
    batches: list[Ints] = []
    while start < len(order):
        batches.append(order[start : start + max(1, round(size / times[order[start]]))])
        start += len(batches[-1])
    return batches


def _rounded_time(lengths: Ints) -> Ints:
    return -(-(lengths - 1) // _TIME_STEP) * _TIME_STEP


def _packed(tokens: Tokens, context: int, size: int) -> Iterator[Ints]:
    """The paper's layout: a row begins at a game's start, runs through more games, and cuts the last."""
    # One game's closing separator is the next one's opening separator.
    stream = np.delete(tokens.values, tokens.offsets[1:-1])
    game_starts, starts, game = tokens.offsets[:-1] - np.arange(len(tokens)), [], 0
    while game < len(game_starts):
        starts.append(game_starts[game])
        game = int(np.searchsorted(game_starts, starts[-1] + context))
    stream = np.append(stream, np.full(context, PADDING, stream.dtype))
    rows = max(1, size // context)
    for first in range(0, len(starts), rows):
        yield np.stack([stream[start : start + context + 1] for start in starts[first : first + rows]])
