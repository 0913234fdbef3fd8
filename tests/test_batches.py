import itertools

import numpy as np
import pytest
import torch

from chessformer import batches
from chessformer.batches import Cursor, held_out_batches, packed, training_batches
from chessformer.decoder import TOKENIZERS
from chessformer.held_out import nats_per_ply
from chessformer.objectives import next_token
from chessformer.presets import PRESETS
from chessformer.tokenizers.base import PADDING
from pgn_pipeline import corpus as corpora
from pgn_pipeline.corpus import Corpus, shard_entry, shard_path, write_manifest, write_shard
from pgn_pipeline.records import moves_of
from pgn_pipeline.rules.sequences import movetext, replay
from toys import TOYS

ALPHABET = " #+-.0123456789;=BKNOQRabcdefghx"


@pytest.fixture
def many_pools(corpus, tmp_path, monkeypatch):
    """200 games in 10 shards, read in pools of 60 and parcels of 25."""
    games = next(corpus.tables())
    for number in range(10):
        write_shard(shard_path(tmp_path, number), games.slice(20 * number, 20))
    write_manifest(tmp_path, [shard_entry(shard_path(tmp_path, number)) for number in range(10)])
    monkeypatch.setattr(batches, "_POOL_GAMES", 50)
    monkeypatch.setattr(batches, "_PARCEL_GAMES", 25)
    return Corpus.open(tmp_path)


@pytest.mark.parametrize("tokens", TOYS)
def test_held_out_batches_predict_every_token_once(corpus, tokens):
    games = corpus.sample(40)
    targets = np.concatenate(
        [rows[:, 1:].ravel() for rows in held_out_batches(games, TOYS[tokens].architecture, 500)]
    )
    expected = np.concatenate([row[1:] for row in TOKENIZERS[tokens].encode(games)])
    assert sorted(targets[targets != PADDING]) == sorted(expected)


@pytest.mark.parametrize("context", [1023, 400])
def test_the_papers_rows_begin_with_the_game_that_the_last_one_cut(corpus, context):
    games = corpus.sample(40)
    texts, expected = [";" + text.tobytes().decode() for text in movetext(games)], []
    while len("".join(texts)) > context:
        expected.append("".join(texts)[: context + 1])
        del texts[: max(1, expected[-1].count(";") - 1)]
    rows = packed(games, PRESETS["paper-50m"].architecture, context)[: len(expected)]
    assert ["".join(ALPHABET[token] for token in row) for row in rows] == expected


def test_games_packed_in_a_row_cost_what_they_cost_alone(corpus, models):
    games, decoder = corpus.sample(30), models["moves"].decoder
    assert {0, 1} == set(games.lengths % 2)
    [row] = packed(games, decoder.architecture, 6000)
    together = float(next_token(decoder, torch.from_numpy(row[None]).long()))
    assert together / len(games.values) == pytest.approx(nats_per_ply(decoder, games), rel=1e-5)


def test_an_epoch_holds_every_game_whole_once_in_a_new_order(many_pools):
    epochs = {0: [], 1: []}
    for [row], cursor in training_batches(many_pools, TOYS["moves"].architecture, 1024, 0, Cursor()):
        if cursor.epoch == 2:
            break
        ended = np.split(row, 1 + np.flatnonzero(row[1:] == 0))[:-1]
        epochs[cursor.epoch] += [game[game > 0].tobytes() for game in ended]
    games = [game.tobytes() for table in many_pools.tables() for game in replay(moves_of(table))]
    assert sorted(epochs[0]) == sorted(epochs[1]) == sorted(games)
    assert epochs[0][:9] != epochs[1][:9]


@pytest.mark.parametrize("tokens", TOYS)
def test_the_data_goes_on_from_any_cursor(many_pools, tokens):
    def read(start, count):
        size = 3072 if tokens == "moves" else 12_000
        return list(
            itertools.islice(training_batches(many_pools, TOYS[tokens].architecture, size, 5, start), count)
        )

    unbroken = read(Cursor(), 24)
    assert unbroken[-1][1].epoch >= 1 and len({batch.shape for batch, _ in unbroken}) == 1
    for (_, cursor), (expected, after) in itertools.pairwise(unbroken):
        [(batch, next_cursor)] = read(cursor, 1)
        assert np.array_equal(batch, expected) and next_cursor == after


def test_a_large_corpus_is_sized_from_a_sample(many_pools, monkeypatch):
    exact = many_pools.size()
    monkeypatch.setattr(corpora, "_GROUPS_IN_A_SAMPLE", 4)
    monkeypatch.setattr(corpora, "_GAMES_PER_GROUP", 20)
    estimate = many_pools.size()
    assert exact.games == estimate.games == 200
    assert estimate.plies != exact.plies and estimate.plies == pytest.approx(exact.plies, rel=0.15)
