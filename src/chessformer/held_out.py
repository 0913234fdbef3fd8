"""Loss on games that a model has not seen, in a unit that is the same for every tokenizer."""

import torch

from chessformer.batches import held_out_batches
from chessformer.decoder import TOKENIZERS, Decoder
from chessformer.objectives import Objective, next_token
from chessformer.presets import Architecture
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.rules.sequences import Games

_TOKENS_PER_PASS = 2048


@torch.no_grad()
def nats_per_ply(decoder: Decoder, games: Games, objective: Objective = next_token) -> float | None:
    """The negative log-probability of the games' text, with no legality mask, over their plies."""
    if not len(games):
        return None
    device = next(decoder.parameters()).device
    batches = held_out_batches(games, decoder.architecture, _TOKENS_PER_PASS)
    nats = sum(float(objective(decoder, torch.from_numpy(rows).to(device, torch.int64))) for rows in batches)
    return nats / len(games.values)


def tokens_per_ply(corpus: Corpus, architecture: Architecture) -> float:
    """How many tokens are predicted for a ply of these games, estimated from a sample of them."""
    sample = corpus.sample(2000, groups=1)
    tokens = TOKENIZERS[architecture.tokens].encode(sample)
    return (len(tokens.values) - len(tokens)) / len(sample.values)  # a game's first token is never predicted
