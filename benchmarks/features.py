"""Every feature, through the command and through the library, on a small input and a large one.

python benchmarks/features.py GAMES.pgn.zst --work runs/features --out benchmarks/features.json

GAMES needs 100,000 games or so. The library is timed in a process that is already warm, so the two differ by
what a command spends on starting. Stockfish's evaluations are never cached.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# Lazy, because a command's peak memory would count that of the process which starts it.
lazy import httpx

lazy from arena.gates import learn_gate
lazy from arena.measure import measure
lazy from arena.players.specs import parse_player
lazy from arena.ratings.files import rate_files
lazy from arena.simulate import DEFAULT_CROWD, rated_crowd, simulate
lazy from arena.uci import serve
lazy from chessformer.devices import choose_device, describe_hardware
lazy from chessformer.model import Model
lazy from chessformer.training import train
lazy from pgn_pipeline.corpus import Corpus
lazy from pgn_pipeline.export import export
lazy from pgn_pipeline.filtering import filter_games
lazy from pgn_pipeline.folders import write_json
lazy from transcendence import analyses
lazy from transcendence.play.games import opponents_in
lazy from transcendence.play.server import make_app
lazy from transcendence.recipe import load_recipe
lazy from transcendence.study import run_study

TRANSCEND = [sys.executable, "-m", "transcendence"]
OPENING = ["e2e4", "e7e5", "g1f3", "b8c6", "f1b5", "a7a6", "b5a4", "g8f6", "e1g1", "f8e7"]
QUICK_STUDY = {
    "crowd.players": ["expert:habit,noise=0.5"], "crowd.cap_ranks": [1], "crowd.games": 2000,
    "crowd.rating_games": 10, "training.preset": "micro", "arena.temperatures": [], "arena.games": 10,
    "report.analyses": [],
}  # fmt: skip


class Feature(NamedTuple):
    unit: str
    sizes: tuple[int, int]
    command: str  # run in the work folder, with {n} the size and {out} a new folder
    call: Callable[[int, Path], object]


def uci_lines(moves: int) -> list[str]:
    turns = (" ".join(OPENING[: n % len(OPENING)]) for n in range(moves))
    return [line for turn in turns for line in (f"position startpos moves {turn}\n", "go\n")]


def ask_page(client, moves: int) -> None:
    for n in range(moves):
        assert client.post("/reply", json={"moves": OPENING[: n % len(OPENING)]}).status_code == 200


def arena(player: str, opponent: str) -> tuple[str, Callable[[int, Path], object]]:
    return (
        f"arena {player} --opponent {opponent} --games {{n}} --out {{out}}",
        lambda n, out: measure([parse_player(player)], out, opponents=[parse_player(opponent)], games=n),
    )


def analysis(kind: str, needs_games: bool) -> tuple[str, Callable[[int, Path], object]]:
    def call(n: int, out: Path) -> object:
        inputs = Model.load("shipped"), *[Corpus.open("100000")] * needs_games
        return getattr(analyses, f"analyze_{kind}")(*inputs, out, positions=n)

    corpus = " --corpus 100000" * needs_games
    return f"analyze {kind} --model shipped{corpus} --positions {{n}} --out {{out}}", call


FEATURES = {
    "filter": Feature(
        "games", (1000, 100_000), "filter {n}.pgn --out {out}", lambda n, out: filter_games([f"{n}.pgn"], out)
    ),
    "export": Feature(
        "games", (1000, 100_000), "export {n}", lambda n, _: sum(map(len, export(Corpus.open(str(n)), "pgn")))
    ),
    "simulate": Feature(
        "games", (100, 20_000), "simulate --games {n} --out {out}",
        lambda n, out: simulate(rated_crowd([*map(parse_player, DEFAULT_CROWD)]), out, n),
    ),
    "train": Feature(
        "steps", (1, 100), "train 100000 --preset micro --steps {n} --out {out}",
        lambda n, out: train(Corpus.open("100000"), out, "micro", steps=n),
    ),
    "gate": Feature(
        "positions", (100, 10_000), "gate micro --large shipped --corpus 100000 --positions {n} --out {out}",
        lambda n, out: learn_gate(
            Model.load("micro"), Model.load("shipped"), Corpus.open("100000"), out, positions=n
        ),
    ),
    "arena, experts": Feature("games", (10, 10_000), *arena("expert:habit", "random")),
    "arena, a model": Feature("games", (10, 500), *arena("shipped", "random")),
    "arena, Stockfish": Feature("games", (2, 100), *arena("expert:material", "stockfish:level=0,depth=1")),
    "rate": Feature(
        "games", (100, 50_000), "rate match-{n}/games.pgn", lambda n, _: rate_files([f"match-{n}/games.pgn"])
    ),
    "uci": Feature(
        "moves", (1, 300), "uci shipped",
        lambda n, _: serve(Path("shipped"), uci_lines(n), len, temperature=None),
    ),
    "play": Feature(
        "moves", (1, 200), "play --no-browser",
        lambda n, _: ask_page(make_app(opponents_in(Path("shipped")), None).test_client(), n),
    ),
    "analyze favor": Feature("positions", (10, 100), *analysis("favor", False)),
    "analyze board": Feature("positions", (10, 200), *analysis("board", False)),
    "analyze humans": Feature("positions", (10, 200), *analysis("humans", True)),
    "analyze states": Feature("positions", (10, 200), *analysis("states", True)),
    "analyze diversity": Feature(
        "games", (1000, 100_000), "analyze diversity --corpus {n} --cap 3000 --out {out}",
        lambda n, out: analyses.analyze_diversity(Corpus.open(str(n)), out, caps=[3000]),
    ),
    "analyze theory": Feature(
        "repeats", (1, 5), "analyze theory --repeats {n} --out {out}",
        lambda n, out: analyses.analyze_theory(out, repeats=n),
    ),
    "study": Feature(
        "steps", (1, 50),
        "study --out {out} --set training.steps={n} "
        + " ".join("--set " + shlex.quote(f"{key}={value}") for key, value in QUICK_STUDY.items()),
        lambda n, out: run_study(load_recipe("default", QUICK_STUDY | {"training.steps": n}), out),
    ),
}  # fmt: skip


def prepare(games: Path) -> None:
    for n in FEATURES["filter"].sizes:
        subprocess.run([*TRANSCEND, "filter", games, "--limit", str(n), "--out", str(n)], check=True)
        with Path(f"{n}.pgn").open("wb") as file:
            subprocess.run([*TRANSCEND, "export", str(n)], stdout=file, check=True)
    for n in FEATURES["rate"].sizes:
        run(f"arena expert:habit,noise=0.6 --opponent random --games {n} --out match-{n}")
    run("train 100000 --preset micro --steps 20 --out micro")


def run(command: str, moves: int = 0) -> float:
    """Returns the peak memory, in MiB."""
    words = shlex.split(command)
    shown = subprocess.PIPE if words[0] == "play" else subprocess.DEVNULL
    with subprocess.Popen(
        [*TRANSCEND, *words], stdin=subprocess.PIPE, stdout=shown, stderr=subprocess.DEVNULL, text=True
    ) as process:
        if words[0] == "uci":
            process.stdin.writelines(uci_lines(moves))
        process.stdin.close()
        if words[0] == "play":
            try:
                with httpx.Client(base_url=process.stdout.readline().split()[4], trust_env=False) as client:
                    ask_page(client, moves)
            finally:
                process.terminate()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: transcend {command}")
    return usage.ru_maxrss / 1024


def timed(work: Callable[[Path], object]) -> tuple[float, object]:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        os.environ["TRANSCEND_EVALUATIONS"], began = (
            str(Path(folder, "cache").absolute()),
            time.perf_counter(),
        )
        result = work(Path(folder, "out"))
        return round(time.perf_counter() - began, 3), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("games", type=lambda text: Path(text).absolute())
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=FEATURES)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--out", type=lambda text: Path(text).absolute())
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    os.chdir(options.work)
    prepare(options.games)

    repeats, rows = range(options.repeats), {}
    help_seconds = [timed(lambda _: run("--help"))[0] for _ in range(5)]
    jobs = [(name, FEATURES[name], n) for name in options.only for n in FEATURES[name].sizes]
    for name, feature, n in jobs:
        runs = [timed(lambda out, f=feature, n=n: run(f.command.format(n=n, out=out), n)) for _ in repeats]
        seconds, memory = zip(*runs, strict=True)
        rows[name, n] = {
            "feature": name,
            "size": f"{n:,} {feature.unit}",
            "command": seconds,
            "mib": round(max(memory)),
        }
    for (name, n), row in rows.items():
        call, is_first = FEATURES[name].call, n == FEATURES[name].sizes[0]
        runs = [timed(lambda out, call=call, n=n: call(n, out)) for _ in range(is_first + options.repeats)]
        row["library"] = [seconds for seconds, _ in runs[is_first:]]
        print(*row.values(), sep=" | ", flush=True)
    print("--help |", help_seconds)
    if options.out:
        hardware = describe_hardware(choose_device())
        write_json(options.out, {"hardware": hardware, "help": help_seconds, "features": [*rows.values()]})


if __name__ == "__main__":
    main()
