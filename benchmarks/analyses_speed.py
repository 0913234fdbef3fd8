"""Each analysis at its full default size, through the command line, with no evaluation cached.

python benchmarks/analyses_speed.py runs/small runs/2013 --work runs/analyses --out FILE
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import get_args

import torch

from chessformer.devices import describe_hardware
from pgn_pipeline.folders import write_json
from transcendence.recipe import Analysis


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="a new folder for the analyses")
    parser.add_argument("--out", type=Path, help="a JSON file")
    options, seconds = parser.parse_args(), {}
    options.work.mkdir(parents=True)  # an old folder would resume, and so time nothing
    for kind in get_args(Analysis):
        arguments = ["--model", options.model, "--corpus", options.corpus, "--out", options.work / kind]
        cache, began = options.work / f"{kind}.sqlite", time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "transcendence", "analyze", kind, *arguments],
            env=os.environ | {"TRANSCEND_EVALUATIONS": str(cache)}, stderr=subprocess.DEVNULL, check=True,
        )  # fmt: skip
        seconds[kind] = round(time.perf_counter() - began, 1)
        print(f"{kind}: {seconds[kind]} s", flush=True)
    if options.out:
        write_json(options.out, {"hardware": describe_hardware(torch.device("cpu")), "seconds": seconds})


if __name__ == "__main__":
    main()
