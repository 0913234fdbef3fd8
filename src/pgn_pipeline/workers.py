"""The one way to spread work: an executor. Threads do, since kernels, torch and engines free the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_worker = threading.local()


def cores() -> int:
    """The cores that this process may use, which on a cluster are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def local_executor(threads: int | None = None) -> Iterator[Executor]:
    """A thread a core, by default. Leaving early, as on Ctrl-C, abandons the tasks that remain."""
    abandoned = threading.Event()
    executor = ThreadPoolExecutor(
        threads or cores(), initializer=setattr, initargs=(_worker, "abandoned", abandoned)
    )
    try:
        yield executor
    finally:
        abandoned.set()
        executor.shutdown(cancel_futures=True)


def is_abandoned() -> bool:
    """Long tasks ask this now and then, because a thread cannot be stopped from outside."""
    return hasattr(_worker, "abandoned") and _worker.abandoned.is_set()


def stop_if_abandoned() -> None:
    if is_abandoned():
        raise CancelledError


def map_ahead(executor: Executor, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """Results in order, like `executor.map`, but with only a few tasks in memory at once."""
    running: deque[Future[Result]] = deque()
    for task in tasks:
        running.append(executor.submit(work, task))
        if len(running) > 2 * cores():
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
