import math
import os
import signal
from types import SimpleNamespace

import chess
import numpy as np
import pyarrow as pa
import pytest
import torch
from safetensors.torch import load_file, save_file

from arena.players.specs import parse_player
from arena.simulate import Member, simulate
from chessformer.batches import packed
from chessformer.checkpoints import MODEL_FILE
from chessformer.decoder import Decoder
from chessformer.held_out import nats_per_ply
from chessformer.learner import Learner
from chessformer.model import Model
from chessformer.objectives import next_token
from chessformer.objectives.specs import OBJECTIVES, parse_objective
from chessformer.team import Team
from chessformer.tokenizers.moves import MoveTokenizer
from chessformer.training import DivergedError, read_metrics, train
from oracle import move_of
from pgn_pipeline.corpus import Corpus, Split, shard_entry, shard_path, write_manifest, write_shard
from pgn_pipeline.errors import FolderError, InputError
from toys import JOINT_TOY, TOYS, stopping_at, with_mirrors


@pytest.mark.parametrize(("tokens", "untrained"), [("moves", math.log(1969 * 36)), ("chars", math.log(32))])
def test_training_learns_and_reports_the_loss_of_the_saved_weights(
    corpus, trained, models, tokens, untrained
):
    result = train(corpus, trained[tokens], TOYS[tokens], steps=150)
    validation = corpus.only(Split.VALIDATION).sample(20)
    assert result.val_nats_per_ply == pytest.approx(
        nats_per_ply(models[tokens].decoder, validation), rel=1e-5
    )
    last = read_metrics(trained[tokens])[-1]
    assert 0.5 < last["train_nats_per_token"] < 0.7 * untrained


def test_the_joint_head_learns_and_plays_from_its_checkpoint(corpus, models, tmp_path):
    result = train(corpus, tmp_path, JOINT_TOY, steps=150, device="cpu")
    assert result.val_nats_per_ply < 1.02 * models["moves"].card["val_nats_per_ply"]
    chances = Model.load(tmp_path, "cpu").move_probabilities("e4 d5")
    assert len(chances) == 31 and sum(chances.values()) == pytest.approx(1)
    assert chances["exd5"] > chances["Ke2"]
    with pytest.raises(ValueError, match="needs moves"):
        TOYS["chars"].architecture.changed(move_head="joint")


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


@pytest.mark.parametrize("tokens", TOYS)
def test_nothing_but_the_moves_reaches_the_model(corpus, tmp_path, tokens):
    games = next(corpus.tables()).slice(0, 200)
    blanked = {name: pa.nulls(len(games), games[name].type) for name in games.column_names}
    for name, table in (
        ("full", games),
        ("bare", pa.table(blanked | {"moves": games["moves"]}, games.schema)),
    ):
        (tmp_path / name).mkdir()
        write_shard(shard_path(tmp_path / name, 0), table)
        write_manifest(tmp_path / name, [shard_entry(shard_path(tmp_path / name, 0))])
        train(Corpus.open(tmp_path / name), tmp_path / f"{name}-run", TOYS[tokens], steps=3, device="cpu")
    torch.testing.assert_close(
        *(load_file(tmp_path / f"{name}-run" / MODEL_FILE) for name in ("full", "bare")), atol=0, rtol=0
    )


def test_a_move_token_holds_its_long_algebraic_text_and_no_more(corpus):
    """So no captured piece, en passant flag or other fact about the board can hide in it."""
    token_of = {}
    for game in MoveTokenizer.encode(corpus.sample(150)):
        board = chess.Board()
        for token in game[1:-1].tolist():
            text = board.lan(move_of(token)) + str(board.turn) * board.is_castling(move_of(token))
            assert token_of.setdefault(text, token) == token
            board.push(move_of(token))
    assert len(set(token_of.values())) == len(token_of) > 2000


