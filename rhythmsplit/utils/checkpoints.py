"""Saving, finding and pruning checkpoints."""

import io
import logging
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rhythmsplit.errors import DamagedError, RhythmSplitError
from rhythmsplit.utils.files import atomic_path, check_version
from rhythmsplit.utils.pickles import load_tensors

log = logging.getLogger(__name__)

CHECKPOINT_VERSION = 1
BEST = "best.pt"
STEP_NAME = re.compile(r"step-(\d+)\.pt")
WRAPPER_PREFIX = re.compile(r"^(module\.|_orig_mod\.)+")


def checkpoint_path(folder: Path, step: int) -> Path:
    return folder / f"step-{step:08}.pt"


def unwrapped(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A state dict without the prefixes that DistributedDataParallel and torch.compile add."""
    return {WRAPPER_PREFIX.sub("", name): tensor for name, tensor in weights.items()}


def save_checkpoint(path: str | Path, state: Mapping[str, Any]) -> None:
    """Write `state`, whose "model" is a state dict, so that a failure leaves the old file whole."""
    weights = unwrapped(state["model"])
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise RhythmSplitError(
            f"{path}: not saved, because the weights hold NaN or infinity. "
            "Lower train.learning_rate and run again to go on from the last good checkpoint."
        )
    buffer = io.BytesIO()  # torch would report a full disk as an obscure stream error.
    torch.save({**state, "model": weights, "version": CHECKPOINT_VERSION}, buffer)
    try:
        with atomic_path(Path(path), durable=True) as scratch:
            scratch.write_bytes(buffer.getbuffer())
    except OSError as error:
        raise RhythmSplitError(
            f"{path}: cannot be saved ({error.strerror}). The earlier checkpoints are intact: "
            "free some space and run the same command again."
        ) from None


def load_checkpoint(path: str | Path) -> dict[str, Any]:
    """Load a checkpoint with `weights_only`, after testing its checksums."""
    path, advice = Path(path), "Use an earlier one."
    if path.is_file() and not _is_intact(path):
        raise DamagedError(f"{path}: the checkpoint is damaged. {advice}")
    state: dict[str, Any] = load_tensors(path)
    check_version(path, state, CHECKPOINT_VERSION, "checkpoint", advice)
    return {**state, "model": unwrapped(state["model"])}


def _is_intact(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # A damaged archive can raise almost anything.
        return False


def list_checkpoints(folder: Path) -> dict[int, Path]:
    """The step checkpoints that exist, oldest first."""
    found = ((STEP_NAME.fullmatch(path.name), path) for path in folder.glob("step-*.pt"))
    return dict(sorted((int(match[1]), path) for match, path in found if match))


def load_newest(
    folder: Path, *, set_aside: bool = False, quiet: bool = False
) -> dict[str, Any] | None:
    """The newest checkpoint that can be read; None if there is none at all.

    With `set_aside`, damaged ones that were passed over are renamed, so that pruning ignores them.
    """
    damaged: list[Path] = []
    for path in reversed(list_checkpoints(folder).values()):
        try:
            state = load_checkpoint(path)
        except DamagedError:
            if not quiet:
                log.warning("%s is damaged. Falling back to the checkpoint before it.", path)
            damaged.append(path)
            continue
        for bad in damaged if set_aside else []:
            bad.replace(bad.with_suffix(".damaged"))
        return state
    if damaged:
        raise DamagedError(
            f"{folder}: every checkpoint is damaged. Move the folder away to train afresh."
        )
    return None


def checkpoint_cleanup(
    folder: str | Path, keep_latest: int = 3, backup_every: int = 0
) -> list[Path]:
    """Delete all but the latest few, multiples of `backup_every`, and the best. Returns them."""
    older = list(list_checkpoints(Path(folder)).items())[: -max(1, keep_latest)]
    pruned = [path for step, path in older if not (backup_every and step % backup_every == 0)]
    for path in pruned:
        path.unlink()
    return pruned
