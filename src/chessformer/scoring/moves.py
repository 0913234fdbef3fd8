"""Scoring with one token a move."""

import math

import numpy as np
import torch
from torch import Tensor

from chessformer.decoder import Decoder
from chessformer.scoring.base import Pick, Scorer
from chessformer.tokenizers.base import Tokens, framed
from chessformer.tokenizers.move_head import PATH_INDEX, PATHS, PIECES, SEPARATOR
from chessformer.tokenizers.moves import MoveTokenizer
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.rules.moves import IDENTITY, NO_MOVE, PAWN, piece_of


class MoveScorer(Scorer):
    def __init__(self, decoder: Decoder, slots: int) -> None:
        super().__init__(decoder, slots)
        assert isinstance(decoder.tokenizer, MoveTokenizer)
        self.heads = [
            (head, head.path_vectors()) for head in (decoder.tokenizer.white, decoder.tokenizer.black)
        ]

    def prompts(self, turns: Turns) -> Tokens:
        return framed(turns.history(), SEPARATOR, closed=False)

    def move_log_probs(self, turns: Turns) -> Tensor:
        moves = turns.legal_moves()
        pieces = self.prefixes.tensor(np.maximum(piece_of(moves) - PAWN, 0))
        return self._log_probs(turns, PATH_INDEX[moves & IDENTITY]).gather(2, pieces[..., None])[..., 0]

    def write_move(self, turns: Turns, pick: Pick, *, legal: bool, guess: Tokens | None = None) -> Ints:
        if legal:
            return turns.legal_move(pick(self.move_log_probs(turns), turns, 0))
        moves = turns.legal_moves()
        every_path = np.tile(np.arange(len(PATHS)), (len(turns), 1))
        path, piece = np.divmod(pick(self._log_probs(turns, every_path).flatten(1), turns, 0), PIECES)
        written = (moves & IDENTITY == PATHS[path, None]) & (piece_of(moves) == PAWN + piece[:, None])
        return np.where(written.any(1), turns.legal_move(written.argmax(1)), NO_MOVE)

    def _log_probs(self, turns: Turns, paths: Ints) -> Tensor:
        """Of each of these paths with each piece: [rows, paths, PIECES]."""
        hidden, tensor = self.hidden(turns), self.prefixes.tensor
        out = hidden.new_empty(*paths.shape, PIECES)
        for side, (head, vectors) in enumerate(self.heads):
            if len(rows := np.flatnonzero(turns.plies % 2 == side)):
                states, asked = hidden[tensor(rows)], tensor(paths[rows])
                logits = head.path_logits(states, vectors)
                logits[:, PATH_INDEX[SEPARATOR]] = -math.inf
                pieces = head.piece_logits(states, asked)
                pieces -= torch.logsumexp(pieces, 2, keepdim=True)
                out[tensor(rows)] = logits.log_softmax(1).gather(1, asked)[..., None] + pieces
        return out
