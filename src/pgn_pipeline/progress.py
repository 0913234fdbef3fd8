"""How long jobs say where they are. The library reports; only the command line draws."""

from collections.abc import Callable

Progress = Callable[[str, float, float], None]  # label, work done, total work or 0 if that is unknown
NOTE_MARK = " | "


def silent(label: str, done: float, total: float) -> None:
    """The default `Progress`."""


def prefixed(progress: Progress, prefix: str) -> Progress:
    """Report a part of a larger job."""
    return lambda label, done, total: progress(f"{prefix}: {label}", done, total)


def noted(label: str, note: str) -> str:
    """A label with news that changes as the job goes on, such as its loss."""
    return label + NOTE_MARK + note
