"""Segmentation and batches, by the names that researchers import."""

from rhythmsplit.analysis.random_segments import segment_np
from rhythmsplit.data.authors import MyCollator, Utterances, get_loader
from rhythmsplit.data.collator import Batch
from rhythmsplit.data.loader import worker_init_fn
from rhythmsplit.data.samplers import MultiSampler
from rhythmsplit.models.pooling import pool

__all__ = [
    "Batch",
    "MultiSampler",
    "MyCollator",
    "Utterances",
    "get_loader",
    "pool",
    "segment_np",
    "worker_init_fn",
]
