"""A map of a model's last-layer hidden states."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from arena.engines import engine_name
from arena.evaluation import boards_after, whites_chances
from chessformer.model import Model
from pgn_pipeline.corpus import Corpus, Split
from pgn_pipeline.errors import InputError
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.rules.jit import Floats
from pgn_pipeline.rules.live import PLY_LIMIT
from pgn_pipeline.rules.sequences import Games

FEWEST_POSITIONS = 10
_DEPTH = 8
_PERPLEXITY = 30


@dataclass(frozen=True)
class Positions:
    """Positions from games that no model trained on."""

    games: Games  # the moves up to each
    fens: list[str]
    whites_chances: Floats
    judge: str  # where the chances come from


def held_out_games(corpus: Corpus, most: int) -> Games:
    games = corpus.only(Split.TEST).sample(most)
    if len(games.values) - len(games) < FEWEST_POSITIONS:
        raise InputError(
            f"{corpus.folder} has too few games to hold any out. Use a few hundred games or more."
        )
    return games


def held_out_positions(
    corpus: Corpus, count: int, stockfish: Path | None, *, seed: int = 0, progress: Progress = silent
) -> Positions:
    """Up to `count` positions of the test split, each after a move and with a move to come."""
    games = held_out_games(corpus, count)
    choices = np.minimum(games.lengths, PLY_LIMIT) - 1
    picks = np.random.default_rng(seed).choice(choices.sum(), min(count, choices.sum()), replace=False)
    ends = np.cumsum(choices)
    rows = np.searchsorted(ends, picks, side="right")
    openings = games.take(rows, ends[rows] - picks)
    boards = boards_after(openings)
    judge = f"{engine_name(stockfish)} at depth {_DEPTH}" if stockfish else "the count of material"
    return Positions(
        openings, [b.fen() for b in boards], whites_chances(boards, stockfish, _DEPTH, progress), judge
    )


def map_states(model: Model, positions: Positions, *, seed: int = 0) -> Floats:
    """A point in the plane for each position, by t-SNE."""
    from sklearn.manifold import TSNE  # takes a second to import

    states = model.hidden_states(positions.games)
    tsne = TSNE(perplexity=min(_PERPLEXITY, (len(states) - 1) / 3), max_iter=750, random_state=seed)
    return np.asarray(tsne.fit_transform(states))
