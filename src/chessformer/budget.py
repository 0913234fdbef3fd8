"""When a run stops: at the end of its budget, or at the end of a step if it is interrupted."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pgn_pipeline.errors import SettingError

_LONG_STEPS, _LONG_MINUTES = 2000, 5


@dataclass(frozen=True)
class Budget:
    steps: int | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        if self.steps is not None and self.minutes is not None:
            raise SettingError("Give a budget in steps or in minutes, not both.")
        if not 0 < (self.steps or self.minutes or 0) < math.inf:
            raise SettingError("The budget, in steps or minutes, must be above zero.")

    def share(self, steps: int, seconds: float) -> float:
        """How much of the budget these use up."""
        return min(1, seconds / 60 / self.minutes) if self.minutes else steps / (self.steps or 1)

    @property
    def repays_compiling(self) -> bool:
        return self.share(_LONG_STEPS - 1, 60 * _LONG_MINUTES - 1) < 1


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Let Ctrl-C, or a scheduler's SIGTERM, wait until the state is whole. A second Ctrl-C does not wait."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def defer(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, before[signal.SIGINT])

    before = {number: signal.signal(number, defer) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield interrupted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
