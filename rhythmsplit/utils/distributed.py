"""The processes of one `torchrun`, or the single process of an ordinary run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

T = TypeVar("T")

PATIENCE = timedelta(hours=12)  # Ranks wait while rank 0 writes, or a slower one extracts.


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1
    # Agreements travel over gloo, so that they never make a GPU wait.
    cpu_group: "distributed.ProcessGroup | None" = None

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def barrier(self) -> None:
        if self.size > 1:
            distributed.barrier(self.cpu_group)

    def gather(self, value: T) -> list[T]:
        """Every rank's `value`, on every rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, self.cpu_group)
        return values

    def any(self, flag: bool) -> bool:
        votes = torch.tensor(int(flag))
        if self.size > 1:
            distributed.all_reduce(votes, group=self.cpu_group)
        return bool(votes)


@contextmanager
def join_ranks(device: torch.device) -> Iterator[Ranks]:
    """Join the other processes if torchrun started any: NCCL between GPUs, else gloo."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks()
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        cpu_group = distributed.new_group(backend="gloo", timeout=PATIENCE)
        yield Ranks(distributed.get_rank(), distributed.get_world_size(), cpu_group)
    finally:
        distributed.destroy_process_group()
