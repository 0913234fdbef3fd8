"""The loader's speed and memory on many copies of a corpus, and how long a fast trainer waits for it.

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
from chessformer.devices import describe_hardware
from chessformer.presets import PRESETS
from pgn_pipeline.corpus import Corpus, Split, shard_path, write_manifest
from pgn_pipeline.folders import write_json

TRAINER_GAMES_PER_SECOND, TRAINER_SECONDS = 15_000, 20  # enough to pass through several pools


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
    """Of the time of a trainer that is only a pause, but takes games as fast as the target for an H100."""
    size, waited, whole = 32_768, 0.0, corpus.size()
    pause = size * whole.games / whole.plies / TRAINER_GAMES_PER_SECOND
    with closing(training_batches(corpus, PRESETS["fast-50m"].architecture, size, 0, Cursor())) as batches:
        next(batches)
        end = time.perf_counter() + TRAINER_SECONDS
        while (began := time.perf_counter()) < end:
            next(batches)
            waited += time.perf_counter() - began
            time.sleep(pause)
    return waited / TRAINER_SECONDS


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
    print(*epochs, f"a trainer waits {results['share_waiting']:.2%} of its time", sep="\n")
    if options.out:
        write_json(options.out, {"hardware": describe_hardware(torch.device("cpu"))} | results)


if __name__ == "__main__":
    main()
