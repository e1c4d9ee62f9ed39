"""The training utilities, by the names that researchers import."""

from rhythmsplit.audio.reader import load_audio
from rhythmsplit.corpus.tables import load_metadata
from rhythmsplit.evaluation.timelapse import generate_timelapse_gif
from rhythmsplit.models.autopst.attention import calc_attention_coverage, calc_avgmax_attention
from rhythmsplit.models.masks import get_mask_from_lengths
from rhythmsplit.training.early_stopping import check_early_stopping
from rhythmsplit.training.timers import CudaTimer, Timer
from rhythmsplit.utils.checkpoints import checkpoint_cleanup, load_checkpoint, save_checkpoint
from rhythmsplit.utils.devices import (
    get_available_memory,
    get_batch_size,
    get_learning_rate,
    to_device,
)
from rhythmsplit.utils.vocabulary import Vocabulary
from rhythmsplit.utils.warm_start import transfer_symbols_embedding, warm_start_model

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
