"""What the page asks about a game. It sends all the moves each time, so the server remembers no game."""

import re
import secrets
import threading
from collections.abc import Sequence
from pathlib import Path

import chess
import chess.pgn
import numpy as np

from arena.analysis.judge import Judge, win_probability
from arena.referee import TERMINATIONS
from arena.translation import to_chess
from chessformer.checkpoints import SUMMARY_FILE as TRAINING_FILE
from chessformer.model import Model
from pgn_pipeline.errors import InputError
from pgn_pipeline.folders import Json, read_json
from pgn_pipeline.reading import Block, scan
from pgn_pipeline.records import moves_of
from pgn_pipeline.rules.endings import Ending
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.scanner.games import SkipReason, Wanted
from transcendence.summary_file import FORMAT_VERSION, SUMMARY_FILE
from transcendence.wording import cap_title

MOST_PLIES = 1000
_TAG, _ASIDE = re.compile(r'\[\s*\w+\s+"'), re.compile(r"\[[^][]*\]|\{[^{}]*\}|\$\d+|;.*")
_RESULT_TAG = re.compile(r'\[Result "[^"]*"\]')
_TYPESET = str.maketrans("♔♕♖♗♘♚♛♜♝♞–", "KQRBNKQRBN-", "♙♟")
_REFUSALS = {
    SkipReason.TRUNCATED: "is cut short, within a tag, a comment or a variation",
    SkipReason.VARIANT: "is of a variant, and not of standard chess",
    SkipReason.CUSTOM_START: "begins from a set-up position, and a model needs every move since the start",
    SkipReason.ILLEGAL_MOVE: "holds a move that is not legal, or cannot be read",
    SkipReason.NO_MOVES: "has no moves",
}


class Game:
    def __init__(self, moves: Sequence[str]) -> None:
        if len(moves) > MOST_PLIES:
            raise InputError(f"A game here has at most {MOST_PLIES:,} plies.")
        self.turns, self.board = Turns.after([" ".join(moves)]), chess.Board()
        self.sans = [self.board.san_and_push(to_chess(move)) for move in self.turns.history()[0].tolist()]
        self.ending = Ending(self.turns.games.endings[0])

    @property
    def result(self) -> str:
        if self.ending == Ending.NONE:
            return "*"
        return self.board.result() if self.board.is_checkmate() else "1/2-1/2"

    def view(self) -> Json:
        board = self.board
        return {
            "moves": [move.uci() for move in board.move_stack],
            "sans": self.sans,
            "pieces": {
                chess.square_name(
                    square
                ): f"{chess.COLOR_NAMES[piece.color]}-{chess.piece_name(piece.piece_type)}"
                for square, piece in board.piece_map().items()
            },
            "turn": chess.COLOR_NAMES[board.turn],
            "check": chess.square_name(board.king(board.turn) or 0) if board.is_check() else None,
            "result": self.result,
            "ending": None if self.ending == Ending.NONE else TERMINATIONS[self.ending],
        }

    def pgn(self, white: str, black: str) -> str:
        game = chess.pgn.Game.from_board(self.board)
        names = {
            side: " ".join(name.replace('"', "'").replace("\\", "/").split())
            for side, name in (("White", white), ("Black", black))
        }
        game.headers.update(Event="chess-transcendence", Result=self.result, **names)
        return f"{game}\n"

    def rewards(self, judge: Judge) -> dict[str, float]:
        if self.ending != Ending.NONE:
            return {}
        [scores] = judge.scores([self.board.fen()], every_move=True)
        return dict(zip(scores, win_probability(np.array([*scores.values()], float)).tolist(), strict=True))


class Opponent:
    """A model, with a cache that the page's requests take turns to use."""

    def __init__(self, name: str, model: Model) -> None:
        self.name, self.model, self.scorer, self.lock = name, model, model.scorer(1), threading.Lock()
        self.reply(Game(["e4"]), 1)  # kernels load now, and not while someone waits

    def candidates(self, game: Game) -> list[Json]:
        """Every legal move, with the logarithm of its chance."""
        if game.ending != Ending.NONE:
            return []
        with self.lock:
            log_probs = self.scorer.move_log_probs(game.turns)[0].tolist()
        moves = map(to_chess, game.turns.legal_moves()[0].tolist())
        return [
            {"uci": move.uci(), "san": game.board.san(move), "log_prob": log_prob}
            for move, log_prob in zip(moves, log_probs, strict=True)
        ]

    def reply(self, game: Game, temperature: float) -> str:
        if game.ending != Ending.NONE:
            raise InputError("The game is over, so there is no next move.")
        game.turns.games.seeds[0] = secrets.randbits(63)
        with self.lock:
            [move] = self.model.sampling(temperature, per="move").choose(self.scorer, game.turns).tolist()
        return to_chess(move).uci()


def opponents_in(path: Path, device: str | None = None) -> list[Opponent]:
    """A checkpoint's or training folder's model, or each of a study's."""
    if (path / TRAINING_FILE).is_file() or not (path / SUMMARY_FILE).is_file():
        return [Opponent(path.resolve().name, Model.load(path, device))]
    models = read_json(path / SUMMARY_FILE, FORMAT_VERSION).get("models")
    if not (kept := [each for each in models if each.get("checkpoint")] if isinstance(models, list) else []):
        raise InputError(f"{path} holds no study's models. Give a checkpoint, a training folder or a study.")
    return [Opponent(cap_title(each["cap"]), Model.load(path / each["checkpoint"], device)) for each in kept]


def pasted_moves(text: str) -> list[str]:
    """From one game's PGN, finished or not; or from bare moves."""
    if not text.strip():
        raise InputError("Paste a game, or moves such as 1. e4 e5.")
    text = text.lstrip("\ufeff; \t\r\n").translate(_TYPESET)  # the paper's games open with a semicolon
    text = _RESULT_TAG.sub('[Round "?"]', text)  # a part of a finished game keeps that game's result
    tagged = text if _TAG.search(text) else f'[Event "?"]\n\n{text}'
    for ending in ("", "\n*"):
        block = Block([(tagged + ending).encode(errors="replace")], final=True)
        games, reasons, _ = scan(block, "pasted", Wanted(bots=True))[0]
        if SkipReason.TRUNCATED not in reasons:
            break
    if len(reasons) != 1:
        raise InputError(f"This text holds {len(reasons)} games. Paste one.")
    if reasons[0] == SkipReason.ILLEGAL_MOVE and "(" not in (bare := _ASIDE.sub(" ", text)):
        Turns.after([" ".join(bare.split()[:MOST_PLIES])])  # which names the move
    if not len(games):
        raise InputError(f"This game {_REFUSALS.get(SkipReason(reasons[0]), 'cannot be read')}.")
    return [to_chess(move).uci() for move in moves_of(games)[0].tolist()]
