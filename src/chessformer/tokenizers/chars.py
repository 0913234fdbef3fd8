"""The paper's tokens: the 32 characters of `;1.e4 e5 2.Nf3`."""

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from chessformer.blocks import Span
from chessformer.presets import Architecture
from chessformer.tokenizers.base import PADDING, Tokenizer, Tokens, framed
from pgn_pipeline.rules.sequences import Games, Ragged, movetext

ALPHABET = np.frombuffer(b" #+-.0123456789;=BKNOQRabcdefghx", np.uint8)
IDS = np.full(256, PADDING, np.int32)
IDS[ALPHABET] = range(len(ALPHABET))
SEPARATOR = int(IDS[ord(";")])


class CharTokenizer(Tokenizer):
    separator = SEPARATOR

    def __init__(self, architecture: Architecture, deviation: float = 0.02) -> None:
        super().__init__()
        assert architecture.context is not None
        self.characters = nn.Embedding(architecture.token_count, architecture.width)
        self.positions = nn.Embedding(architecture.context, architecture.width)
        for table in (self.characters, self.positions):
            nn.init.normal_(table.weight, std=deviation)

    @staticmethod
    def encode(games: Games) -> Tokens:
        text = movetext(games)
        return framed(Ragged(IDS[text.values], text.offsets), SEPARATOR, closed=True)

    def embed(self, span: Span) -> Tensor:
        shown = self.characters(span.tokens)
        shown = shown if span.blank is None else shown * ~span.blank[..., None]
        embedded: Tensor = shown + self.positions(span.positions)
        return embedded

    def logits(self, hidden: Tensor) -> Tensor:
        return F.linear(hidden, self.characters.weight)

    def nats(self, hidden: Tensor, targets: Tensor) -> Tensor:
        logits = self.logits(hidden).flatten(0, 1)
        return F.cross_entropy(logits, targets.flatten(), ignore_index=PADDING, reduction="sum")
