"""Finding Stockfish, and talking to any UCI engine through python-chess."""

import functools
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import chess
import chess.engine

from pgn_pipeline.errors import UserError
from pgn_pipeline.rules.moves import identify, origin_of, promotion_of, target_of

HOW_TO_GET_STOCKFISH = (
    "Install it with `sudo apt install stockfish` or `brew install stockfish`, or download it from "
    "https://stockfishchess.org and pass --stockfish PATH."
)
# python-chess waits for ever on a search that has no time limit, so a search by depth gets this one.
PATIENCE_SECONDS = 60


class EngineError(UserError):
    """An engine is missing, or stopped answering properly."""


def find_stockfish(given: Path | str | None = None) -> Path | None:
    """The given program; or else Stockfish from the PATH or /usr/games, if it is there."""
    if given is not None:
        return find_program(given)
    found = shutil.which("stockfish", path=os.pathsep.join([*os.get_exec_path(), "/usr/games"]))
    return Path(found) if found else None


def find_program(program: Path | str) -> Path:
    # Path("./engine") forgets its "./", so look here first, and then on the PATH.
    found = shutil.which(Path(program).absolute()) or shutil.which(program)
    if found is None:
        raise EngineError(f"There is no program {program}. Check its path, and that it may be run.")
    return Path(found).absolute()


@contextmanager
def talking_to(program: Path) -> Iterator[None]:
    """Turn whatever an engine does wrong into an `EngineError`."""
    try:
        yield
    except (chess.engine.EngineError, TimeoutError, OSError) as error:
        cause = str(error) or "it did not answer in time"
        raise EngineError(f"{program} failed as a UCI engine: {cause}. Check that it runs.") from error


def launch(program: Path) -> chess.engine.SimpleEngine:
    with talking_to(program):
        return chess.engine.SimpleEngine.popen_uci(str(program))


@functools.cache
def engine_name(program: Path) -> str:
    """What the engine calls itself, such as `Stockfish 15.1`."""
    with closing(launch(program)) as engine:
        return engine.id.get("name", program.name)


def to_chess(move: int) -> chess.Move:
    return chess.Move(origin_of(move), target_of(move), promotion_of(move) or None)


def from_chess(move: chess.Move) -> int:
    return identify(move.from_square, move.to_square, move.promotion or 0)
