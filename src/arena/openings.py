"""Short openings, for players who would otherwise repeat one game."""

import chess
import numpy as np

from arena.players.base import OPENING
from arena.translation import from_chess
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.rules.moves import IDENTITY

OPENING_PLIES = 4
# Moves that people play, since a model that knows only their games is lost after others.
_WHITES = "e2e4 d2d4 c2c4 e2e3 d2d3 c2c3 g2g3 b2b3 g1f3 b1c3"
_SOUND = np.array([from_chess(chess.Move.from_uci(move)) for move in _WHITES.split()])
_MIRROR = from_chess(chess.Move(chess.A8, chess.A8))
_SOUND = np.concatenate([_SOUND, _SOUND ^ _MIRROR])


def opening_moves(turns: Turns) -> Ints:
    """A sound move at random. Games with the same seed get the same opening."""
    sound = np.isin(turns.legal_moves() & IDENTITY, _SOUND).cumsum(1)
    picks = turns.dice(OPENING) * sound[:, -1]
    return turns.legal_move((sound > picks[:, None]).argmax(1))
