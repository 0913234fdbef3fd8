"""The control languages, the measures of creativity, and the three recipes that compare objectives."""

import math
from pathlib import Path

import chess
import numpy as np
import pytest

from arena.analysis.judge import Judge
from oracle import move_of
from pgn_pipeline.errors import SettingError
from transcendence.controls import graphs
from transcendence.controls.arrows import prime_products, sparse_linear
from transcendence.experiments import load_experiment, run_experiment
from transcendence.experiments.openings import Openings

RESULTS = Path(__file__).parents[1] / "results"
TOY = {"width": 16, "layers": 1, "steps": 20, "batch_tokens": 256}
CROWD = {"players": ["expert:habit,noise=0.5"], "games": 500}


def dice():
    return np.random.default_rng(0)


def toy_run(name, out, changes):
    plan = load_experiment(RESULTS / name / "recipe.toml", changes)
    findings = run_experiment(plan, out)["findings"]
    assert (out / f"{name}.png").exists() and len({*map(len, plan.table(findings))}) == 1
    return findings


def test_every_pair_of_primes_comes_once_with_its_product():
    rows, _, entropy = prime_products(2, 10**6, dice())
    texts = ["".join(map(str, row)) for row in rows]
    primes = [n for n in range(2, 100) if all(n % d for d in range(2, n))]
    assert sorted(texts) == [f"{p:02}{q:02}" + f"{p * q:04}"[::-1] for p in primes for q in primes if p < q]
    assert entropy == math.log(len(texts))
    assert prime_products(5, 1, dice()).entropy == pytest.approx(8.98 + 8.67, abs=0.02)  # the source's


def test_the_linear_language_is_sparse_forward_and_denser_backward():
    x, y = np.split(sparse_linear(12, 2**12, dice()).rows, 2, 1)
    forward, backward = y[x.sum(1) == 1], x[y.sum(1) == 1]
    assert len(np.unique(y, axis=0)) == 2**12 and (forward.sum(0).max(), backward.sum(0).max()) == (2, 12)


def test_creativity_counts_each_new_coherent_sample_once():
    assert graphs.shares(["a", "a", "b", "old", None], {"old"}) == {
        "creativity": 0.4, "coherent": 0.8, "seen": 0.2, "distinct": 0.6,
    }  # fmt: skip


@pytest.mark.parametrize(("make", "size"), [(graphs.sibling, 30), (graphs.circle, 6), (graphs.line, 6)])
def test_a_tasks_own_samples_are_coherent_and_random_ones_are_not(make, size):
    task = make(size, 300, dice())
    assert None not in task.keys(task.rows)
    assert task.keys(dice().integers(task.vocabulary, size=task.rows.shape)).count(None) > 290


def test_triangles_close_in_the_graph_whichever_corner_comes_first():
    task = graphs.triangle(60, 3000, dice())
    says, a, b, _, c, _, _ = task.rows[0].tolist()
    assert sum(key is not None for key in task.keys(task.rows)) == 1000
    assert task.key([says, b, c, c, a, a, b]) == task.key([says, a, c, c, b, b, a]) == {a, b, c}
    assert task.key([says, a, b, b, c, c, b]) is task.key([says, a, b, b, a, a, a]) is None
    assert 0 < sum(task.key([says, a, b, b, n, n, a]) is not None for n in range(60)) < 15


def test_chains_are_whole_and_the_same_whatever_their_nodes_are_called():
    circle, line = graphs.circle(4, 1, dice()).key, graphs.line(4, 1, dice()).key
    assert (
        circle([0, 1, 2, 3, 1, 2, 3, 0])
        == circle([4, 1, 0, 3, 1, 0, 3, 4])
        != circle([0, 1, 1, 2, 2, 3, 3, 0])
    )
    assert circle([0, 1, 1, 0, 2, 3, 3, 2]) is circle([0, 1, 1, 2, 2, 3, 3, 4]) is None
    assert line([2, 3, 0, 1, 1, 2]) == (1, 2, 0)
    assert line([0, 1, 2, 3, 3, 2]) is line([0, 1, 1, 2, 2, 0]) is line([0, 1, 1, 2, 2, 1]) is None


