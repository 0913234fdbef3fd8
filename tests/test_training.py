import json
import math
import os
import signal

import pytest
import torch
from safetensors.torch import load_file, save_file

from arena.players.specs import parse_player
from arena.simulate import Member, simulate
from chessformer import training
from chessformer.checkpoints import MODEL_FILE
from chessformer.decoder import Decoder
from chessformer.model import Model
from chessformer.training import DivergedError, nats_per_ply, train
from pgn_pipeline.corpus import Split
from pgn_pipeline.errors import FolderError, InputError
from toys import TOYS, stopping_at


@pytest.mark.parametrize(("tokens", "untrained"), [("moves", math.log(1969 * 36)), ("chars", math.log(32))])
def test_training_learns_and_reports_the_loss_of_the_saved_weights(
    corpus, trained, models, tokens, untrained
):
    result = train(corpus, trained[tokens], TOYS[tokens], steps=150)
    validation = corpus.only(Split.VALIDATION).sample(20)
    assert result.val_nats_per_ply == pytest.approx(
        nats_per_ply(models[tokens].decoder, validation), rel=1e-5
    )
    last = json.loads((trained[tokens] / "metrics.jsonl").read_text().splitlines()[-1])
    assert 0.5 < last["train_nats_per_token"] < 0.7 * untrained


@pytest.mark.parametrize("tokens", TOYS)
def test_ctrl_c_saves_and_the_run_resumes_to_the_same_weights(corpus, tmp_path, tokens):
    interrupt, seen = stopping_at(0.5, lambda: os.kill(os.getpid(), signal.SIGINT)), []
    with pytest.raises(KeyboardInterrupt):
        train(corpus, tmp_path / "broken", TOYS[tokens], steps=12, device="cpu", progress=interrupt)
    with pytest.raises(InputError, match="not finished"):
        Model.load(tmp_path / "broken")
    train(
        corpus,
        tmp_path / "broken",
        TOYS[tokens],
        steps=12,
        device="cpu",
        progress=lambda *at: seen.append(at[1]),
    )
    train(corpus, tmp_path / "whole", TOYS[tokens], steps=12, device="cpu")
    assert seen[0] > 0.5
    assert (tmp_path / "broken" / MODEL_FILE).read_bytes() == (tmp_path / "whole" / MODEL_FILE).read_bytes()


def test_ratings_do_not_reach_the_model(tmp_path):
    for rating in (100, 2000):
        games = simulate([Member(parse_player("random"), rating)], tmp_path / f"games-{rating}", 100)
        train(games, tmp_path / str(rating), TOYS["moves"], steps=3, device="cpu")
    torch.testing.assert_close(
        *(load_file(tmp_path / name / MODEL_FILE) for name in ("100", "2000")), atol=0, rtol=0
    )


def test_accumulating_a_batch_gives_the_same_loss(corpus, tmp_path):
    presets = [
        TOYS["chars"].changed(optimisation=TOYS["chars"].optimisation.changed(pass_tokens=n))
        for n in (128, 1024)
    ]
    parts, whole = (train(corpus, tmp_path / str(i), preset, steps=8) for i, preset in enumerate(presets))
    assert parts.val_nats_per_ply == pytest.approx(whole.val_nats_per_ply, rel=2e-3)


def test_an_overfitted_run_keeps_its_best_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_FEWEST_STEPS_BETWEEN_VALIDATIONS", 1)
    games = simulate([Member(parse_player("random"), 0)], tmp_path / "games", 60, seed=1)
    result = train(games, tmp_path / "run", TOYS["moves"], steps=120)
    metrics = [json.loads(line) for line in (tmp_path / "run" / "metrics.jsonl").read_text().splitlines()]
    assert result.best_step < result.steps and result.passes > 10
    assert result.val_nats_per_ply == min(line["val_nats_per_ply"] for line in metrics)
    assert Model.load(tmp_path / "run").card["step"] == result.best_step


def test_a_rate_of_zero_freezes_its_part(corpus, tmp_path):
    preset = TOYS["moves"].changed(optimisation=TOYS["moves"].optimisation.changed(gate_rate=0))
    train(corpus, tmp_path, preset, steps=4)
    before, after = Decoder(preset.architecture).blocks[0], Model.load(tmp_path, "cpu").decoder.blocks[0]
    assert torch.equal(before.gate.table, after.gate.table)
    assert not torch.equal(before.value.table, after.value.table)


def test_a_loss_that_is_not_finite_ends_the_run(corpus, tmp_path):
    with pytest.raises(DivergedError, match="learning rates"):
        train(
            corpus,
            tmp_path,
            TOYS["chars"].changed(optimisation=TOYS["chars"].optimisation.changed(rate=1e30)),
            steps=9,
        )


def test_mistakes_are_named(corpus, trained, tmp_path):
    with pytest.raises(FolderError, match="seed was 0"):
        train(corpus, trained["moves"], TOYS["moves"], steps=150, seed=1)
    with pytest.raises(InputError, match="rated 100 or less"):
        train(corpus.capped(100), tmp_path / "run")
    torch.save({"weights": torch.zeros(1)}, tmp_path / "pickle.pt")
    save_file({"weights": torch.zeros(1)}, tmp_path / "foreign.safetensors")
    (tmp_path / "cut.safetensors").write_bytes((trained["moves"] / MODEL_FILE).read_bytes()[:-9])
    for name in ("pickle.pt", "foreign.safetensors", "cut.safetensors", "missing"):
        with pytest.raises(InputError, match=name):
            Model.load(tmp_path / name)
