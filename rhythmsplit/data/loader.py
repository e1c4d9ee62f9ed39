"""Putting dataset, sampler and collator together, for training and for validation."""

import os
import random
import signal
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import torch
from torch.utils.data import DataLoader, get_worker_info

from rhythmsplit.config import Config
from rhythmsplit.corpus.manifest import Utterance
from rhythmsplit.data.collator import Batch, MyCollator
from rhythmsplit.data.needs import Item
from rhythmsplit.data.samplers import StepSampler
from rhythmsplit.data.statistics import by_speaker, spread_out
from rhythmsplit.data.utterances import Draw, Utterances
from rhythmsplit.utils.distributed import Ranks

VALIDATION_BATCH_SIZE = 8  # fixed, so that validation figures do not change with the batch size


def worker_init_fn(worker_id: int) -> None:
    """Give each loader worker its own random streams, and leave signals to the trainer."""
    seed = (torch.initial_seed() + worker_id) % 2**32
    random.seed(seed)
    np.random.seed(seed)
    if info := get_worker_info():
        if isinstance(info.dataset, Utterances):
            info.dataset.rng = np.random.default_rng(seed)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if os.name == "posix":
            os.setpgrp()  # torchrun and Slurm signal the whole group, and the trainer must save.


def _collator(utterances: Utterances) -> MyCollator:
    settings = utterances.config.loader
    return MyCollator(settings.max_len_pad, settings.pad_to_max, utterances.needs.reduction)


def get_loader(
    config: Config,
    utterances: Utterances | None = None,
    *,
    batch_size: int | None = None,
    start: int = 0,
    ranks: Ranks | None = None,
    pin_memory: bool = False,
) -> DataLoader[Item]:
    """An endless loader of the training batches from step `start` on.

    The batches are the same whatever `loader.num_workers` is; workers prefetch them.
    """
    utterances, ranks, train = utterances or Utterances(config), ranks or Ranks(), config.train
    sampler = StepSampler(
        utterances,
        batch_size
        or (train.reference_batch_size if train.batch_size == "auto" else train.batch_size),
        start=start,
        accumulate=train.accumulate,
        rank=ranks.rank,
        num_ranks=ranks.size,
    )
    return DataLoader(
        utterances,
        batch_sampler=sampler,
        collate_fn=_collator(utterances),
        num_workers=config.loader.num_workers,
        worker_init_fn=worker_init_fn,
        pin_memory=pin_memory,
        generator=torch.Generator().manual_seed(config.seed),
    )


def choose_validation(utterances: Sequence[Utterance], max_count: int) -> list[Utterance]:
    """Held-out utterances, the voices taking turns. Every voice that has one is covered."""
    groups = by_speaker([u for u in utterances if u.split == "validation"]).values()
    turns = zip_longest(*(spread_out(own, -(-max_count // len(groups))) for own in groups))
    return [u for turn in turns for u in turn if u][: max(max_count, len(groups))]


def validation_batches(training: Utterances, held_out: Sequence[Utterance]) -> list[Batch]:
    """The same crops and cuts at every validation, whatever the seed and the batch size."""
    dataset = Utterances(training.config, held_out, training.needs, like=training)
    items = [dataset[Draw(index, index)] for index in range(len(held_out))]
    collate = _collator(dataset)
    return [
        collate(items[n : n + VALIDATION_BATCH_SIZE])
        for n in range(0, len(items), VALIDATION_BATCH_SIZE)
    ]