def test_a_budget_in_minutes_ends_by_the_clock_with_the_rate_run_down(corpus, tmp_path, monkeypatch):
    shares, step = [], Learner.step
    monkeypatch.setattr(
        Learner, "step", lambda self, batch, share, _: shares.append(share) or step(self, batch, share)
    )
    monkeypatch.setattr("chessformer.training.time", SimpleNamespace(perf_counter=lambda: 2.0 * len(shares)))
    assert train(corpus, tmp_path, TOYS["moves"], minutes=1).steps == 30
    assert shares[0] == 0.1 and max(shares) == 1 and shares[-1] == pytest.approx(1 / 30 / 0.6)


def test_accumulating_a_batch_gives_the_same_loss(corpus, tmp_path):
    presets = [
        TOYS["chars"].changed(optimisation=TOYS["chars"].optimisation.changed(pass_tokens=n))
        for n in (128, 1024)
    ]
    parts, whole = (train(corpus, tmp_path / str(i), preset, steps=8) for i, preset in enumerate(presets))
    assert parts.val_nats_per_ply == pytest.approx(whole.val_nats_per_ply, rel=2e-3)


def test_an_overfitted_run_keeps_its_best_weights(tmp_path):
    games = simulate([Member(parse_player("random"), 0)], tmp_path / "games", 60, seed=1)
    as_released = TOYS["moves"].changed(optimisation=TOYS["moves"].optimisation.changed(held_out_games=256))
    result = train(games, tmp_path / "run", as_released, steps=120)
    metrics = read_metrics(tmp_path / "run")
    assert metrics[0]["passes"] < 0.5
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


def test_ruined_weights_never_replace_the_last_good_checkpoint(corpus, tmp_path, monkeypatch):
    step, steps = Learner.step, []

    def ruining(self, *arguments):
        steps.append(step(self, *arguments))
        if len(steps) == 60:
            self.decoder.tokenizer.white.paths.data[5] = math.nan
        return steps[-1]

    monkeypatch.setattr(Learner, "step", ruining)
    monkeypatch.setattr("chessformer.training._SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(DivergedError, match=r"weights of step \d+ are in"):
        train(corpus, tmp_path, TOYS["moves"], steps=100)
    assert sum(Model.load(tmp_path / MODEL_FILE).move_probabilities().values()) == pytest.approx(1)
    assert train(corpus, tmp_path, TOYS["moves"], steps=100).steps == 100
    assert len(steps) == 101  # only the ruinous step was taken again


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


def test_the_papers_step_is_torchs_adamw_with_clipping(corpus, monkeypatch):
    monkeypatch.setattr("chessformer.devices.matmul_dtype", lambda _: torch.float32)
    preset = TOYS["chars"]
    learner, plain = Learner(preset, Team(torch.device("cpu"))), Decoder(preset.architecture)
    matrices, vectors = ([each for each in plain.parameters() if each.ndim == n] for n in (2, 1))
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": vectors, "weight_decay": 0}]
    adamw = torch.optim.AdamW(groups, lr=0.005, betas=(0.9, 0.95))
    for batch in np.split(packed(corpus.sample(20), preset.architecture, 128)[:12], 3):
        learner.step(batch, 0.005 / preset.optimisation.rate)
        (next_token(plain, torch.from_numpy(batch).long()) / batch[:, 1:].size).backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 1)
        adamw.step()
        adamw.zero_grad()
    torch.testing.assert_close(learner.decoder.state_dict(), plain.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("preset", "spec"),
    [
        *((preset, "next-token") for preset in (TOYS["moves"], with_mirrors(JOINT_TOY))),
        *((TOYS["chars"], k) for k in OBJECTIVES if k != "distil"),
    ],
)
def test_a_step_waits_for_no_result_so_that_a_gpu_can_record_it(preset, spec):
    learner = Learner(preset, Team(torch.device("meta")), objective=parse_objective(spec))
    nats = learner._learn(*learner._on_device(np.ones((2, 65), np.int32), 0), torch.ones((), device="meta"))
    assert nats.is_meta  # whose tensors hold no values, and raise if one is asked for
