"""The command line's contract, through the installed program."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer

from transcendence.cli import app

CLEAN = Path(__file__).parent / "cases" / "pgn" / "clean.pgn"


def run(*arguments, cwd=None):
    command = [Path(sys.executable).with_name("transcend"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


def answer(*arguments):
    done = run(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_filter_and_export(tmp_path):
    out = tmp_path / "my gámes"
    assert answer("filter", CLEAN, "--out", out).items() >= {"read": 3, "kept": 3, "skipped": {}}.items()
    lines = run("export", out, "--format", "jsonl").stdout.splitlines()
    assert len(lines) == 3 and json.loads(lines[0]).keys() >= {"white_elo", "black_elo", "result", "moves"}


def test_from_simulation_to_ratings(tmp_path):
    games, model, matches = (tmp_path / name for name in ("games", "model", "matches"))
    assert answer("simulate", "--out", games, "--games", 600)["kept"] == 600
    trained = answer(
        "train", games, "--out", model, "--preset", "tiny", "--max-elo", 100, "--steps", 5, "--mirrors"
    )
    assert json.loads((model / "_settings.json").read_text())["preset"]["optimisation"]["mirrors"]
    assert trained["steps"] == 5 and trained["parameters"] > 10**6 and trained["val_nats_per_ply"] > 0

    played = answer(
        "arena", model, "--out", matches, "--opponent", "random", "--opponent", "expert:habit,noise=0.75",
        "--temperature", 0.5, "--temperature", 1, "--games", 20,
    )  # fmt: skip
    assert [(m["temperature"], m["wins"] + m["draws"] + m["losses"]) for m in played["matches"]] == [
        (0.5, 20), (0.5, 20), (1, 20), (1, 20),
    ]  # fmt: skip
    assert played["moves"] > 80 and played["seconds"] > 0

    players = answer("rate", matches / "games.pgn", "--anchor", "expert:habit,noise=0.75=100")["players"]
    assert len(players) == 4 and players["expert:habit,noise=0.75"]["rating"] == 100
    assert players["random"]["low"] < players["random"]["rating"] < players["random"]["high"]
    assert players["random"].keys() >= {"glicko2", "rd"}

    states = answer(
        "analyze", "states", "--model", model, "--corpus", games, "--out", tmp_path / "map", "--positions", 30
    )
    assert states["positions"] == 30 and (tmp_path / "map" / "states.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["filter", "missing.pgn", "--out", "out"], "missing.pgn does not exist"),
        (["export", "."], "is not a corpus"),
        (["arena", "nobody", "--out", "out"], "'nobody' is neither"),
        (["arena", "random", "--out", "out", "--stockfish", "missing"], "no program missing"),
        (["rate", CLEAN, "--anchor", "1500"], "NAME=RATING"),
        (["study", "default", "--data", CLEAN], "takes no --data"),
        (["study", "real-games"], "--data"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(tmp_path, arguments, cause):
    done = run(*arguments, cwd=tmp_path)
    assert done.returncode == 1 and not done.stdout
    assert cause in done.stderr and "Traceback" not in done.stderr
    assert not any(tmp_path.iterdir())


def test_nowhere_to_keep_kernels_gets_a_message(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(CLEAN))
    monkeypatch.setenv("NUMBA_CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")  # as if read-only
    done = run("filter", CLEAN, "--out", tmp_path)
    assert "folder in NUMBA_CACHE_DIR" in done.stderr and "Traceback" not in done.stderr


def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert run("--version").stdout == f"{project['version']}\n"


def test_help_needs_no_heavy_library():
    code = "import sys, transcendence.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_option_has_help_and_shows_its_default():
    commands, seen = [typer.main.get_command(app)], 0
    while commands:
        command = commands.pop()
        commands += getattr(command, "commands", {}).values()
        for option in (each for each in command.params if not each.hidden):
            has_default = option.default is not None or isinstance(option.show_default, str)
            assert option.help and (option.required or has_default), (command.name, option.name)
            seen += 1
    assert seen > 100


def test_analyses_of_crowds_need_no_torch():
    code = "import sys, transcendence.analyses.crowds; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_papers_protocol_is_one_option(trained, stockfish, tmp_path):
    matches = answer("arena", trained["chars"], "--out", tmp_path, "--protocol", "paper", "--games", 1)[
        "matches"
    ]
    assert [match["opponent"] for match in matches] == [f"stockfish:level={n},ms=100" for n in (1, 3, 5)]
    assert all(
        m["player"].endswith("decoding=free,per=char") and m["first_try_legality"] < 1 for m in matches
    )
