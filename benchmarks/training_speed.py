"""Held-out loss against training time, for the paper's recipe, our prototype and ours. A core a run.

transcend filter 2013-dump.pgn.zst --out runs/2013
python benchmarks/training_speed.py runs/2013 --work runs/speed --out benchmarks

It takes about four hours, and goes on from the runs that --work holds. On a machine with cores to
spare, start several copies under `taskset`, each with other --groups.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import torch
from matplotlib.figure import Figure
from timed_run import timed_run

from chessformer.devices import describe_hardware
from chessformer.presets import PRESETS, Preset, transformer
from transcendence.figures.style import BLUE, GREEN, GREY, VERMILION, save, styled


@dataclass(frozen=True)
class Run:
    group: str
    name: str
    preset: Preset
    minutes: float
    patch: str = ""
    seed: int = 0


def varied(name: str, optimisation: dict | None = None, **architecture) -> Preset:
    preset = PRESETS[name]
    return preset.changed(
        architecture=preset.architecture.changed(**architecture),
        optimisation=preset.optimisation.changed(**optimisation or {}),
    )


def papers(minutes: float, layers: int, width: int, rate: float, rows: int) -> Run:
    network = transformer(layers, width, width // 32).model_dump()
    preset = varied("paper-tiny", {"rate": rate, "batch_tokens": 1023 * rows}, **network)
    return Run("paper", f"paper-{layers}x{width}-rate{rate:g}-rows{rows}-{minutes:g}min", preset, minutes)


PROTOTYPE = varied(
    "small",
    {
        "batch_tokens": 2048, "warmup_steps": 10, "decay_share": 0.6, "rate": 0.002, "gate_rate": 0.2,
        "table_rate": 0.06, "muon_rate": 0.02, "betas": (0.9, 0.99), "weight_decay": 0.03,
    },
    state=640, width=256, hidden=256, blocks=("recurrence", "mlp", "mlp"),
)  # fmt: skip
EVERY_PATCH = "like_lengths loop_over_plies plain_loss five_rounds"
MICRO, TINY = PRESETS["micro"], PRESETS["tiny"]
RUNS = [
    papers(10, 3, 96, 0.005, 1),
    papers(10, 3, 96, 0.0025, 1),
    papers(10, 3, 96, 0.005, 2),
    papers(10, 3, 64, 0.007, 1),
    papers(10, 4, 128, 0.003, 1),
    papers(60, 4, 128, 0.003, 2),
    papers(60, 4, 96, 0.005, 1),
    Run("prototype", "prototype-20min", PROTOTYPE, 20, EVERY_PATCH),
    *(Run("ours", f"micro-{s}s-seed{n}", MICRO, s / 60, seed=n) for s in (3.4, 5) for n in range(3)),
    *(Run("ours", f"tiny-{s}s-seed{seed}", TINY, s / 60, seed=seed) for s in (9, 30) for seed in range(3)),
    Run("ours", "small-10min", PRESETS["small"], 595 / 60),  # so that the whole process is within ten minutes
    Run("gains", "plain-loss", TINY, 0.5, "plain_loss"),
    Run("gains", "five-muon-rounds", TINY, 0.5, "five_rounds"),
    Run("gains", "like-lengths", TINY, 0.5, "like_lengths"),
    Run("gains", "like-lengths-and-a-loop", TINY, 0.5, "like_lengths loop_over_plies"),
    Run(
        "gains", "like-lengths-and-attention",
        varied("tiny", heads=4, blocks=("recurrence", "attention", "mlp")), 0.5, "like_lengths",
    ),
]  # fmt: skip


@styled
def loss_figure(results: dict[str, dict]) -> Figure:
    figure = Figure(figsize=(7.2, 4.2), layout="constrained")
    axes = figure.subplots()
    for group, label, colour, marker in [
        ("paper", "The paper's recipe, best setting", VERMILION, "s"),
        ("prototype", "Our prototype", GREEN, "^"),
        ("ours", "Ours", BLUE, "o"),
    ]:
        runs = sorted(
            (run for run in results.values() if run["group"] == group), key=lambda run: -run["validation"]
        )
        best = sorted({run["minutes"]: run for run in runs}.values(), key=lambda run: run["minutes"])
        best = [run for run in runs if run["seed"] == 0] if group == "ours" else best
        if not best:
            continue
        for run in best:
            axes.plot(*zip(*run["curve"], strict=True), color=colour, linewidth=0.8, alpha=0.4)
        ends = [(run["seconds"], run["test"], run["test_margin"]) for run in best]
        axes.errorbar(*zip(*ends, strict=True), color=colour, marker=marker, linestyle="none", label=label)
    axes.set(xscale="log", xlabel="Training time on one core", ylabel="Loss, nats a ply", ylim=(2, 7))
    axes.set_xticks(
        [3, 10, 30, 120, 600, 1200, 3600], ["3 s", "10 s", "30 s", "2 min", "10 min", "20 min", "1 h"]
    )
    axes.minorticks_off()
    axes.grid()
    axes.legend(loc="upper right")
    axes.set_title("Marks: test loss of finished runs. Lines: validation on the way.", fontsize=8, color=GREY)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="where the runs are kept")
    parser.add_argument("--groups", nargs="+", choices={run.group for run in RUNS}, help="default: all")
    parser.add_argument("--out", type=Path, help="a folder for training_speed.json and the figure")
    options = parser.parse_args()

    results = {}
    for run in RUNS:
        if run.group in (options.groups or [run.group]):
            folder, preset = options.work / run.name, run.preset.model_dump()
            result = timed_run(options.corpus, folder, preset, run.minutes, seed=run.seed, patch=run.patch)
            results[run.name] = {"group": run.group} | result
            print(
                f"{run.name}: validation {result['validation']:.3f}, test {result['test']:.3f} ± "
                f"{result['test_margin']:.3f}, {result['steps']:,} steps, {result['seconds']:.1f} s "
                f"({result['process_seconds']:.1f} s with Python's start and end)",
                flush=True,
            )
    if options.out:
        everything = {"hardware": describe_hardware(torch.device("cpu")), "runs": results}
        (options.out / "training_speed.json").write_text(json.dumps(everything, separators=(",", ":")) + "\n")
        save(loss_figure(results), options.out / "training_speed")


if __name__ == "__main__":
    main()
