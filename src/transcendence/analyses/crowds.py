"""Analyses of crowds, which need no model: their diversity, and the theory."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from arena.analysis.diversity import diversity_findings, diversity_table, usual_caps
from arena.analysis.estimates import mean_of
from arena.analysis.theory import TWO_EXPERTS, Crowd, gaussian_toy
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.errors import SettingError
from pgn_pipeline.folders import Json, digest
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.records import Table
from transcendence.analyses import defaults
from transcendence.analyses.saving import Models, fingerprints, saved, titled
from transcendence.wording import cap_title

_NOISES, _TOY_TEMPERATURES = (0.1, 0.3, 1), np.array([0, 0.1, 0.25, 0.5, 0.75, 1])
_COLD, _EXPERTS_SHOWN = 0.1, 5


def analyze_diversity(
    corpus: Corpus,
    out: Path | str,
    *,
    caps: Sequence[int] = (),
    models: Models | None = None,
    samples: int = defaults.ENTROPY_SAMPLES,
    seed: int = 0,
    progress: Progress = silent,
) -> Json:
    """The entropy of `samples` moves in each position that is common under all caps."""
    if samples < 2:
        raise SettingError(f"An entropy needs at least 2 moves, not {samples}.")
    within = {cap if corpus.cap is None else min(cap, corpus.cap) for cap in caps}
    chosen = sorted(within) or usual_caps(corpus)
    crowds = {"All games" if cap is None else cap_title(cap): corpus.capped(cap) for cap in chosen}
    named = {f"{title} (model)" if title in crowds else title: m for title, m in titled(models or {}).items()}

    def work() -> tuple[Table, Json]:
        table = diversity_table(crowds, named, samples, seed, progress)
        return table, {"findings": diversity_findings(table)}

    settings = {
        "corpus": corpus.fingerprint,
        "split": corpus.split and corpus.split.name,
        "caps": chosen,
        "models": fingerprints(named),
        "samples": samples,
        "seed": seed,
    }
    return saved("diversity", out, settings, work)


def analyze_theory(
    out: Path | str,
    *,
    crowd: Crowd = TWO_EXPERTS,
    repeats: int = defaults.TOY_REPEATS,
    seed: int = 0,
    progress: Progress = silent,
) -> Json:
    """A crowd's experts beside their average, at each temperature; and the paper's Gaussian toy."""
    if repeats < 1:
        raise SettingError(f"The toy needs at least one repeat, not {repeats}.")

    def work() -> tuple[Table, Json]:
        rows, gaussian = list[Json](), list[Json]()
        for noise in _NOISES:
            leads = []
            for repeat in range(repeats):
                accuracies, best = gaussian_toy(
                    noise, _TOY_TEMPERATURES, np.random.default_rng([seed, repeat])
                )
                leads.append(accuracies - best)
                rows += [
                    {
                        "noise": float(noise),
                        "repeat": repeat,
                        "temperature": t,
                        "accuracy": each,
                        "best_expert": best,
                    }
                    for t, each in zip(_TOY_TEMPERATURES, accuracies, strict=True)
                ]
                progress("the Gaussian toy", len(gaussian) * repeats + repeat + 1, len(_NOISES) * repeats)
            estimates = [mean_of(column) for column in np.array(leads).T]
            gaussian.append({"noise": noise, "temperatures": _TOY_TEMPERATURES.tolist(), "leads": estimates})
        found = {"crowd": _findings(crowd), "picture": _picture(crowd), "gaussian": gaussian}
        return pa.Table.from_pylist(rows), found

    tables = digest(*(table.tolist() for table in vars(crowd).values()))
    return saved("theory", out, {"tables": f"{tables:016x}", "repeats": repeats, "seed": seed}, work)


def _findings(crowd: Crowd) -> Json:
    temperatures = np.linspace(0, 1.5, 61).tolist()
    return {
        "best_expert": float(crowd.reward(crowd.experts).max()),
        "lead_at_1": crowd.lead(1),
        "lead_of_argmax": crowd.lead(0),
        "transcends_below": crowd.transcends_below(),
        "temperatures": temperatures,
        "rewards": [float(crowd.reward(crowd.imitator(t))) for t in temperatures],
    }


def _picture(crowd: Crowd) -> Json:
    """Of the position where a low temperature matters most."""
    average, cold = crowd.imitator(1), crowd.imitator(_COLD)
    position = int(np.abs(((cold - average) * crowd.rewards).sum(1) * crowd.weights).argmax())
    policies = {f"Expert {number}": each for number, each in enumerate(crowd.experts[:_EXPERTS_SHOWN], 1)}
    policies |= {"Average": average, f"Average at\ntemperature {_COLD}": cold}
    return {
        "position": position,
        "rewards": crowd.rewards[position].tolist(),
        "policies": {name: policy[position].tolist() for name, policy in policies.items()},
    }