def test_openings_are_legal_and_alike_as_python_chess_says(corpus):
    task = Openings.of(corpus, 4, 400)
    samples = np.concatenate([task.rows, task.rows[:, [2, 1, 0, 3]], task.rows[:, [0, 3, 2, 1]]])

    def reached(row):
        board = chess.Board()
        for move in map(move_of, task.moves[row]):
            if not board.is_legal(move):
                return None
            board.push(move)
        return board.epd()

    keys, expected = task.keys(samples), [*map(reached, samples)]
    assert [key is None for key in keys] == [each is None for each in expected] and None in expected
    assert len({*keys}) == len({*expected}) == len({*zip(keys, expected, strict=True)})


def test_a_blunder_gives_away_more_than_a_main_line(stockfish):
    lines = ["e2e4 e7e5 g1f3 b8c6", "e2e4 e7e5 g1f3 d8h4"]
    moves = [chess.Move.from_uci(move) for line in lines for move in line.split()]
    task = Openings(np.arange(8).reshape(2, 4), np.array([m.from_square + 64 * m.to_square for m in moves]))
    sound, blunder = task.losses(task.rows, Judge.find(stockfish, 6), 2)
    assert abs(sound) < 0.02 and blunder > 0.08


def test_the_arrow_recipe_at_toy_size(tmp_path):
    control = {"language": "primes", "size": 3, "network": {"width": 32, "steps": 150}}
    setting = {"varies": "size", "title": "Toy", "source": CROWD, "context": 8, "network": TOY}
    changes = {"controls": [control], "settings": [setting], "training_seeds": 2}
    primes, games = toy_run("arrow-of-time", tmp_path, changes)
    assert primes["entropy_bits"] < primes["forward_bits"]["mean"] < primes["backward_bits"]["mean"]
    assert games["excess_percent"]["mean"] == pytest.approx(
        100 * (games["backward_bits"]["mean"] / games["forward_bits"]["mean"] - 1)
    )
    assert 0.5 < games["zstd_bits"] / games["forward_bits"]["mean"] < 2


def test_the_creativity_recipe_at_toy_size(stockfish, tmp_path):
    tasks = [{"task": "openings", "size": 4, "samples": 300, "network": TOY | {"steps": 80}}]
    changes = {"tasks": tasks, "source": CROWD, "temperatures": [0, 1], "samples": 100, "training_seeds": 1}
    [found] = toy_run("creativity", tmp_path, changes | {"judged": 3, "depth": 1})
    rows = {(row["objective"], row["temperature"]): row for row in found["rows"]}
    assert rows["next-token", 0]["distinct"]["mean"] <= 0.01 < rows["next-token", 1]["distinct"]["mean"]
    assert len(rows) == 8 and found["players_lost"]["mean"] > 0
    assert (
        found["source"]["coherent"] == 1 and 0 < found["source"]["creativity"] <= 1 - found["source"]["seen"]
    )


@pytest.mark.parametrize(
    ("name", "changes", "key"),
    [
        ("distillation", {"teacher": {"presett": "tiny"}}, "teacher"),
        ("decoding", {"subjects": [{"trained": {"mine": {"presett": "tiny"}}}]}, "subjects.0.trained.mine"),
    ],
)
def test_a_typo_is_named_within_a_choice_or_a_table_of_the_users(name, changes, key):
    with pytest.raises(SettingError, match=f" {key}.presett is not a key. Did you mean preset"):
        load_experiment(RESULTS / name / "recipe.toml", changes)


def test_missing_games_are_met_before_any_training(tmp_path):
    with pytest.raises(SettingError, match="--data"):
        run_experiment(load_experiment(RESULTS / "arrow-of-time" / "recipe.toml"), tmp_path)
    assert not list(tmp_path.glob("control-*"))


def test_the_distillation_recipe_at_toy_size(trained, tmp_path):
    student = {"steps": 2, "architecture": {"state": 32, "width": 16, "hidden": 16, "blocks": ["recurrence"]}}
    changes = {"source": CROWD, "teacher": str(trained["moves"]), "student": student, "sources": ["samples"]}
    teacher, *students = toy_run("distillation", tmp_path, changes | {"training_seeds": 1, "match_games": 40})
    assert [row["title"] for row in students] == [
        "No teacher",
        "From samples, round 1",
        "From samples, round 2",
    ]
    assert teacher["parameters"] > students[0]["parameters"] and teacher["moves_per_second"]["low"] > 0
    assert str(trained["moves"]) not in (tmp_path / "summary.json").read_text()
