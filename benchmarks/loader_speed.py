"""The loader's speed and memory on a corpus and on many copies of it, and how long training waits for it.

python benchmarks/loader_speed.py CORPUS --games 10000000 --out benchmarks/loader_speed.json
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from contextlib import closing
from pathlib import Path

import torch

from chessformer.batches import Cursor, training_batches
from chessformer.devices import describe_hardware, tuned_for_training
from chessformer.learner import Learner
from chessformer.presets import PRESETS
from chessformer.team import Team
from pgn_pipeline.corpus import Corpus, Split, shard_path, write_manifest
from pgn_pipeline.folders import write_json

TRAINING_SECONDS = 10


def repeated(corpus: Corpus, games: int, folder: Path) -> Corpus:
    shards = corpus.manifest["shards"] * -(-games // corpus.manifest["kept"])
    for number, shard in enumerate(shards):
        shard_path(folder, number).symlink_to((corpus.folder / shard["file"]).resolve())
    write_manifest(folder, [shard | {"file": shard_path(folder, n).name} for n, shard in enumerate(shards)])
    return Corpus.open(folder)


def one_epoch(corpus: Corpus, preset: str) -> dict:
    began, games = time.perf_counter(), corpus.only(Split.TRAINING)
    with closing(training_batches(games, PRESETS[preset].architecture, 2**16, 0, Cursor())) as batches:
        next(batches)
        first = time.perf_counter() - began
        next(cursor for _, cursor in batches if cursor.epoch)
    seconds, stored = time.perf_counter() - began, sum(group.games for group in corpus.groups())
    return {
        "preset": preset,
        "games": stored,
        "seconds_to_first_batch": first,
        "games_per_second": games.size().games / seconds,
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def share_waiting(corpus: Corpus) -> float:
    """Of the hungriest preset's time, after its first batch."""
    preset, waited = PRESETS["tiny"], 0.0
    learner = Learner(preset, Team(torch.device("cpu")))
    batches = training_batches(corpus, preset.architecture, preset.optimisation.batch_tokens, 0, Cursor())
    with closing(batches), tuned_for_training():
        learner.step(next(batches)[0], 0.1)
        end = time.perf_counter() + TRAINING_SECONDS
        while (began := time.perf_counter()) < end:
            batch = next(batches)[0]
            waited += time.perf_counter() - began
            learner.step(batch, 0.1)
    return waited / TRAINING_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Corpus.open)
    parser.add_argument("--games", type=int, default=10_000_000, help="in the large corpus")
    parser.add_argument("--out", type=Path, help="a JSON file")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as tenth, tempfile.TemporaryDirectory() as whole:
        small = repeated(options.corpus, options.games // 10, Path(tenth))
        large = repeated(options.corpus, options.games, Path(whole))
        # A process each, so that each has its own peak of memory.
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            epochs = pool.starmap(one_epoch, [(small, "tiny"), (large, "tiny"), (small, "paper-50m")], 1)
        results = {"epochs": epochs, "share_waiting": share_waiting(large)}
    print(*epochs, f"training waits {results['share_waiting']:.2%} of its time", sep="\n")
    if options.out:
        write_json(options.out, {"hardware": describe_hardware(torch.device("cpu"))} | results)


if __name__ == "__main__":
    main()
