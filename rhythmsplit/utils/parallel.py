"""Sharing the cores among files: one thread each, so that torch and WORLD never oversubscribe."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from threadpoolctl import threadpool_limits

from rhythmsplit.utils.progress import progress

T = TypeVar("T")
R = TypeVar("R")

MAX_AUTOMATIC_WORKERS = 16
ONE_THREAD = threading.Event()  # set for a device that only one thread may call


_worker = threading.local()


def stop_if_abandoned() -> None:
    """Long work calls this between its steps, so that Ctrl-C need not wait for a whole file."""
    if hasattr(_worker, "abandoned") and _worker.abandoned.is_set():
        raise CancelledError


def count_workers(requested: int = 0) -> int:
    """`requested`, or with 0 this process's share of the cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = (cores or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return requested or max(1, min(share, MAX_AUTOMATIC_WORKERS))


def thread_map(work: Callable[[T], R], items: Iterable[T], workers: int = 0) -> Generator[R]:
    """Like `map`, in order, with only a few items in flight.

    Each item is computed on a single core, so its result does not depend on `workers`.
    """
    if ONE_THREAD.is_set():
        yield from map(work, items)
        return
    workers = count_workers(workers)
    torch = sys.modules.get("torch")  # Work that needs no model need not wait for its import.
    torch_threads = torch.get_num_threads() if torch else 0
    abandoned = threading.Event()

    def begin() -> None:
        _worker.abandoned = abandoned
        if torch:
            torch.set_num_threads(1)

    pool = ThreadPoolExecutor(workers, initializer=begin)
    pending: deque[Future[R]] = deque()
    try:
        with threadpool_limits(1, user_api="blas"):
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
        if torch:
            torch.set_num_threads(torch_threads)


def map_with_progress(
    work: Callable[[T], R], items: Iterable[T], label: str, workers: int = 0
) -> list[R]:
    """`thread_map` to its end, under a progress bar."""
    items = list(items)

    with closing(thread_map(work, items, workers)) as results:
        return list(progress(results, label, total=len(items), unit="clip"))
