"""Where a run stands, and whether a config may go on from there."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from rhythmsplit.config import TrainSettings
from rhythmsplit.config_file import flatten
from rhythmsplit.corpus.manifest import Utterance
from rhythmsplit.errors import ConfigError, RhythmSplitError
from rhythmsplit.utils.files import short_hash

WARMUP_SHARE, MAX_WARMUP_STEPS = 0.05, 2000
# A change to any of these would feed the saved weights something that they were not trained on.
FIXED_PREFIXES = ("model.", "features.teacher")
FIXED_BY_TEACHER = {"sea": ("sea.",), "ssl": ("features.ssl_",), "npy": ("features.code_dir",)}


@dataclass
class Progress:
    step: int = 0  # counted over all stages
    stage: str = ""
    stage_start: int = 0
    batch_size: int = 0  # what `batch_size: auto` chose
    losses: list[float] = field(default_factory=list)  # this stage's validation losses
    stopped_early: bool = False  # in this stage
    curves: dict[str, list[list[float]]] = field(default_factory=dict)  # name: [step, value] pairs
    assumed: list[str] = field(default_factory=list)  # model settings that the run predates
    corpus: str = ""  # the `corpus_digest` of what the last step was drawn from

    def begin(self, stage: str) -> None:
        self.stage, self.stage_start, self.losses, self.stopped_early = stage, self.step, [], False


def stage_ends(shares: dict[str, float], steps: int) -> dict[str, int]:
    """The step at which each stage that has a share ends."""
    ends = accumulate(shares.values())
    return {
        name: round(end * steps) for name, end in zip(shares, ends, strict=True) if shares[name]
    }


def schedule_factor(settings: TrainSettings, step: int, length: int) -> float:
    """The share of the learning rate to use `step` steps into a stage of `length`."""
    if settings.schedule == "constant":
        return 1.0
    warmup = min(MAX_WARMUP_STEPS, math.ceil(WARMUP_SHARE * length))
    return min((step + 1) / warmup, (length - step) / max(1, length - warmup))


def check_resumable(
    where: object, saved: dict[str, Any], current: dict[str, Any], free: Iterable[str] = ()
) -> None:
    """`free` are the model's settings that training never reads."""
    before, after = flatten(saved), flatten(current)
    fixed = FIXED_PREFIXES + FIXED_BY_TEACHER.get(after["features.teacher"], ())
    for key in sorted(
        (before.keys() & after.keys()) - {f"model.{name}" for name in free},
        key=lambda key: key != "model.name",
    ):
        if key.startswith(fixed) and before[key] != after[key]:
            raise ConfigError(
                f"{where} was trained with {key}={before[key]}, not {after[key]}. "
                "Restore the setting, or choose a new --out (with --warm-start to reuse the "
                "weights)."
            )


def check_voices(where: object, trained: list[str], voices: list[str]) -> None:
    if trained != voices:
        differing = ", ".join(sorted(set(trained) ^ set(voices))) or "their order"
        raise RhythmSplitError(
            f"{where} was trained on other voices (they differ in: {differing}). "
            f"Choose a new --out, with --warm-start {where} to carry the shared ones over."
        )


def corpus_digest(utterances: Iterable[Utterance]) -> str:
    return short_hash(sorted((u.speaker, u.digest) for u in utterances if u.split == "train"))
