"""Runs the default study on new seeds, each with nothing cached, and records its wall time and verdicts.

python benchmarks/default_study.py --work runs/seeds --out results/default-study
"""

import argparse
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run(seed: int, folder: Path) -> dict:
    folder.mkdir(parents=True)  # an old folder would resume, and so time nothing
    command = [
        Path(sys.executable).with_name("transcend"),
        "study",
        "--seed",
        str(seed),
        "--out",
        folder,
        "--json",
    ]
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        done = subprocess.run(
            command,
            env=os.environ | {"NUMBA_CACHE_DIR": cache, "TRANSCEND_EVALUATIONS": f"{cache}/evaluations"},
            stdout=subprocess.PIPE,
            check=True,
        )
        return {"wall_seconds": round(time.perf_counter() - began), **json.loads(done.stdout)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="where the studies run")
    parser.add_argument(
        "--out", type=Path, required=True, help="gets their summaries and the first one's figures"
    )
    parser.add_argument("--seeds", type=int, nargs="+", help="default: three, drawn now")
    options = parser.parse_args()

    seeds = options.seeds or [secrets.randbelow(10**6) for _ in range(3)]
    studies = [run(seed, options.work / str(seed)) for seed in seeds]
    figures, drawings = options.work / str(seeds[0]) / "figures", shutil.ignore_patterns("*.svg")
    shutil.copytree(figures, options.out, ignore=drawings, dirs_exist_ok=True)
    (options.out / "summary.json").write_text(json.dumps({"studies": studies}, separators=(",", ":")) + "\n")
    for study in studies:
        passed = sum(model["transcends"] for model in study["models"])
        print(f"seed {study['seed']}: {study['wall_seconds']} s, {passed} models transcend")


if __name__ == "__main__":
    main()
