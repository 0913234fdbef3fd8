"""A model as a UCI engine, for chess GUIs and bots."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import chess

from chessformer.shipped import located
from chessformer.temperature import require_temperature
from pgn_pipeline.errors import InputError, SettingError
lazy from arena.board_player import BoardPlayer

_USUAL_TEMPERATURE, _RULES_OWN = 0.001, "auto"
# Hosts set these without asking, and some refuse an engine that lacks them. They change nothing.
_IGNORED_OPTIONS = (
    "Threads type spin default 1 min 1 max 1024",
    "Hash type spin default 16 min 1 max 33554432",
    "Move Overhead type spin default 10 min 0 max 60000",
    "SyzygyPath type string default <empty>",
    "UCI_ShowWDL type check default false",
    "Ponder type check default false",
)


def serve(
    checkpoint: Path,
    lines: Iterable[str],
    say: Callable[[str], None],
    *,
    temperature: float | None,
    rule: str | None = None,
    device: str | None = None,
) -> None:
    """Answer a host's lines until it quits. The model loads meanwhile, so that `uci` is answered at once."""
    if not located(checkpoint).exists():
        raise InputError(f"{checkpoint} does not exist. Give a checkpoint, or a training folder.")
    if temperature is None and rule is None:
        temperature = _USUAL_TEMPERATURE
    require_temperature(temperature or 0)

    def load() -> BoardPlayer:
        return BoardPlayer(checkpoint, rule or f"sample,per=move,temperature={_USUAL_TEMPERATURE}", device)

    with ThreadPoolExecutor(1) as executor:
        session = _Session(checkpoint.name, executor.submit(load).result, say, temperature)
        for line in lines:
            if line.split() == ["quit"]:
                break
            session.hear(line.split())


class _Session:
    def __init__(
        self,
        name: str,
        player: Callable[[], BoardPlayer],
        say: Callable[[str], None],
        temperature: float | None,
    ) -> None:
        self.name, self.player, self.say, self.temperature = name, player, say, temperature
        self.board: chess.Board | None = chess.Board()  # None after a position that could not be read
        self.withheld: str | None = None

    @property
    def shown_temperature(self) -> str:
        return _RULES_OWN if self.temperature is None else f"{self.temperature:g}"

    def hear(self, words: list[str]) -> None:
        match words:
            case ["uci"]:
                self.say(f"id name chess-transcendence {' '.join(self.name.split())}")
                self.say("id author the chess-transcendence developers")
                for option in (
                    f"Temperature type string default {self.shown_temperature}",
                    *_IGNORED_OPTIONS,
                ):
                    self.say(f"option name {option}")
                self.say("uciok")
            case ["isready"]:
                self.player()
                self.say("readyok")
            case ["setoption", "name", name, "value", value] if name.lower() == "temperature":
                self._set_temperature(value)
            case ["position", *rest]:
                self._set_position(rest)
            case ["go", *rest]:
                self.withheld = f"bestmove {self._best_move(rest)}"
                if not {"infinite", "ponder"} & set(rest):
                    self.hear(["stop"])
            case ["stop" | "ponderhit"] if self.withheld:
                self.say(self.withheld)
                self.withheld = None

    def _set_temperature(self, text: str) -> None:
        try:
            temperature = None if text == _RULES_OWN else float(text.replace(",", "."))
            require_temperature(temperature or 0)
            self.temperature = temperature
        except ValueError, SettingError:
            self.say(f"info string Temperature is a number from 0 up, so it stays {self.shown_temperature}.")

    def _set_position(self, words: list[str]) -> None:
        split = words.index("moves") if "moves" in words else len(words)
        try:
            self.board = chess.Board() if words[:1] == ["startpos"] else chess.Board(" ".join(words[1:split]))
            self.board.castling_rights = self.board.clean_castling_rights()
            for move in words[split + 1 :]:
                self.board.push_uci(move)
        except ValueError as error:
            self.board = None
            self.say(f"info string This position cannot be used: {error}.")

    def _best_move(self, words: list[str]) -> str:
        if self.board is None or not (legal := list(self.board.legal_moves)):
            return "0000"
        allowed = [move for move in legal if move.uci() in words] or legal  # `searchmoves`
        move, by_model = self.player().move(self.board, allowed, self.temperature)
        if not by_model:
            self.say("info string The model needs the moves since the start, so this move is not its own.")
        self.say(f"info depth 1 nodes 1 score cp 0 pv {move.uci()}")  # hosts expect a score; it has none
        return move.uci()
