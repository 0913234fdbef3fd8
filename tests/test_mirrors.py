"""Tied weights, against python-chess's own images of moves."""

import chess
import numpy as np
import pytest
import torch

from chessformer.decoder import Decoder
from chessformer.mirrors import Mirrors
from chessformer.model import Model
from chessformer.scoring.prefixes import Prefixes
from chessformer.training import train
from oracle import code, move_of, random_game, stored
from pgn_pipeline.errors import SettingError
from pgn_pipeline.rules.moves import IDENTITY
from pgn_pipeline.rules.sequences import replay
from toys import JOINT_TOY, TOYS, with_mirrors

FILES, SIDES = (chess.flip_horizontal, 0), (chess.flip_vertical, 1)  # each with its image's first ply
ATTENTIVE = TOYS["moves"].changed(
    architecture=TOYS["moves"].architecture.changed(
        blocks=("recurrence", "attention", "mlp"), heads=2, style="gpt2", bias=True
    )
)


def image(tokens, flip):
    def square(number):
        return chess.msb(flip(chess.BB_SQUARES[number]))

    moves = (
        chess.Move(square(m.from_square), square(m.to_square), m.promotion) for m in map(move_of, tokens)
    )
    return tokens & ~IDENTITY | [code(move) for move in moves]


def surprise(decoder, tokens, first_ply):
    """At the last token, in a text with no first state: that alone is not its own image."""
    cache, heads = Prefixes(decoder, 1), (decoder.tokenizer.white, decoder.tokenizer.black)
    cache.lengths[:] = first_ply
    hidden = cache.extend(np.array([0]), tokens[:-1], np.array([len(tokens) - 1]))
    head = heads[(first_ply + len(tokens)) % 2]
    head.piece_table[0] = -50  # nor is a game's end, which is written as a1 to a1
    return float(head.nats(hidden, torch.tensor(tokens[-1:])))


def widest_gap(model, mirrors=(FILES, SIDES)):
    gaps = []
    for tokens in replay(stored([random_game(seed, 9 + 13 * seed) for seed in range(12)])):
        tokens = tokens.astype(np.int64)
        own = surprise(model.decoder, tokens, 0)
        gaps += [own - surprise(model.decoder, image(tokens, flip), first) for flip, first in mirrors]
    return np.abs(gaps).max()


@pytest.mark.parametrize(
    ("preset", "mirrors"),
    # Attention would read the unwritten place before an image that begins at ply 1.
    [(JOINT_TOY, [FILES, SIDES]), (TOYS["moves"], [FILES, SIDES]), (ATTENTIVE, [FILES])],
    ids=["joint", "chain", "attention"],
)
def test_a_move_and_its_images_are_equally_likely(corpus, tmp_path, preset, mirrors, monkeypatch):
    monkeypatch.setattr("chessformer.optimiser.matmul_dtype", lambda _: torch.float32)
    train(corpus, tmp_path, with_mirrors(preset), steps=15, device="cpu")
    assert widest_gap(Model.load(tmp_path, "cpu"), mirrors) < 0.001


def test_without_mirrors_they_are_not(trained):
    assert widest_gap(Model.load(trained["moves"], "cpu")) > 1


def test_mirrors_teach_more_in_as_many_steps(corpus, models, tmp_path):
    result = train(corpus, tmp_path, with_mirrors(TOYS["moves"]), steps=150, device="cpu")
    assert result.val_nats_per_ply < models["moves"].card["val_nats_per_ply"] - 0.1


def test_tying_keeps_the_spread_of_the_starting_weights():
    plain, tied = (Decoder(JOINT_TOY.architecture) for _ in range(2))
    Mirrors(tied)
    for before, after in zip(plain.state_dict().values(), tied.state_dict().values(), strict=True):
        assert float(after.std()) == pytest.approx(float(before.std()), rel=0.1)


def test_a_network_with_no_twins_is_refused():
    odd = TOYS["moves"].changed(architecture=TOYS["moves"].architecture.changed(state=34))
    for preset in (TOYS["chars"], odd):
        with pytest.raises(SettingError, match="Mirrors need"):
            with_mirrors(preset)
