"""A model's hidden states, layer by layer, and a map of the last."""

import numpy as np
from threadpoolctl import threadpool_limits
lazy from sklearn.cluster import KMeans
lazy from sklearn.manifold import TSNE

from arena.analysis.positions import Positions
from chessformer.model import Model
from pgn_pipeline.rules.jit import Floats, Ints

PINS = "ABCD"
_PERPLEXITY, _POINTS_FOR_ONE_THREAD = 30, 5000


def states_by_layer(model: Model, positions: Positions) -> dict[str, Floats]:
    """As the next move is about to be written. Each is [positions, channels]."""
    scorer, layers = model.scorer(model.games_at_once), dict[str, Floats]()
    scorer.prefixes.trace()
    for here, turns in positions.walk(model.games_at_once):
        scorer.hidden(turns)
        for name, states in scorer.prefixes.layers(turns.slots).items():
            if name not in layers:
                layers[name] = np.zeros((len(positions), states.shape[1]), np.float32)
            layers[name][here] = states.cpu().numpy()
    return layers


def map_states(states: Floats, seed: int) -> tuple[Floats, Ints]:
    """A point in the plane for each state, by t-SNE; and the state nearest the middle of each cluster."""
    tsne = TSNE(perplexity=min(_PERPLEXITY, (len(states) - 1) / 3), max_iter=750, random_state=seed)
    # Its threads meet thousands of times. On a busy machine, that made a map of seconds take minutes.
    with threadpool_limits(None if len(states) > _POINTS_FOR_ONE_THREAD else 1):
        points = np.asarray(tsne.fit_transform(states))
    pins = KMeans(len(PINS), n_init=3, random_state=seed).fit_transform(points).argmin(0)
    return points, pins[np.argsort(points[pins, 0])]
