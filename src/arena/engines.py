"""Finding Stockfish, and talking to any UCI engine through python-chess."""

import functools
import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import chess
import chess.engine

from pgn_pipeline.errors import UserError
from pgn_pipeline.workers import abandonment

HOW_TO_GET_STOCKFISH = (
    "Install it with `sudo apt install stockfish` or `brew install stockfish`, or download it from "
    "https://stockfishchess.org and pass --stockfish PATH."
)
ANSWER_SECONDS = 10  # beyond the time that a search was given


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


def limit_by_depth(depth: int) -> chess.engine.Limit:
    """With a time far above what the search needs, since python-chess waits for ever on one without."""
    return chess.engine.Limit(depth=depth, time=2 ** min(depth / 2, 12))


def launch(program: Path) -> chess.engine.SimpleEngine:
    """In a process group of its own, so that Ctrl-C is not taken for a crash. End it with `shut_down`."""
    abandoned, pids = abandonment(), list[int]()

    class Watched(chess.engine.UciProtocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            pids.append(transport.get_pid())
            self.watch()

        def watch(self) -> None:
            """A thread that waits for a search cannot be stopped, but the engine can."""
            if abandoned.is_set():
                _kill_group(*pids)
            else:
                self.loop.call_later(0.1, self.watch)

    try:
        with talking_to(program):
            return chess.engine.SimpleEngine.popen(
                Watched, str(program), timeout=ANSWER_SECONDS, setpgrp=True
            )
    except BaseException:
        for pid in pids:
            _kill_group(pid)
        raise


def shut_down(engine: chess.engine.SimpleEngine) -> None:
    _kill_group(engine.transport.get_pid())
    with suppress(TimeoutError):  # closed sooner, it would be reaped twice, of which asyncio complains
        engine.returncode.exception(timeout=1)
    engine.close()


def _kill_group(pid: int) -> None:
    """The engine, and anything that it started, as a wrapper script does."""
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(pid, signal.SIGKILL)
        else:
            os.kill(pid, signal.SIGTERM)


@contextmanager
def running(program: Path) -> Iterator[chess.engine.SimpleEngine]:
    engine = launch(program)
    try:
        with talking_to(program):
            yield engine
    finally:
        shut_down(engine)


@functools.cache
def engine_name(program: Path) -> str:
    """What the engine calls itself, such as `Stockfish 15.1`."""
    with running(program) as engine:
        return engine.id.get("name", program.name)
