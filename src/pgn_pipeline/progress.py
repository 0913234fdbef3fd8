"""How long jobs say where they are. The library reports; only the command line draws."""

from collections.abc import Callable

Progress = Callable[[str, float, float], None]  # label, work done, total work or 0 if that is unknown


def silent(label: str, done: float, total: float) -> None:
    """The default `Progress`."""


def prefixed(progress: Progress, prefix: str) -> Progress:
    """Report a part of a larger job."""
    return lambda label, done, total: progress(f"{prefix}: {label}", done, total)
