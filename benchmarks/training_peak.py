"""Each preset's training speed, as games a second and as a share of the device's matrix-multiply peak.

python benchmarks/training_peak.py CORPUS --out benchmarks/training_peak.json
python benchmarks/training_peak.py CORPUS --device cuda --peak-tflops 989   # an H100 SXM's data sheet
"""

import argparse
import statistics
import time
from contextlib import closing
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from chessformer.batches import Cursor, training_batches
from chessformer.decoder import Decoder
from chessformer.devices import choose_device, describe_hardware, matmul_dtype, tuned_for_training
from chessformer.held_out import tokens_per_ply
from chessformer.learner import Learner, targets_in
from chessformer.objectives import next_token
from chessformer.presets import PRESETS, Preset
from chessformer.team import Team
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.folders import write_json

PAPERS_BATCH_TOKENS = 127_875
WARM_UP_STEPS, FEWEST_STEPS = 2, 5


def matmul_peak(device: torch.device) -> float:
    """The best of several large products, in the precision that training uses."""
    best = 0.0
    for side in (8192, 16384) if device.type == "cuda" else (1024, 2048, 4096):
        matrix = torch.randn(side, side, device=device).to(matmul_dtype(device))
        for _ in range(5):
            began = time.perf_counter()
            float((matrix @ matrix)[0, 0])
            best = max(best, 2 * side**3 / (time.perf_counter() - began))
    return best


def flops_per_token(preset: Preset, row: torch.Tensor) -> float:
    """The network's products as a CPU does them: most of attention's masked half, and Muon, do not count."""
    with FlopCounterMode(display=False) as counter:
        next_token(Decoder(preset.architecture), row).backward()
    return counter.get_total_flops() / row[:, 1:].numel()


def measure(preset: Preset, corpus: Corpus, device: torch.device, seconds: float, peak: float) -> dict:
    is_as_in_the_paper = device.type == "cuda" and preset.name == "paper-50m"
    size = PAPERS_BATCH_TOKENS if is_as_in_the_paper else preset.optimisation.batch_tokens
    learner, speeds = Learner(preset, Team(device), compiled=device.type == "cuda"), []
    with closing(training_batches(corpus, preset.architecture, size, 0, Cursor())) as batches:
        for _ in range(WARM_UP_STEPS):
            learner.step(next(batches)[0], 0.1)
        end = time.perf_counter() + seconds
        while (began := time.perf_counter()) < end or len(speeds) < FEWEST_STEPS:
            batch = next(batches)[0]
            learner.step(batch, 0.1)
            speeds.append(targets_in(batch) / (time.perf_counter() - began))
    flops, games = flops_per_token(preset, torch.from_numpy(batch[:1]).long()), corpus.size()
    tokens_per_game = tokens_per_ply(corpus, preset.architecture) * games.plies / games.games
    quartiles = statistics.quantiles(speeds)
    return {
        "batch_tokens": size,
        "games_per_second": [speed / tokens_per_game for speed in quartiles],
        "share_of_peak": [speed * flops / peak for speed in quartiles],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Corpus.open)
    parser.add_argument("--device", type=choose_device, default="cpu")
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=PRESETS)
    parser.add_argument("--seconds", type=float, default=8, help="of timed steps for each preset")
    parser.add_argument("--peak-tflops", type=float, help="default: measured here")
    parser.add_argument("--out", type=Path, help="a JSON file, which gets the quartiles of the steps")
    options = parser.parse_args()

    with tuned_for_training():
        peak = options.peak_tflops * 1e12 if options.peak_tflops else matmul_peak(options.device)
        print(f"peak: {peak / 1e12:.3g} TFLOP/s in {matmul_dtype(options.device)}")
        results = {}
        for name in options.presets:
            result = results[name] = measure(
                PRESETS[name], options.corpus, options.device, options.seconds, peak
            )
            low, share, high = result["share_of_peak"]
            print(
                f"{name}: {result['games_per_second'][1]:,.1f} games/s, {share:.0%} ({low:.0%} to {high:.0%})"
            )
    if {"paper-50m", "fast-50m"} <= results.keys():
        theirs, ours = (results[name]["games_per_second"][1] for name in ("paper-50m", "fast-50m"))
        print(f"fast-50m takes {ours / theirs:.1f} times the games a second of paper-50m.")
        print("The targets on an H100 are 5 times, with paper-50m at 45% of peak.")
    if options.out:
        write_json(
            options.out, {"hardware": describe_hardware(options.device), "peak": peak, "presets": results}
        )


if __name__ == "__main__":
    main()
