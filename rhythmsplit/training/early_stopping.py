"""Deciding from the validation losses that more training will not help."""

import math
from collections.abc import Sequence

from rhythmsplit.config import EarlyStoppingSettings

DEFAULTS = EarlyStoppingSettings()


def check_early_stopping(
    losses: Sequence[float],
    window: int = DEFAULTS.window,
    min_span: float = DEFAULTS.min_span,
    patience: int = DEFAULTS.patience,
) -> bool:
    """True once the last `window` losses span less than `min_span`, or the best is `patience` old.

    A loss that is not finite never counts as converged, nor as the best.
    """
    recent = losses[-window:]
    if (
        len(recent) == window
        and all(map(math.isfinite, recent))
        and max(recent) - min(recent) < min_span
    ):
        return True
    finite = [(loss, index) for index, loss in enumerate(losses) if math.isfinite(loss)]
    return bool(finite) and len(losses) - 1 - min(finite)[1] >= patience
