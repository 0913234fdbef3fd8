"""Loss on games that a model has not seen, in a unit that is the same for every tokenizer."""

import numpy as np
import torch

from chessformer.batches import held_out_batches, texts_of
from chessformer.decoder import Decoder
from chessformer.objectives import NEXT_TOKEN, Objective
from chessformer.presets import Architecture
from chessformer.samples import Samples
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.rules.sequences import Games

_TOKENS_PER_PASS = 2048


@torch.no_grad()
def nats_per_ply(decoder: Decoder, games: Games, objective: Objective = NEXT_TOKEN) -> float | None:
    """The negative log-probability of the games' text, with no legality mask, over their plies."""
    if not len(games):
        return None
    device, dice, nats = next(decoder.parameters()).device, np.random.default_rng(0), 0.0
    for rows in held_out_batches(games, decoder.architecture, _TOKENS_PER_PASS, objective):
        rolled = torch.from_numpy(dice.random(rows.shape, np.float32)).to(device)
        nats += float(objective.nats(decoder, torch.from_numpy(rows).to(device, torch.int64), rolled))
    return nats / len(games.values)


def tokens_per_ply(
    corpus: Corpus | Samples, architecture: Architecture, objective: Objective = NEXT_TOKEN
) -> float:
    """How many tokens are predicted for a ply of these games, estimated from a sample of them."""
    sample = corpus.sample(2000, groups=1)
    tokens = texts_of(sample, architecture, objective)
    return (len(tokens.values) - len(tokens)) / len(sample.values)  # a game's first token is never predicted
