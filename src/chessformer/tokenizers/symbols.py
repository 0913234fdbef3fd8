"""Tokens for any language: a symbol each."""

from chessformer.presets import Architecture
from chessformer.tokenizers.base import Tokens, framed
from chessformer.tokenizers.chars import CharTokenizer
from pgn_pipeline.rules.sequences import Games, Ragged


class SymbolTokenizer(CharTokenizer):
    """A symbol's token is one more than its number."""

    separator = 0

    def __init__(self, architecture: Architecture) -> None:
        # The rows are also the head's. Were a few of them small, the quickest way to predict them evenly
        # would be to make them equal, and the network would go blind.
        super().__init__(architecture, architecture.token_count**-0.5)

    @staticmethod
    def encode(games: Games) -> Tokens:
        return framed(Ragged(games.values + 1, games.offsets), SymbolTokenizer.separator, closed=True)
