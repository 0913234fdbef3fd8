"""One training run, timed in a process of its own on one core, and then scored on held-out games."""

import importlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from chessformer.checkpoints import checkpoint_file, load_checkpoint
from chessformer.held_out import nats_per_ply
from chessformer.presets import Preset
from chessformer.training import read_metrics, train
from pgn_pipeline.corpus import Corpus, Split

HELD_OUT_GAMES, PARTS = 2000, 20


def timed_run(corpus: Path, folder: Path, preset: dict, minutes: float, *, seed=0, patch="") -> dict:
    """`patch` names functions of `prototype`, which the process calls first. Finished runs are reused."""
    saved = folder.with_name(folder.name + ".json")
    games = Corpus.open(corpus).fingerprint
    job = json.loads(
        json.dumps({"games": games, "preset": preset, "minutes": minutes, "seed": seed, "patch": patch})
    )
    if not saved.exists() or not job.items() <= json.loads(saved.read_text()).items():
        _in_a_process(corpus, folder, job | {"minutes": 1e-6})  # one step, so that the kernels are compiled
        process_seconds = _in_a_process(corpus, folder, job)
        saved.write_text(json.dumps(job | {"process_seconds": process_seconds} | _scored(corpus, folder)))
    return json.loads(saved.read_text())


def _in_a_process(corpus: Path, folder: Path, job: dict) -> float:
    shutil.rmtree(folder, ignore_errors=True)  # an old run would resume, and so be timed wrongly
    core, began = min(os.sched_getaffinity(0)), time.perf_counter()
    subprocess.run(
        [sys.executable, __file__, corpus, folder, json.dumps(job)],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        preexec_fn=lambda: os.sched_setaffinity(0, {core}),
        check=True,
    )
    return time.perf_counter() - began


def _scored(corpus: Path, folder: Path) -> dict:
    decoder, summary = (
        load_checkpoint(checkpoint_file(folder))[0],
        json.loads((folder / "training.json").read_text())["result"],
    )
    scores = {key: summary[key] for key in ("parameters", "steps", "passes", "seconds")}
    for name, split in (("validation", Split.VALIDATION), ("test", Split.TEST)):
        games = Corpus.open(corpus).only(split).sample(HELD_OUT_GAMES)
        parts = [games.take(rows) for rows in np.array_split(np.arange(len(games)), PARTS)]
        losses = [nats_per_ply(decoder, part) for part in parts]
        scores[name] = float(np.average(losses, weights=[len(part.values) for part in parts]))
        scores[f"{name}_margin"] = float(1.96 * np.std(losses, ddof=1) / PARTS**0.5)
    return scores | {"curve": [[line["seconds"], line["val_nats_per_ply"]] for line in read_metrics(folder)]}


def _train(corpus: str, folder: str, job: dict) -> None:
    for name in job["patch"].split():
        getattr(importlib.import_module("prototype"), name)()
    preset = Preset.model_validate(job["preset"])
    train(Corpus.open(corpus), folder, preset, minutes=job["minutes"], seed=job["seed"], device="cpu")


if __name__ == "__main__":
    _train(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
