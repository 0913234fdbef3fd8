import json
import re

import chess
import pyarrow.parquet as pq
import pytest

from arena.players.specs import parse_player
from arena.simulate import Member, simulate
from pgn_pipeline.errors import FolderError, InputError, SettingError
from pgn_pipeline.export import export
from transcendence import study
from transcendence.recipe import load_recipe
from transcendence.recipe_files import built_in_recipes
from transcendence.study import run_study, study_cost

TOY_CROWD = {
    "description": "<script>alert(1)</script>",
    "crowd.players": ["expert:habit", "expert:habit,noise=1", "expert:habit,noise=0.5"],
    "crowd.cap_ranks": [1, 3],
    "crowd.games": 1500,
    "crowd.rating_games": 30,
    "training.steps": 20,
    "training.architecture": {"state": 32, "width": 16, "hidden": 16},
    "arena.temperatures": [],
    "arena.games": 6,
    "report.positions": 40,
    "report.analyses": ["favor", "states"],
}


def test_a_simulated_study_runs_without_stockfish_and_then_skips_its_stages(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(study, "find_stockfish", lambda given: None)
    monkeypatch.setattr("arena.measure.find_stockfish", lambda given: None)
    monkeypatch.setattr("transcendence.analyses.states.find_stockfish", lambda given: None)
    recipe = load_recipe("default", TOY_CROWD)
    summary = run_study(recipe, tmp_path)
    assert "apt install stockfish" in caplog.text

    saved = json.loads((tmp_path / "summary.json").read_text())
    assert [model["best_in_data"]["player"] for model in saved["models"]] == [
        "expert:habit,noise=1",
        "expert:habit",
    ]
    for model in saved["models"]:
        assert (tmp_path / model["checkpoint"]).is_file()
        assert [row["temperature"] for row in model["ratings"]] == [0.001, 1]
        assert model["curve"][-1]["val_nats_per_ply"] == model["training"]["val_nats_per_ply"]
        direct = model["ratings"][0]["direct_match"]
        assert direct["wins"] + direct["draws"] + direct["losses"] == 1000
        assert direct["opponent"] == model["best_in_data"]["player"]
    weakest, strongest = summary.models
    assert weakest.training.games < strongest.training.games / 2
    assert not strongest.transcends and strongest.at(0.001).lead.high < 0

    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "weak, and chosen to be learnable" in page and "Stockfish was not found" in page
    assert "<script>alert" not in page and list(summary.analyses) == ["states"]

    stages = []
    assert run_study(recipe, tmp_path, progress=lambda *at: stages.append(at)) == summary
    assert stages == []
    with pytest.raises(FolderError, match="seed was 0"):
        run_study(recipe.changed(seed=1), tmp_path)


@pytest.fixture(scope="module")
def whole_study(tmp_path_factory):
    changes = TOY_CROWD | {
        "crowd.players": ["expert:habit,noise=0.8"],
        "crowd.cap_ranks": [1],
        "crowd.games": 12_000,
        "training.steps": 350,
        "training.optimisation.mirrors": True,
        "training.architecture": {"state": 384, "width": 128},
        "report.analyses": ["favor", "board", "humans", "diversity", "states", "theory"],
        "report.depth": 2,
    }
    folder = tmp_path_factory.mktemp("study")
    return folder, run_study(load_recipe("default", changes), folder)


@pytest.mark.parametrize("width", [390, 1280])
def test_the_report_in_a_browser(whole_study, stockfish, browser, width):
    folder, page, trouble = whole_study[0], browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: trouble.append(dialog.dismiss()))
    page.on("request", lambda request: request.url.endswith("report.html") or trouble.append(request))
    page.goto((folder / "report.html").as_uri())
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) == 9 and all(0 < each < 800 if width < 640 else each > 1200 for each in widths)
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    rows = pq.read_table(folder / "states" / "states.parquet").to_pylist()
    for dot in (3, 17):
        page.locator("#states-map circle").nth(dot).hover(force=True)
        drawn = page.eval_on_selector_all(
            "#states-board use", "all => all.map(u => [u.x.baseVal.value, u.y.baseVal.value, u.href.baseVal])"
        )
        assert {(x // 45 + 56 - 8 * (y // 45), name) for x, y, name in drawn} == {
            (square, f"#{chess.COLOR_NAMES[piece.color]}-{chess.piece_name(piece.piece_type)}")
            for square, piece in chess.Board(rows[dot]["fen"]).piece_map().items()
        }
    assert page.locator("#states-pins svg").count() == 4 and not trouble


def test_a_model_that_hears_the_crowds_majority_transcends(whole_study):
    [model] = whole_study[1].models
    assert model.transcends
    assert model.at(1).lead.high < 0 < model.at(0.001).lead.low


def test_the_paper_recipe_is_the_papers(stockfish, monkeypatch):
    monkeypatch.setattr("transcendence.cost._seconds_per_token", lambda *_: 0)  # toy studies time theirs
    recipe = load_recipe("paper")
    cost = study_cost(recipe)
    assert (cost.parameters, cost.tokens, cost.games) == (50_888_704, 100_000 * 125 * 1023, 3 * 8 * 300)
    assert recipe.data.caps == [1000, 1300, 1500]


def test_the_paper_recipe_at_toy_size(stockfish, tmp_path, caplog):
    crowd = [Member(parse_player("expert:habit,noise=0.5"), rating) for rating in (900, 1200, 1400)]
    (tmp_path / "games.pgn").write_text("".join(export(simulate(crowd, tmp_path / "crowd", 400), "pgn")))
    changes = {
        "data.paths": [str(tmp_path / "games.pgn")],
        "training.steps": 2,
        "training.optimisation.batch_tokens": 2046,
        "training.architecture": {"blocks": ["attention", "mlp"], "width": 16, "hidden": 16},
        "arena.temperatures": [],
        "arena.games": 1,
        "report.positions": 20,
        "report.analyses": ["humans"],
    }
    with caplog.at_level("INFO", "transcendence"):
        summary = run_study(load_recipe("paper", changes), tmp_path / "out")
    assert "Expected cost" in caplog.text
    assert (summary.tokens, summary.decoding, summary.temperature_per) == ("chars", "free", "char")
    assert [model.cap for model in summary.models] == [1000, 1300, 1500]
    for model in summary.models:
        row = model.at(1)
        assert [match.forfeits for match in row.matches] == [1, 1, 1]
        assert row.rating is None and row.high is not None and row.glicko2 < 1500
        assert model.best_in_data.player is None and not model.transcends
    assert str(tmp_path) not in (tmp_path / "out" / "summary.json").read_text()

    with pytest.raises(InputError, match="rated 500 or less"):
        run_study(load_recipe("paper", changes | {"data.caps": [500, 1500]}), tmp_path / "other")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"training.stepz": 5}, "training.stepz is not a key. Did you mean steps?"),
        ({"training.steps": "many"}, "training.steps is 'many'"),
        ({"training.optimisation.rat": 1}, "training.optimisation.rat is not a key. Did you mean rate?"),
        ({"training.preset": "huge"}, "no preset 'huge'"),
        ({"arena.temperatures": [1, -1]}, "arena.temperatures.1 is -1"),
        ({"arena.match_games": 999}, "arena.match_games is 999"),
        ({"crowd.cap_ranks": [7]}, "cap_ranks goes up to 7"),
        ({"data.caps": [1000]}, "either a [data] table"),
        ({"seed.value": 1}, "seed is not a table"),
    ],
)
def test_a_recipes_errors_name_the_key(changes, message):
    with pytest.raises(SettingError, match=re.escape(message)):
        load_recipe("default", changes)


def test_a_recipe_saved_on_windows_finds_its_games_beside_it(tmp_path):
    (tmp_path / "mine.toml").write_bytes('\ufeff[data]\r\ncaps = [1200]\r\npaths = ["é.pgn"]\r\n'.encode())
    assert load_recipe(tmp_path / "mine.toml").data.paths == [str(tmp_path / "é.pgn")]
    assert {load_recipe(name).seed for name in built_in_recipes()} == {0}


def test_a_recipes_own_keys_come_before_its_protocols():
    plan = load_recipe("paper", {"arena.decoding": "legal"}).arena
    assert plan.decoding == "legal"
    assert plan.opponents == [f"stockfish:level={level},ms=100" for level in (1, 3, 5)]
