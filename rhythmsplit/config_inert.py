"""Saying so when a setting does nothing."""

import logging
from collections.abc import Iterable

from rhythmsplit.config import Config

log = logging.getLogger(__name__)

# Configs and programs of earlier releases may name these.
RETIRED = ("rhythm.vowel_weight", "rhythm.tempo_gain", "rhythm.habit_weight")
SHAPING = ("sonorant_elasticity", "obstruent_elasticity", "speech_regression", "repair_gain")
# What each built-in rhythm model leaves unread.
UNREAD: dict[str, tuple[str, ...]] = {
    "phrases": ("pause_regression",),
    "segments": ("break_threshold",),
}
UNREAD["uniform"] = ("pause_regression", "break_threshold", *SHAPING)
UNREAD["none"] = (*UNREAD["uniform"], "tempo_noise", "repair_evidence")


def warn_of_inert(keys: Iterable[str], config: Config) -> None:
    model = config.rhythm.model
    for key in dict.fromkeys(keys):
        if key in RETIRED:
            log.warning("%s no longer does anything. Leave it out.", key)
        elif key in (f"rhythm.{name}" for name in UNREAD.get(model, ())):
            log.warning("%s does nothing with rhythm.model=%s. Leave it out.", key, model)
