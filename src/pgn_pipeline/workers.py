"""The one way to spread work: an executor. Threads do, since kernels, torch and engines free the GIL."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import contextmanager

from pgn_pipeline.errors import SettingError

_CONNECTION_SECONDS = 10
_worker = threading.local()


def cores() -> int:
    """The cores that this process may use, which on a cluster are fewer than the machine's."""
    return os.process_cpu_count() or 1


def team_size() -> int:
    """How many copies of this command `torchrun` started."""
    return int(os.environ["WORLD_SIZE"]) if "LOCAL_RANK" in os.environ else 1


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


@contextmanager
def cluster_executor(address: str) -> Iterator[Executor]:
    """The workers of a Dask scheduler. Leaving early cancels the tasks that have not begun."""
    try:
        from distributed import Client
    except ImportError:
        raise SettingError("--scheduler needs Dask. Run: pip install distributed") from None
    try:
        client = Client(address, set_as_default=False, timeout=_CONNECTION_SECONDS)
    except (OSError, ValueError) as error:
        raise SettingError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`."
        ) from error
    with client:
        yield client.get_executor(pure=False)


def abandonment() -> threading.Event:
    """What is set when this thread's work is no longer wanted."""
    return getattr(_worker, "abandoned", None) or threading.Event()


def is_abandoned() -> bool:
    """Long tasks ask this now and then, because a thread cannot be stopped from outside."""
    return abandonment().is_set()


def stop_if_abandoned() -> None:
    if is_abandoned():
        raise CancelledError


def prefetched[Result](one_thread: Executor, items: Iterator[Result], depth: int) -> Iterator[Result]:
    """The same items, none of them None, made ahead while earlier ones are used."""
    making = deque(one_thread.submit(next, items, None) for _ in range(depth))
    while (item := making.popleft().result()) is not None:
        making.append(one_thread.submit(next, items, None))
        yield item
