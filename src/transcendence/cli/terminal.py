"""Options that commands share, and how they show progress and results."""

import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
lazy from rich import progress as rich
lazy from rich.console import Console

from pgn_pipeline.progress import NOTE_MARK, Progress

Out = Annotated[Path, typer.Option(help="The folder to write. Run again with the same settings, it resumes.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the text.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Decides all randomness but Stockfish's.")]
MaxElo = Annotated[int | None, typer.Option(help="Both players at or below this.", show_default="no bound")]
StockfishPath = Annotated[
    Path | None, typer.Option(help="The Stockfish program.", show_default="from the PATH or /usr/games")
]
Device = Annotated[
    str | None, typer.Option(help="Such as cpu, cuda:1 or mps.", show_default="the fastest found")
]

_SECONDS_BETWEEN_LINES = 15


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up each time, since live bars replace it


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Bars with the time left on a terminal; a line now and then in a log."""
    loggers, notices = [logging.getLogger(name) for name in ("transcendence", "arena")], _Notices()
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(notices)
    try:
        with _bars() if sys.stderr.isatty() else _lines() as progress:
            yield progress
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        raise typer.Exit(130) from None
    finally:
        for logger in loggers:
            logger.removeHandler(notices)


@contextmanager
def _bars() -> Iterator[Progress]:
    tasks: dict[str, tuple[rich.TaskID, float]] = {}
    with rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(),
        rich.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        refresh_per_second=4,
        transient=True,
    ) as bars:

        def update(label: str, done: float, total: float) -> None:
            label, _, note = label.partition(NOTE_MARK)
            if label not in tasks:
                tasks[label] = bars.add_task(label, total=None, note=""), time.monotonic()
            task, began = tasks[label]
            if task not in bars.task_ids:
                return
            bars.update(task, completed=done, total=total or None, note=note)
            if total and done >= total:  # a finished bar becomes a line, so that the live ones stay in view
                bars.remove_task(task)
                bars.console.print(
                    f"{label}: done in {time.monotonic() - began:,.0f} s", markup=False, highlight=False
                )

        yield update


@contextmanager
def _lines() -> Iterator[Progress]:
    began: dict[str, tuple[float, float]] = {}
    printed_at = 0.0

    def update(label: str, done: float, total: float) -> None:
        nonlocal printed_at
        now, (label, mark, note) = time.monotonic(), label.partition(NOTE_MARK)
        if label not in began:
            began[label], printed_at = (now, done), now
            print(f"{label} ...", file=sys.stderr)
        elif now > printed_at + _SECONDS_BETWEEN_LINES and began[label][1] < done < total:
            left = (now - began[label][0]) * (total - done) / (done - began[label][1])
            print(
                f"{label}: {done / total:.0%}, {left // 60:.0f}:{left % 60 // 1:02.0f} left{mark}{note}",
                file=sys.stderr,
            )
            printed_at = now

    yield update


def print_json(content: object) -> None:
    print(json.dumps(content, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never wrapped or cut, so that names can be copied. Control characters from users' files are shown."""
    lines = [[_printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in (lines[0], ["-" * width for width in widths], *lines[1:]):
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
