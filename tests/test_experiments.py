"""Flawed players, experiments, and the full-size recipes at toy size."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.stats import chisquare

from arena.players.average import Average
from arena.players.specs import parse_player
from arena.ratings.likelihood import lead
from arena.simulate import Member, simulate
from arena.tournament import Match
from chessformer.model import Model
from oracle import random_game, sans, stored
from pgn_pipeline.corpus import Corpus, Split
from pgn_pipeline.errors import SettingError
from pgn_pipeline.export import export
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.rules.sequences import replay
from transcendence.experiments import load_experiment, run_experiment
from transcendence.experiments.base import over_seeds
from transcendence.experiments.growth import Growth
from transcendence.recipe import load_recipe
from transcendence.study import run_study
from transcendence.teachers import shareable
from transcendence.wording import headline, verdict

RESULTS = Path(__file__).parents[1] / "results"
TOY_NETWORK = {"state": 32, "width": 16, "hidden": 16, "blocks": ["recurrence"]}
TOY_STUDY = {
    "training.steps": 2, "training.architecture": TOY_NETWORK, "training.optimisation.batch_tokens": 1024,
    "arena.temperatures": [], "arena.games": 1, "report.analyses": [],
}  # fmt: skip


@pytest.fixture(scope="module")
def turns():
    boards = [random_game(seed, 10 + seed % 50) for seed in range(500)]
    return Turns.following(replay(stored([board for board in boards if not board.is_game_over()])))


def habit(options):
    return parse_player(f"expert:habit,{options}")


@pytest.mark.parametrize(
    "player",
    [
        habit("noise=0.5,shared=0.5"),
        habit("noise=0.7,shared=0.9,hidden=true"),
        habit("specialty=2of3,noise=0.2"),
        Average([habit("noise=0.6"), parse_player("expert:material")], 2),
    ],
    ids=lambda player: player.name,
)
def test_a_players_moves_follow_its_exact_policy(player):
    for seed in range(5):
        copies = Turns.after([" ".join(sans(random_game(seed, 12)))] * 3000)
        chances, counts = player.policy(copies)[0], Counter(player.choose(copies).tolist())
        observed = np.array([counts[move] for move in copies.legal_moves()[0]])
        assert not observed[chances == 0].any()
        assert (
            chances.max() == 1 or chisquare(observed[chances > 0], 3000 * chances[chances > 0]).pvalue > 1e-4
        )


@pytest.mark.parametrize("options", ["shared=0.5", "shared=1", "shared=1,hidden=true"])
def test_sharing_mistakes_leaves_their_rate_and_takes_away_what_a_vote_could_mend(turns, options):
    player, flawless = habit(f"noise=0.5,{options}"), parse_player("expert:habit").policy(turns)
    assert player.slip_chances(turns).mean() == pytest.approx(0.5, abs=0.06)
    mended = np.isclose(Average([player], 0.001).policy(turns), flawless).all(1)
    assert mended.mean() == pytest.approx(1 - player.blind, abs=0.06)


def test_specialists_share_out_the_positions_and_their_vote_is_flawless(turns):
    crowd = [habit(f"specialty={number}of4") for number in (1, 2, 3, 4)]
    assert (sum(1 - each.slip_chances(turns) for each in crowd) == 1).all()
    assert Average(crowd, 0).policy(turns) == pytest.approx(parse_player("expert:habit").policy(turns))


@pytest.mark.parametrize(
    "options", ["shared=0.5", "noise=0.5,hidden=true", "noise=1,shared=2", "specialty=3of2"]
)
def test_flaws_that_mean_nothing_are_refused(options):
    with pytest.raises(SettingError):
        habit(options)


def test_shared_results_keep_little_of_a_path():
    specs = ["/home/me/runs/a/model,temperature=1", "uci:/opt/x/bin/engine", "runs/deep/a/model", "random"]
    assert [*map(shareable, specs)] == ["a/model,temperature=1", "uci:bin/engine", *specs[2:]]


def test_seeds_that_agree_still_carry_the_games_luck():
    match = {"mean": 0, "wins": 50, "draws": 0, "losses": 50}
    assert over_seeds([match] * 4)["high"] == pytest.approx(34, abs=1)
    assert over_seeds([match | {"mean": mean} for mean in (-100, 0, 100)])["high"] == pytest.approx(
        248, abs=1
    )


def test_the_diversity_recipe_at_toy_size(tmp_path):
    recipe = RESULTS / "diversity" / "recipe.toml"
    crowds = load_experiment(recipe).model_dump()["crowds"]
    changes = {"crowds": [crowds[0], crowds[4]], "games": 300, "match_games": 200, "training_seeds": 2}
    plan = load_experiment(recipe, changes | {"training.steps": 2, "training.architecture": TOY_NETWORK})
    summary = run_experiment(plan, tmp_path)
    slips, blind = summary["findings"]
    assert slips["exact_average"]["low"] > 200 and abs(blind["exact_average"]["mean"]) < 50
    assert (
        blind["exact_average"]["distinct"] > 195
        and blind["exact_entropy"]["high"] < slips["exact_entropy"]["low"]
    )
    assert [model["high"] < 0 for model in slips["models"]] == [True, True]
    assert (
        json.loads((tmp_path / "summary.json").read_text()) == summary
        and len(plan.table(summary["findings"])) == 3
    )
    assert run_experiment(plan, tmp_path)["findings"] == summary["findings"]
    with pytest.raises(SettingError, match=r"crowds.0.sharde is not a key. Did you mean shared\?"):
        load_experiment(recipe, {"crowds": [crowds[0] | {"sharde": 1}]})


@pytest.mark.parametrize("expert", ["habit", "material"])
def test_the_published_weights_are_those_of_their_recipes_last_run(expert):
    folder = RESULTS / "text-only" / expert
    plan, summary = load_experiment(folder / "recipe.toml"), json.loads((folder / "summary.json").read_text())
    card = Model.load(folder / "model.safetensors", "cpu").card
    assert plan.model_dump(mode="json") == summary["recipe"]
    assert card["preset"] == plan.runs[-1].training.resolved().model_dump(mode="json")
    assert card["val_nats_per_ply"] == summary["findings"][-1]["training"]["val_nats_per_ply"]
    assert (folder / "model.safetensors").stat().st_size < 10**7


def test_growth_plays_the_half_precision_file_that_it_keeps(tmp_path):
    runs = [
        {"series": "ours", "training": {"steps": steps, "architecture": TOY_NETWORK}, **own}
        for steps, own in ((1, {"temperature": 2}), (30, {"draws": False}))
    ]
    plan = Growth(
        experiment="growth",
        players=["random", "expert:habit,noise=0.5"],
        games=300,
        runs=runs,
        decoding="free",
        temperature=[1, 50],
        third_parties=["random"],
        match_games=1000,
    )
    short, kept = run_experiment(plan, tmp_path)["findings"]
    assert (
        kept["best"] == "expert:habit,noise=0.5" and short["first_try_legality"] < kept["first_try_legality"]
    )
    assert short["lead"]["mean"] is None and short["lead"]["high"] < -500 and not short["third_parties"]
    assert kept["third_parties"][0]["best"]["low"] > 200 and kept["temperature"] == 1
    assert short["temperature"] == 2
    decisive = Corpus.open(tmp_path / "corpus").without_draws().only(Split.TRAINING)
    assert kept["training"]["games"] == decisive.size().games < 250 < short["training"]["games"]
    assert "temperature=50" not in (tmp_path / "run-2/arena/games.pgn").read_text()
    assert {weights.dtype for weights in load_file(tmp_path / "model.safetensors").values()} == {
        torch.float16
    }
    whole, half = (
        Model.load(path).move_probabilities("e4")
        for path in (tmp_path / "run-2/model", tmp_path / "model.safetensors")
    )
    assert half == pytest.approx(whole, abs=1e-3) and half != whole


def test_the_maia_recipe_at_toy_size(shared, tmp_path, monkeypatch):
    monkeypatch.setattr("arena.planning._FEWEST_GAMES", 0)
    changes = {"players": ["maia:maia-1100"], "temperatures": [0], "precision": 500, "match_games": 40}
    plan = load_experiment(RESULTS / "maia" / "recipe.toml", changes)
    [found] = run_experiment(plan, tmp_path, data=[shared / "data"])["findings"]
    assert found["gain"]["low"] > 0 and [row["temperature"] for row in found["ratings"]] == [0, 1]
    assert str(shared) not in (tmp_path / "summary.json").read_text()


def test_the_maia_crowd_recipe_at_toy_size(shared, stockfish, tmp_path, monkeypatch):
    monkeypatch.setattr("arena.measure._SCOUTING_GAMES", 4)
    changes = {"crowd.paths": [str(shared / "data")], "crowd.games": 20, "crowd.rating_games": 4}
    [on_gpu] = load_recipe("maia-crowd").crowd.players
    changes["crowd.players"] = [on_gpu.removesuffix(",half=true")]  # which a CPU only emulates
    recipe = load_recipe("maia-crowd", TOY_STUDY | changes | {"arena.opponents": ["random"]})
    monkeypatch.setattr("transcendence.study.Match", lambda ours, theirs, games: Match(ours, theirs, 10))
    [model] = run_study(recipe, tmp_path).models
    assert model.best_in_data.player == "maia:maia-1100,temperature=1"
    assert model.at(1).direct_match.losses > 7
    assert str(shared) not in (tmp_path / "summary.json").read_text()


def test_the_fast_recipe_at_toy_size_with_equal_numbers_of_games(stockfish, tmp_path):
    crowd = [Member(habit("noise=0.5"), rating) for rating in (900, 1200, 1400)]
    (tmp_path / "games.pgn").write_text("".join(export(simulate(crowd, tmp_path / "crowd", 400), "pgn")))
    changes = {"data.paths": [str(tmp_path / "games.pgn")], "data.equal_games": True}
    summary = run_study(load_recipe("paper-fast", TOY_STUDY | changes), tmp_path / "out")
    assert (summary.tokens, summary.decoding) == ("moves", "free")
    [games] = {model.training.games for model in summary.models}
    assert 60 < games < 120


def test_thinning_keeps_the_held_out_games_and_changes_the_fingerprint(corpus):
    thinned, smaller = corpus.thinned_like(corpus.capped(200)), corpus.capped(200)
    assert thinned.only(Split.TRAINING).size().games == smaller.only(Split.TRAINING).size().games
    assert thinned.only(Split.TEST).size() == corpus.only(Split.TEST).size()
    assert thinned.fingerprint != corpus.fingerprint


def test_the_full_size_recipes_name_the_papers_months():
    for name in ("paper", "paper-fast"):
        assert load_recipe(name).data.paths == [f"2023-{month:02}" for month in range(1, 11)]


def test_the_decoding_recipe_at_toy_size(trained, tmp_path):
    recipe = RESULTS / "decoding" / "recipe.toml"
    whole = load_experiment(recipe).model_dump()
    toy = {"steps": 2, "architecture": TOY_NETWORK}
    subject = whole["subjects"][1] | {
        "games": 400, "checkpoints": {"main": str(trained["moves"])}, "trained": {"small": toy, "weak": toy},
        "opponents": ["random"],
    }  # fmt: skip
    contenders = [
        {"title": "Plain", "rules": ["sample,decoding=free,temperature=50", "sample,temperature=0.1"]},
        {"title": "Hot", "rules": ["speculative,draft={weak},temperature=50"]},
        *(each | {"rules": each["rules"][:2]} for each in whole["contenders"][-2:]),
    ]
    changes = {"subjects": [subject], "contenders": contenders, "choosing_games": 60, "games": 60}
    plan = load_experiment(recipe, changes)
    [found] = run_experiment(plan, tmp_path)["findings"]
    plain, hot, *curves = found["rows"]
    assert plain["player"] == "main,rule=sample,temperature=0.1" and plain["ladder"]["games"] == 60
    assert hot["gain"]["mean"] == pytest.approx(hot["strength"]["mean"] - plain["strength"]["mean"])
    assert hot["acceptance"] > 0.9 and found["best"]["contender"] == "Hot"
    assert [row["votes"] for row in curves[:2]] == [1, 4] and curves[2]["deferred"] == 0 < curves[3][
        "deferred"
    ]
    assert len(plan.table([found])) == 8 and str(tmp_path) not in (tmp_path / "summary.json").read_text()
    mistaken = changes | {
        "contenders": [contenders[0], {"title": "", "rules": ["contrastive,weak={weak},q=1"]}]
    }
    with pytest.raises(SettingError, match="no option q"):
        run_experiment(load_experiment(recipe, mistaken), tmp_path / "early")
    assert not list(tmp_path.glob("early/subject*"))
    with pytest.raises(SettingError, match="names a model that Simulated crowd lacks"):
        load_experiment(
            recipe, changes | {"contenders": [contenders[0], {"title": "", "rules": ["x,a={wek}"]}]}
        )


def test_a_study_decodes_by_a_rule_and_learns_its_gate(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("transcendence.study.Match", lambda ours, theirs, games: Match(ours, theirs, 4))
    changes = TOY_STUDY | {
        "crowd": {"players": ["expert:habit"], "cap_ranks": [1], "games": 300, "rating_games": 10},
        "arena.opponents": ["random"],
    }
    with pytest.raises(SettingError, match="no option q"):
        run_study(load_recipe("default", changes | {"arena.rule": "nucleus,q=1"}), tmp_path)
    assert not any(tmp_path.iterdir())
    monkeypatch.setattr("transcendence.study.lead", lambda *_: lead(90, 0, 10))
    summary = run_study(
        load_recipe("default", changes | {"arena.rule": f"collaborative,large={trained['moves']}"}), tmp_path
    )
    assert verdict(summary.models[0]) == "ahead, with another model's help"
    assert headline(summary).startswith("Undecided")
    [games] = tmp_path.glob("arena/*/games.pgn")
    assert (
        "rule=collaborative" in games.read_text()
        and "rule collaborative" in (tmp_path / "report.html").read_text()
    )
    assert str(trained["moves"]) not in (tmp_path / "summary.json").read_text()
