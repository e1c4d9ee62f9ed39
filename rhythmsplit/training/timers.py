"""Mean seconds per key: data, forward, backward, step."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager

import torch


class Timer:
    """`with timer("data"): ...` adds one measurement. Reading changes nothing."""

    def __init__(self) -> None:
        self.totals: dict[str, float] = defaultdict(float)
        self.counts: dict[str, int] = defaultdict(int)

    @contextmanager
    def __call__(self, key: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.add(key, time.perf_counter() - started)

    def add(self, key: str, seconds: float) -> None:
        self.totals[key] += seconds
        self.counts[key] += 1

    def means(self) -> dict[str, float]:
        return {key: total / self.counts[key] for key, total in self.totals.items()}

    def reset(self) -> None:
        self.totals.clear()
        self.counts.clear()


class CudaTimer(Timer):
    """Times the GPU's work with events. Only reading waits for the GPU."""

    def __init__(self) -> None:
        super().__init__()
        self.pending: deque[tuple[str, torch.cuda.Event, torch.cuda.Event]] = deque()

    @contextmanager
    def __call__(self, key: str) -> Iterator[None]:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        yield
        end.record()
        self.pending.append((key, start, end))

    def means(self) -> dict[str, float]:
        while self.pending:
            key, start, end = self.pending.popleft()
            end.synchronize()
            self.add(key, start.elapsed_time(end) / 1000)
        return super().means()

    def reset(self) -> None:
        self.pending.clear()
        super().reset()
