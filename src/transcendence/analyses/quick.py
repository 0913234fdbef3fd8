"""The analyses of a study, at a size that adds little to its time."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from arena.analysis.positions import FEWEST_POSITIONS, MOST_POSITIONS
from arena.engines import EngineError
from chessformer.model import Model
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.errors import InputError
from pgn_pipeline.folders import Json
from pgn_pipeline.progress import Progress
from transcendence import analyses
from transcendence.recipe import Recipe

_log = logging.getLogger(__name__)


def quick_analyses(
    models: Mapping[str, Model], corpus: Corpus, caps: Sequence[int], recipe: Recipe, out: Path,
    stockfish: Path | None, progress: Progress,
) -> tuple[dict[str, Json], dict[str, str]]:  # fmt: skip
    """Those that the recipe asks for, and the reasons of any that failed."""
    plan, cold = recipe.report, recipe.arena.temperature

    def share(of_the_map: float) -> int:
        return min(MOST_POSITIONS, max(FEWEST_POSITIONS, round(of_the_map * plan.positions)))

    judged: dict[str, Any] = {"depth": plan.depth, "stockfish": stockfish}
    steps: dict[str, Callable[..., Json]] = {
        "favor": partial(
            analyses.analyze_favor, models, temperatures=[cold, 1], positions=share(0.25), **judged
        ),
        "board": partial(
            analyses.analyze_board,
            list(models.values())[-1],
            temperatures=[cold, 0.5, 1],
            boards_found=1,
            positions=share(0.25),
            **judged,
        ),
        "humans": partial(
            analyses.analyze_humans,
            models,
            corpus,
            temperatures=[cold, 0.5, 1],
            positions=plan.compared_positions or share(0.4),
            **judged,
        ),
        "diversity": partial(analyses.analyze_diversity, corpus, caps=caps),
        "states": partial(
            analyses.analyze_states,
            models,
            corpus,
            positions=plan.positions,
            probe_positions=share(4),
            **judged,
        ),
        "theory": partial(analyses.analyze_theory, repeats=3),
    }
    found, left_out = dict[str, Json](), dict[str, str]()
    for kind in dict.fromkeys(plan.analyses):
        try:
            if stockfish or kind not in ("favor", "board", "humans"):
                found[kind] = steps[kind](out / kind, seed=recipe.seed, progress=progress)
        except (InputError, EngineError) as error:  # the verdict should not be lost with it
            _log.warning("The report leaves out the analysis %s. %s", kind, error)
            left_out[kind] = str(error).replace(str(out), out.name)
    return found, left_out
