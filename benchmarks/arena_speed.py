"""How fast the arena plays, beside the paper's way of playing on the same cores and weights.

python benchmarks/arena_speed.py runs/2013 runs/tiny --out benchmarks/arena_speed.json

The first argument is a corpus of real games and the second a trained `tiny` model. It takes ten minutes.

No trained `paper-50m` is at hand, and an untrained one forfeits at once or plays on to move 90. So for games
of ordinary length its whole network runs, but its choices are steered along real games' text. Both ways of
playing get the same games, and every first try is legal. The model then also plays Stockfish unsteered.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from arena.players.base import Player
from arena.players.model import ModelPlayer
from arena.referee import Pairings, play_games
from chessformer.blocks import Span
from chessformer.checkpoints import save_checkpoint
from chessformer.decoder import Decoder
from chessformer.decoding import Sampling
from chessformer.devices import describe_hardware
from chessformer.linear import Linear
from chessformer.model import Model
from chessformer.presets import PRESETS
from chessformer.scoring.base import MOST_PICKS
from chessformer.tokenizers.chars import IDS
from pgn_pipeline.corpus import Corpus, Split
from pgn_pipeline.folders import write_json
from pgn_pipeline.rules.live import PLY_LIMIT, Turns
from pgn_pipeline.rules.moves import NO_MOVE
from pgn_pipeline.rules.sequences import Games, movetext

GAMES, PAPERS_MOVES, ROUNDS = 96, 10, 2


def script_of(turns: Turns) -> np.ndarray:
    """The real game that each turn follows."""
    return turns.games.seeds[turns.slots]


class Script(Player):
    """Plays real games' moves, and resigns where they end."""

    name = "script"

    def __init__(self, games: Games) -> None:
        self.moves = games.padded(NO_MOVE, PLY_LIMIT)

    def choose(self, turns):
        return self.moves[script_of(turns), turns.plies]


@dataclass(frozen=True)
class Steered(Sampling):
    """Samples as usual, and then takes the real game's character instead."""

    spelling: np.ndarray | None = None  # [games, plies, characters]

    def _pick(self, attempt, scores, turns, step):
        super()._pick(attempt, scores, turns, step)
        return self.spelling[script_of(turns), turns.plies, step]


class SteeredModel(ModelPlayer):
    def __init__(self, model: Model, decoding: str, games: Games) -> None:
        spelling = np.full((len(games), PLY_LIMIT, MOST_PICKS), IDS[ord(" ")])
        for game, text in enumerate(movetext(games, numbered=False)):
            for ply, word in enumerate(text.tobytes().split()[:PLY_LIMIT]):
                spelling[game, ply, : len(word)] = IDS[list(word)]
        super().__init__(model, Steered(1, decoding, "char", spelling))
        self.script, self.moves_made = Script(games), []

    def choose(self, turns):
        moves = self.script.choose(turns)
        if (going := moves != NO_MOVE).any():
            assert (super().choose(turns[going]) & 0xFFF == moves[going] & 0xFFF).all()
            self.moves_made.append(int(going.sum()))
        return moves


def ours(model: Model, decoding: str, games: Games) -> float:
    player, numbers, began = SteeredModel(model, decoding, games), np.arange(len(games)), time.perf_counter()
    play_games([player, Script(games)], Pairings(numbers % 2, 1 - numbers % 2, numbers), "benchmark")
    return sum(player.moves_made) / (time.perf_counter() - began)


@torch.no_grad()
def the_papers(model: Model, games: Games, round_: int) -> float:
    """A game at a time, no cache and ten characters a move, at even quantiles of the games' plies."""
    plies = np.concatenate([np.arange(length) for length in np.minimum(games.lengths, PLY_LIMIT)])
    chosen = np.argsort(plies, kind="stable")[
        ((np.arange(PAPERS_MOVES) + (round_ + 0.5) / ROUNDS) / PAPERS_MOVES * len(plies)).astype(int)
    ]
    rows = np.cumsum(plies == 0)[chosen] - 1
    prompts = model.scorer(1).prompts(Turns.following(games.take(rows, plies[chosen])))
    fast, Linear.forward, began = Linear.forward, nn.Linear.forward, time.perf_counter()
    for prompt in prompts:
        tokens = torch.as_tensor(prompt, dtype=torch.int64)[None]
        for _ in range(MOST_PICKS):
            hidden = model.decoder(Span(tokens, torch.arange(tokens.shape[1])[None]))
            chances = model.decoder.tokenizer.logits(hidden[:, -1]).softmax(1)
            tokens = torch.cat([tokens, torch.multinomial(chances, 1)], 1)
    Linear.forward = fast
    return PAPERS_MOVES / (time.perf_counter() - began)


def command(*arguments: object) -> dict:
    """`transcend arena`, from its start to its end."""
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0], file=sys.stderr)"
    program = f"import atexit, sys; atexit.register(lambda: {peak}); import transcendence.__main__"
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", program, "arena", *map(str, arguments), "--out", out, "--json"],
            capture_output=True, text=True, check=True,
        )  # fmt: skip
        seconds, report = time.perf_counter() - began, json.loads(done.stdout)
    games = sum(match["wins"] + match["draws"] + match["losses"] for match in report["matches"])
    return {
        "games": games, "seconds": seconds, "games_a_second": games / seconds,
        "moves_a_second_of_play": report["moves"] / report["seconds"],
        "peak_mib": int(done.stderr.split()[-1]) / 1024,
    }  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("tiny", type=Path)
    parser.add_argument("--model", type=Path, help="a character model; default: paper-50m, untrained")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    games = Corpus.open(options.corpus).only(Split.TEST).sample(GAMES)
    results = {"hardware": describe_hardware(torch.device("cpu")), "plies_a_game": games.lengths.mean()}

    def record(name: str, found: object) -> None:
        results[name] = found
        print(name, found, flush=True)
        if options.out:
            write_json(options.out, results)

    crowd = "expert:material,noise=0.4", "--opponent", "expert:habit,noise=0.5", "--games", 20_000
    command(options.tiny, "--opponent", crowd[0], "--games", 2)  # so that the kernels are compiled
    record("simulated", [command(*crowd) for _ in range(ROUNDS)])
    record("tiny", command(options.tiny, *crowd[1:3], "--games", 10_000))
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = options.model or Path(folder, "untrained.safetensors")
        if not options.model:
            save_checkpoint(checkpoint, Decoder(PRESETS["paper-50m"].architecture), {})
        model = Model.load(checkpoint, "cpu")
        ours(model, "legal", games.take(np.arange(2), np.full(2, 4)))  # loads the kernels
        rounds = [
            {"paper": the_papers(model, games, n), **{d: ours(model, d, games) for d in ("free", "legal")}}
            for n in range(ROUNDS)
        ]
        papers = statistics.harmonic_mean(each["paper"] for each in rounds)
        record("moves_a_second", rounds)
        record("ratios", {way: [each[way] / papers for each in rounds] for way in ("free", "legal")})
        record("by_itself", command(checkpoint, "--opponent", "stockfish:level=0,depth=1", "--games", 64))


if __name__ == "__main__":
    main()
