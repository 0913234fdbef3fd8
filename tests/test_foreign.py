"""Checkpoints in nanoGPT's layout, against the GPT-2 of `transformers`."""

import math
import os
import re

import chess
import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from arena.measure import measure
from arena.players.specs import parse_player
from chessformer.model import Model
from pgn_pipeline.errors import InputError

ALPHABET = " #+-.0123456789;=BKNOQRabcdefghx"
SHAPE = {"n_layer": 3, "n_head": 4, "n_embd": 48, "block_size": 1023, "vocab_size": 32, "dropout": 0.0}


def gpt2_and_checkpoint(*, bias=False, prefix=""):
    torch.manual_seed(0)
    config = GPT2Config(
        vocab_size=32, n_positions=1023, n_embd=48, n_layer=3, n_head=4, activation_function="gelu",
        bos_token_id=None, eos_token_id=None,
    )  # fmt: skip
    gpt2, weights = GPT2LMHeadModel(config).eval().requires_grad_(False), {}
    for name, tensor in gpt2.named_parameters():
        tensor += 0.2 * torch.randn_like(tensor)
        tensor *= bias or not name.endswith("bias")
    for name, tensor in gpt2.state_dict().items():
        if bias or not name.endswith("bias"):
            # GPT-2 stores its linear layers transposed.
            weights[prefix + name] = tensor.T if re.search(r"\.c_\w+\.weight", name) else tensor
    saved = {
        "model": weights,
        "model_args": SHAPE | {"bias": bias},
        "iter_num": 7,
        "val_loss": torch.tensor(0.3),
    }
    return gpt2, saved | {"config": {"elo_condition": False, "dataset": "lichess"}}


@pytest.mark.parametrize(("bias", "prefix"), [(False, ""), (False, "_orig_mod."), (True, "")])
def test_move_probabilities_are_those_of_an_independent_gpt2(tmp_path, bias, prefix):
    gpt2, saved = gpt2_and_checkpoint(bias=bias, prefix=prefix)
    torch.save(saved, tmp_path / "ckpt_7.pt")
    board, prompt, expected = chess.Board(), ";1.e4 e5 2.Nf3 ", {}
    for move in ("e4", "e5", "Nf3"):
        board.push_san(move)
    for san in map(board.san, board.legal_moves):
        ids = [ALPHABET.index(character) for character in prompt + san.rstrip("+#")]
        chances = gpt2(torch.tensor([ids])).logits[0].softmax(1)
        spelled = math.prod(chances[at - 1, ids[at]] for at in range(len(prompt), len(ids)))
        expected[san] = float(spelled * sum(chances[-1, ALPHABET.index(end)] for end in " ;+#"))
    expected = {san: chance / sum(expected.values()) for san, chance in expected.items()}
    assert Model.load(tmp_path / "ckpt_7.pt").move_probabilities("e4 e5 Nf3") == pytest.approx(
        expected, rel=1e-3
    )


def test_it_plays_in_the_arena(tmp_path):
    torch.save(gpt2_and_checkpoint()[1], tmp_path / "ckpt.pt")
    player = parse_player(f"{tmp_path / 'ckpt.pt'},decoding=free")
    [result] = measure([player], tmp_path / "out", opponents=[parse_player("random")], games=2)
    assert result.matches[0].forfeits == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved["config"].update(elo_condition=True), "ratings or results"),
        (lambda saved: saved["config"].update(win_condition=True), "ratings or results"),
        (lambda saved: saved["config"].update(dataset="lichess_with_results"), "ratings or results"),
        (
            lambda saved: saved["model"].update({"transformer.wte.weight": torch.zeros(50304, 48)}),
            "50,304 tokens",
        ),
        (lambda saved: saved["model"].update({"lm_head.weight": torch.zeros(32, 48)}), "of its own"),
        (lambda saved: saved["model"].pop("transformer.h.1.mlp.c_fc.weight"), "whole model"),
        (lambda saved: saved["model"]["transformer.ln_f.weight"].fill_(math.nan), "not finite"),
        (lambda saved: saved["model_args"].update(n_layer=10**9), "layout"),
        (lambda saved: saved["model_args"].update(n_embd=2**16), "too few weights"),
        (lambda saved: saved.pop("model_args"), "layout"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(tmp_path, change, message):
    saved = gpt2_and_checkpoint()[1]
    change(saved)
    torch.save(saved, tmp_path / "ckpt.pt")
    with pytest.raises(InputError, match=message):
        Model.load(tmp_path / "ckpt.pt")


def test_a_cut_file_is_named_and_code_in_a_file_never_runs(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(gpt2_and_checkpoint()[1] | {"extra": Payload()}, tmp_path / "ckpt.pt")
    with pytest.raises(InputError, match="could run code"):
        Model.load(tmp_path / "ckpt.pt")
    assert not (tmp_path / "ran").exists()
    (tmp_path / "cut.pt").write_bytes((tmp_path / "ckpt.pt").read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        Model.load(tmp_path / "cut.pt")
