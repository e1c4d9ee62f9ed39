"""The training utilities, by the names that researchers import."""

from rhythmsplit.audio.files import load_audio
from rhythmsplit.corpus.lists import load_metadata
from rhythmsplit.models.autopst.model import calc_attention_coverage, calc_avgmax_attention
from rhythmsplit.models.layers import get_mask_from_lengths
from rhythmsplit.training.checkpoints import (
    checkpoint_cleanup,
    load_checkpoint,
    save_checkpoint,
    transfer_symbols_embedding,
    warm_start_model,
)
from rhythmsplit.training.logbook import CudaTimer, Timer, generate_timelapse_gif
from rhythmsplit.training.start import check_early_stopping
from rhythmsplit.utils.devices import (
    get_available_memory,
    get_batch_size,
    get_learning_rate,
    to_device,
)
from rhythmsplit.utils.vocabulary import Vocabulary

__all__ = [
    "CudaTimer",
    "Timer",
    "Vocabulary",
    "calc_attention_coverage",
    "calc_avgmax_attention",
    "check_early_stopping",
    "checkpoint_cleanup",
    "generate_timelapse_gif",
    "get_available_memory",
    "get_batch_size",
    "get_learning_rate",
    "get_mask_from_lengths",
    "load_audio",
    "load_checkpoint",
    "load_metadata",
    "save_checkpoint",
    "to_device",
    "transfer_symbols_embedding",
    "warm_start_model",
]
