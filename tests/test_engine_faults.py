"""Engines that misbehave on cue."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from arena import engines
from arena.engines import EngineError
from arena.measure import measure
from arena.players.base import RandomMover
from arena.players.specs import parse_player

# It plays the first legal move, except that it breaks down as told while it has faults left.
MOCK = """#!{python}
import os, pathlib, subprocess, sys, time
import chess
here = pathlib.Path(__file__).parent
child = subprocess.Popen(["sleep", "60"], **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL))
with (here / "pids").open("a") as file:
    print(os.getpid(), child.pid, file=file)
for words in map(str.split, sys.stdin):
    if words[0] == "position":
        board = chess.Board()
        for move in words[3:]:
            board.push_uci(move)
    answer = dict(uci="uciok", isready="readyok").get(words[0], "")
    if words[0] == "go":
        answer = "bestmove " + next(iter(board.legal_moves)).uci()
        if board.ply() >= {ply} and len(list(here.glob("fault-*"))) < {faults}:
            (here / f"fault-{{os.getpid()}}").touch()
            {fault}
    print(answer, flush=True)
"""
FAULTS = {
    "dies": "sys.exit(1)",
    "hangs": "time.sleep(60)",
    "plays an illegal move": "answer = 'bestmove a1h8'",
    "gives no move": "answer = 'bestmove (none)'",
    "talks nonsense": "answer = 'bestmove please'",
}


def mock(folder, fault, faults, ply=6):
    program = folder / "engine"
    program.write_text(MOCK.format(python=sys.executable, fault=FAULTS[fault], faults=faults, ply=ply))
    program.chmod(0o755)
    return f"uci:{program},depth=1"


def assert_all_ended(folder):
    pids, deadline = (folder / "pids").read_text().split(), time.monotonic() + 5
    while time.monotonic() < deadline:
        states = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True, text=True)
        assert not states.stderr
        if all(state.startswith("Z") for state in states.stdout.split()):
            return
    pytest.fail(f"Still running: {states.stdout}")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_engine_is_restarted_and_its_game_played_again(tmp_path, monkeypatch, caplog, fault):
    if fault == "hangs":
        monkeypatch.setattr(engines, "ANSWER_SECONDS", 3)
    engine = parse_player(mock(tmp_path, fault, 1))
    for name in ("faulty", "sound"):
        measure([RandomMover()], tmp_path / name, opponents=[engine], games=2)
    assert caplog.text.count("played again") == len(list(tmp_path.glob("fault-*"))) == 1
    assert (tmp_path / "faulty" / "games.pgn").read_text() == (tmp_path / "sound" / "games.pgn").read_text()
    assert_all_ended(tmp_path)


@pytest.mark.parametrize("ply", [0, 6])
def test_three_failures_in_a_row_stop_the_run(tmp_path, ply):
    engine = parse_player(mock(tmp_path, "dies", 99, ply))
    with pytest.raises(EngineError, match="3 failures in a row"):
        measure([RandomMover()], tmp_path / "out", opponents=[engine], games=1)
    assert len(list(tmp_path.glob("fault-*"))) == 3 and not list(tmp_path.glob("out/parts/*"))
    assert_all_ended(tmp_path)


def test_an_engine_that_never_says_uciok_is_ended_with_all_that_it_started(tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "ANSWER_SECONDS", 0.5)
    program = tmp_path / "wrapper"
    program.write_text(f"#!/bin/sh\nsleep 60 &\necho $$ $! > '{tmp_path}/pids'\nwait\n")
    program.chmod(0o755)
    with pytest.raises(EngineError, match="did not answer in time"):
        engines.launch(program)
    assert_all_ended(tmp_path)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_not_even_a_hung_engine_outlives_a_stopped_command(tmp_path, stop):
    command = [Path(sys.executable).with_name("transcend"), "arena", "random", "--out", tmp_path / "out"]
    options = ["--opponent", mock(tmp_path, "hangs", 1).replace("depth=1", "depth=20")]
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE) as process:
        while not any(tmp_path.glob("fault-*")):
            assert process.poll() is None
            time.sleep(0.01)
        os.kill(process.pid, stop)
        assert b"Stopped" in process.communicate(timeout=30)[1]
    assert_all_ended(tmp_path)
