"""What a release stored must open in every later one. Add samples to `stored/`; never change them."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from arena.measure import measure
from arena.players.specs import parse_player
from chessformer.model import Model
from pgn_pipeline.corpus import Corpus, Split
from pgn_pipeline.export import export
from transcendence.summary import Summary

TESTS = Path(__file__).parent
V1 = TESTS / "stored" / "v1"


def test_a_corpus():
    cases = json.loads((TESTS / "cases" / "pgn" / "expected.json").read_text(encoding="utf-8"))
    games = [json.loads(line) for line in export(Corpus.open(V1 / "corpus"), "jsonl")]
    for game, expected in zip(games, cases["lichess-modern-style.pgn"]["games"], strict=True):
        assert game.items() >= expected.items()
    assert Corpus.open(V1 / "corpus").only(Split.TRAINING).size() == (
        2,
        45,
    )  # the split is part of the format


@pytest.mark.parametrize("tokens", ["moves", "chars"])
def test_a_checkpoint(tokens):
    expected = json.loads((V1 / "probabilities.json").read_text())[tokens]
    chances = Model.load(V1 / f"{tokens}.safetensors").move_probabilities("e4 e5 Nf3")
    assert {move: chances[move] for move in expected} == pytest.approx(expected, rel=1e-3)


def test_a_checkpoint_with_the_joint_head():
    expected = json.loads((V1 / "joint.json").read_text())
    chances = Model.load(V1 / "joint.safetensors").move_probabilities("e4 e5 Nf3")
    assert {move: chances[move] for move in expected} == pytest.approx(expected, rel=1e-3)


def test_a_tournament(tmp_path):
    folder, played = shutil.copytree(V1 / "tournament", tmp_path / "copy"), []
    players = [parse_player("expert:habit"), parse_player("random")]
    measure(players[:1], folder, opponents=players[1:], games=4, progress=lambda *at: played.append(at))
    assert not played
    assert (folder / "games.pgn").read_text() == (V1 / "tournament" / "games.pgn").read_text()


def test_a_gate():
    small, large = V1 / "chars.safetensors", V1 / "moves.safetensors"
    player = parse_player(f"{small},rule=collaborative,large={large},gate={V1 / 'gate.safetensors'}")
    expected = json.loads((V1 / "deferred.json").read_text())
    hidden = torch.from_numpy(player.model.hidden_states([*expected]))
    assert player.rule.gate.defers(hidden, 0.5).tolist() == [*expected.values()]


def test_a_summary():
    stored = json.loads((V1 / "summary.json").read_text())
    assert Summary.model_validate(stored).model_dump(mode="json", exclude_unset=True) == stored
