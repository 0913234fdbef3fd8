"""A model's move on a python-chess board, which may have come without the moves that led to it."""

import dataclasses
import secrets
from pathlib import Path
from typing import Any

import chess
import numpy as np

from arena.players.experts import MaterialExpert
from arena.players.model import load_model_player
from arena.translation import from_chess, position_of, to_chess
from pgn_pipeline.errors import SettingError
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.live import LiveGames, Turns
from pgn_pipeline.rules.moves import IDENTITY, MOST_LEGAL_MOVES
from pgn_pipeline.rules.sequences import Ragged, replay

_UNSEEN_PLIES = 2


class BoardPlayer:
    def __init__(self, checkpoint: Path, rule: str, device: str | None = None) -> None:
        player = load_model_player(checkpoint, rule=rule, device=device)
        if getattr(player.rule, "decoding", None) == "free":
            raise SettingError("A UCI engine cannot forfeit, so its decoding cannot be free.")
        self.rule, self.scorer, self.last = player.rule, player.model.scorer(1), chess.Board()
        # Kernels load now, and not on the clock.
        for board in (chess.Board("k7/8/8/8/8/8/P7/K7 w - - 0 1"), chess.Board()):
            self.move(board, list(board.legal_moves), None)

    def move(
        self, board: chess.Board, allowed: list[chess.Move], temperature: float | None
    ) -> tuple[chess.Move, bool]:
        """One of the allowed moves, and whether it is the model's own. No temperature means the rule's."""
        if not board.is_valid() or board.legal_moves.count() > MOST_LEGAL_MOVES:  # beyond the kernels
            return allowed[0], False
        game = self._with_history(board)
        if game is None:
            turns = Turns(LiveGames(1, start=position_of(board)), np.arange(1))
        else:
            stored = np.array([from_chess(move) for move in game.move_stack], np.uint16)
            turns = Turns.following(replay(Ragged.from_rows([stored])))
        _allow_only(turns.games, allowed)
        turns.games.seeds[0] = secrets.randbits(63)
        rule: Any = self.rule  # all that can be named here are dataclasses with a temperature
        rule = rule if temperature is None else dataclasses.replace(rule, temperature=temperature)
        chosen: Ints = MaterialExpert().choose(turns) if game is None else rule.choose(self.scorer, turns)
        move = to_chess(int(chosen[0]))
        if game is not None:
            self.last = game
        return move, game is not None

    def _with_history(self, board: chess.Board) -> chess.Board | None:
        """Some hosts send only a FEN. It may be two plies on from the last position, or from the start."""
        if not all(board.move_stack):  # a null move has no text
            return None
        root, earlier = board.root(), self.last.copy()
        while earlier.move_stack and earlier.fen() != root.fen():  # some send the last capture's FEN
            earlier.pop()
        for known, plies in ((earlier, 0), (self.last.copy(), _UNSEEN_PLIES), (chess.Board(), _UNSEEN_PLIES)):
            if _walk_to(known, root, plies):
                for move in board.move_stack:
                    known.push(move)
                return known
        return None


def _walk_to(board: chess.Board, goal: chess.Board, plies: int) -> bool:
    """Push up to this many moves so as to reach the goal, if that can be done."""
    if board.occupied == goal.occupied and board.epd() == goal.epd():
        return True
    for move in list(board.legal_moves) if plies else []:
        board.push(move)
        if _walk_to(board, goal, plies - 1):
            return True
        board.pop()
    return False


def _allow_only(games: LiveGames, allowed: list[chess.Move]) -> None:
    legal = games.legal[0, : games.legal_counts[0]]
    kept = legal[np.isin(legal & IDENTITY, [from_chess(move) for move in allowed])]
    games.legal[0, : len(kept)], games.legal_counts[0] = kept, len(kept)
