"""One training run, timed in a process of its own on one core, and then scored on held-out games."""

import importlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

HELD_OUT_GAMES, PARTS = 2000, 20


def timed_run(corpus: Path, folder: Path, preset: dict, minutes: float, *, seed=0, patch="") -> dict:
    """`patch` names functions of `prototype`, which the process calls first. Finished runs are reused."""
    saved = folder.with_name(folder.name + ".json")
    job = {"preset": preset, "minutes": minutes, "seed": seed, "patch": patch}
    if not saved.exists():
        folder.mkdir(parents=True)  # an old folder would resume, and so be timed wrongly
        core = min(os.sched_getaffinity(0))
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, __file__, corpus, folder, json.dumps(job)],
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            preexec_fn=lambda: os.sched_setaffinity(0, {core}),
            check=True,
        )
        process_seconds = time.perf_counter() - began
        saved.write_text(json.dumps(job | {"process_seconds": process_seconds} | _scored(corpus, folder)))
    result = json.loads(saved.read_text())
    if (result["minutes"], result["seed"]) != (minutes, seed):
        sys.exit(f"{saved} is of another run. Choose another --work folder.")
    return result


def _scored(corpus: Path, folder: Path) -> dict:
    import numpy as np

    from chessformer.held_out import nats_per_ply
    from chessformer.model import Model
    from chessformer.training import read_metrics
    from pgn_pipeline.corpus import Corpus, Split

    decoder, summary = (
        Model.load(folder).decoder,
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
    from chessformer.presets import Preset
    from chessformer.training import train
    from pgn_pipeline.corpus import Corpus

    for name in job["patch"].split():
        getattr(importlib.import_module("prototype"), name)()
    preset = Preset.model_validate(job["preset"])
    train(Corpus.open(corpus), folder, preset, minutes=job["minutes"], seed=job["seed"], device="cpu")


if __name__ == "__main__":
    _train(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
