"""The paper's four statements, on tables of any kind."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena.analysis.theory import TWO_EXPERTS, Crowd, gaussian_toy, read_crowd
from pgn_pipeline.errors import InputError
from transcendence.analyses import analyze_theory


@st.composite
def crowds(draw):
    dice = np.random.default_rng(draw(st.integers(0, 2**32)))
    experts, positions, moves = (draw(st.integers(least, 5)) for least in (1, 2, 2))
    chances = dice.dirichlet(np.full(moves, draw(st.sampled_from([0.3, 3]))), (experts, positions))
    return Crowd.of(chances, dice.normal(size=(positions, moves)), 0.1 + dice.random(positions))


def test_two_experts_worked_by_hand():
    assert TWO_EXPERTS.imitator(0.5) == pytest.approx(np.array([[9, 16, 9]]) / 34)
    assert [TWO_EXPERTS.lead(t) for t in (0, 0.5, 1)] == pytest.approx([0.6, 16 / 34 - 0.4, 0])


@given(crowds())
def test_nothing_transcends_at_temperature_1(crowd):
    assert crowd.lead(1) <= 0


@given(crowds())
def test_low_temperatures_transcend_exactly_when_the_argmax_beats_the_best_expert(crowd):
    votes = crowd.experts.sum(0).argmax(1)
    argmax = sum(w * row[vote] for w, row, vote in zip(crowd.weights, crowd.rewards, votes, strict=True))
    best = max(np.einsum("pm,pm,p", expert, crowd.rewards, crowd.weights) for expert in crowd.experts)
    below = crowd.transcends_below()
    assert (below is not None) == (argmax > best + 1e-9)
    if below is None:
        assert crowd.lead(1e-6) <= 1e-9
    else:
        assert (
            all(crowd.lead(share * below) > 0 for share in (0.01, 0.5, 1)) and crowd.lead(1.07 * below) <= 0
        )


@given(crowds(), st.floats(0.01, 0.99))
def test_one_noisy_expert_is_transcended(crowd, noise):
    noisy = Crowd.noisy_expert(crowd.rewards, noise)
    assert noisy.lead(0) == pytest.approx(noise * (crowd.rewards.max(1) - crowd.rewards.mean(1)).mean())
    assert noisy.transcends_below() > 0


@given(crowds(), st.integers(2, 5))
def test_specialists_are_transcended_and_a_lone_generalist_is_not(crowd, count):
    regions = np.arange(len(crowd.rewards)) % count
    specialists = Crowd.specialists(crowd.rewards, regions)
    assert specialists.transcends_below() > 0
    assert specialists.reward(specialists.imitator(0)) == pytest.approx(crowd.rewards.max(1).mean())
    assert Crowd.specialists(crowd.rewards, 0 * regions).transcends_below() is None


def test_the_gaussian_toy_transcends_only_experts_who_differ_and_only_when_cold():
    (cold, warm), best = gaussian_toy(1, np.array([0, 1]), np.random.default_rng(0))
    assert cold > best + 0.1 and warm < best
    (cold, _), best = gaussian_toy(0, np.array([0, 1]), np.random.default_rng(0))
    assert cold < best == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_tables_as_people_save_them(tmp_path, encoding):
    tables = {"experts": [[0.33, 0.33, 0.33], [0, 1, 0]], "rewards": [0, 0, 1]}
    (tmp_path / "mine.json").write_text(json.dumps(tables, indent=1), encoding=encoding, newline="\r\n")
    assert read_crowd(tmp_path / "mine.json").lead(0) == pytest.approx(-1 / 3)


def test_a_crowd_with_a_shared_mistake_is_reported_as_not_transcended(tmp_path):
    summary = analyze_theory(tmp_path, crowd=Crowd.of([[0.4, 0.6]], [1, 0]), repeats=1)
    assert summary["crowd"]["transcends_below"] is None and summary["crowd"]["lead_of_argmax"] == -0.4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"experts": [[50, 50]], "rewards": [1, 0]}', "expert 1 in position 1 sum to 100"),
        ('{"experts": [[1, 0], [1]], "rewards": [1, 0]}', "rows of equal length"),
        ('{"experts": [[1, 0]], "rewards": [1, 0, 0]}', "shape"),
        ('{"experts": [[1, 0]], "rewards": [1, null]}', "finite"),
        ('{"experts": [[1, 0]], "rewards": [1, 0], "weights": [0]}', "weights"),
        ('{"expert": [[1, 0]], "rewards": [1, 0]}', "keys"),
        pytest.param("[" * 10**5, "not JSON", id="deep"),
    ],
)
def test_bad_tables_are_explained(tmp_path, text, cause):
    (tmp_path / "mine.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_crowd(tmp_path / "mine.json")
