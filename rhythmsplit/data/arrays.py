"""Where the training arrays live: in one block of shared memory, or in their files."""

import logging
import multiprocessing
import os
import shutil
import signal
import threading
import time
import weakref
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.managers import SharedMemoryManager
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path
from typing import Protocol, TypeAlias

import numpy as np

from rhythmsplit.errors import RhythmSplitError

log = logging.getLogger(__name__)

Key: TypeAlias = tuple[str, str, str, int]  # kind, speaker, name, frames

MAX_PROCESSES = 4
SHARED_MEMORY_FOLDER = "/dev/shm"
ALIGNMENT = 64


class ArraySource(Protocol):
    root: Path

    def format_of(self, kind: str, speaker: str, name: str) -> tuple[np.dtype, tuple[int, ...]]: ...

    def load(
        self, kind: str, speaker: str, name: str, frames: int, span: slice = ...
    ) -> np.ndarray: ...


class DiskArrays:
    def __init__(self, store: ArraySource) -> None:
        self.store = store

    def read(self, key: Key, span: slice) -> np.ndarray:
        return self.store.load(*key, span)


class SharedArrays:
    """A pool of processes fills a block that a manager owns. Loader workers only map it."""

    def __init__(self, store: ArraySource, keys: list[Key]) -> None:
        self.store = store
        sizes = [-(-size_of(store, key) // ALIGNMENT) * ALIGNMENT for key in keys]
        self.offsets = dict(zip(keys, np.cumsum([0, *sizes]).tolist(), strict=False))
        manager = SharedMemoryManager()
        manager.start(_follow_parent)
        release = weakref.finalize(self, _shut_down, manager, os.getpid())
        try:
            self.block = manager.SharedMemory(sum(sizes))
            self._fill(list(self.offsets.items()))
        except BaseException:
            release()
            raise
        if multiprocessing.get_start_method() == "fork":
            # Forked workers inherit the mapping. With its name gone, not even `kill -9` leaks it.
            release()

    def _fill(self, places: list[tuple[Key, int]]) -> None:
        count = min(MAX_PROCESSES, os.cpu_count() or 1)
        with ProcessPoolExecutor(count, initializer=_follow_parent) as pool:
            try:
                jobs = [
                    pool.submit(_load_into, self.block.name, self.store, places[n::count])
                    for n in range(count)
                ]
                for job in jobs:
                    job.result()
            except BrokenProcessPool:
                raise RhythmSplitError(
                    f"{self.store.root}: "
                    f"a process died while loading the features, perhaps for want "
                    "of memory. Set loader.memory_budget_gb=0 to read them from disk."
                ) from None

    def read(self, key: Key, span: slice) -> np.ndarray:
        return _view(self.block, self.store, key, self.offsets[key])[span].copy()


def open_arrays(store: ArraySource, keys: list[Key], budget_gb: float) -> DiskArrays | SharedArrays:
    fits = fits_in_memory(sum(size_of(store, key) for key in keys), budget_gb)
    return SharedArrays(store, keys) if fits else DiskArrays(store)


def size_of(store: ArraySource, key: Key) -> int:
    dtype, shape = store.format_of(*key[:3])
    return key[3] * dtype.itemsize * (shape[0] if shape else 1)


def fits_in_memory(size_bytes: int, budget_gb: float) -> bool:
    """Whether to load. The ranks on one machine each hold a copy, so they share the budget."""
    size_bytes *= int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    room = budget_gb * 2**30
    if os.path.isdir(SHARED_MEMORY_FOLDER):
        # Writing past the end of a small /dev/shm kills the process, and workers need it too.
        room = min(room, shutil.disk_usage(SHARED_MEMORY_FOLDER).free / 2)
    if size_bytes > room:
        log.info(
            "Reading features from disk: %d MB, with room in shared memory for %d MB",
            size_bytes >> 20,
            int(room) >> 20,
        )
    return size_bytes <= room


def _view(block: SharedMemory, store: ArraySource, key: Key, offset: int) -> np.ndarray:
    dtype, shape = store.format_of(*key[:3])
    return np.ndarray((key[3], *shape), dtype, block.buf, offset)


def _load_into(name: str, store: ArraySource, places: list[tuple[Key, int]]) -> None:
    block = SharedMemory(name)
    for key, offset in places:
        array = store.load(*key)
        _view(block, store, key, offset)[:] = array
    block.close()


def _shut_down(manager: SharedMemoryManager, owner: int) -> None:
    if os.getpid() == owner:
        manager.shutdown()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and exit when it dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
