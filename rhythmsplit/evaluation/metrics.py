"""The measures that need no download. Each is a pure function of arrays."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from scipy import special

from rhythmsplit.analysis.alignment import Alignment, align

T = TypeVar("T")

MCD_COEFFICIENTS = slice(1, 25)  # Coefficient 0 is the gain.
GROSS_ERROR = 0.2
BOUNDARY_TOLERANCE_S = 0.02
RESAMPLES = 400


def align_envelopes(first: np.ndarray, second: np.ndarray) -> Alignment:
    """DTW between WORLD envelopes, with each recording's own colouring taken out."""
    first, second = (envelope[:, MCD_COEFFICIENTS] for envelope in (first, second))
    return align(first - first.mean(axis=0), second - second.mean(axis=0))


def mel_cepstral_distortion(first: np.ndarray, second: np.ndarray) -> float:
    """In dB, between (frames, 60) WORLD envelopes after DTW.

    WORLD's code is an orthonormal transform of log power over a mel axis, so its Euclidean distance
    is the usual (10 / ln 10) * sqrt(2 * sum of squares) of log-amplitude mel-cepstra.
    """
    first, second = first[:, MCD_COEFFICIENTS], second[:, MCD_COEFFICIENTS]
    path = align(first, second)
    return float(
        10 / np.log(10) * np.linalg.norm(first[path.first] - second[path.second], axis=1).mean()
    )


def pitch_errors(f0_hz: np.ndarray, wanted_hz: np.ndarray) -> dict[str, float]:
    """GPE, VDE and FFE in %, and the correlation of log F0, between contours on the same frames."""
    both = (f0_hz > 0) & (wanted_hz > 0)
    gross = both & (np.abs(f0_hz - wanted_hz) > GROSS_ERROR * wanted_hz)
    voicing = (f0_hz > 0) != (wanted_hz > 0)
    errors = {"vde": 100 * float(voicing.mean()), "ffe": 100 * float((voicing | gross).mean())}
    if both.any():
        errors["gpe"] = 100 * float(gross.sum() / both.sum())
        logs = np.log([f0_hz[both], wanted_hz[both]], dtype=np.float64)
        if np.ptp(logs, axis=1).min() > 0:
            errors["f0_correlation"] = float(np.corrcoef(logs)[0, 1])
    return errors


def relative_duration_difference(fast_to_slow_s: float, slow_to_fast_s: float) -> float:
    return (fast_to_slow_s - slow_to_fast_s) / slow_to_fast_s


def count_hits(
    found_s: np.ndarray, true_s: np.ndarray, tolerance_s: float = BOUNDARY_TOLERANCE_S
) -> int:
    """Sorted boundaries that pair up within the tolerance, each at most once."""
    hits = position = 0
    for true in true_s:
        position = max(position, int(np.searchsorted(found_s, true - tolerance_s - 1e-9)))
        if position < len(found_s) and found_s[position] <= true + tolerance_s + 1e-9:
            hits, position = hits + 1, position + 1
    return hits


def boundary_scores(hits: float, num_found: float, num_true: float) -> dict[str, float]:
    """Precision, recall, F1, and the R-value, which also punishes cutting too often."""
    precision, recall = hits / max(1, num_found), hits / max(1, num_true)
    surplus = num_found / max(1, num_true) - 1
    r_value = 1 - (np.hypot(1 - recall, surplus) + abs(recall - 1 - surplus) / np.sqrt(2)) / 2
    return {
        "precision": precision,
        "recall": recall,
        "f1": 2 * hits / max(1, num_found + num_true),
        "r_value": float(r_value),
    }


def equal_error_rate(genuine: Sequence[float], impostor: Sequence[float]) -> float:
    """In %: where as many genuine scores are rejected as impostors' are accepted."""
    thresholds: np.ndarray = np.unique([*genuine, *impostor, np.inf])
    rejected = np.searchsorted(np.sort(genuine), thresholds) / len(genuine)
    accepted = 1 - np.searchsorted(np.sort(impostor), thresholds) / len(impostor)
    nearest = np.abs(rejected - accepted).argmin()
    return float(50 * (rejected[nearest] + accepted[nearest]))


def progress_toward(
    start: np.ndarray, reached: np.ndarray, goal: np.ndarray
) -> tuple[float, float]:
    """How far `reached` lies along the way from `start` to `goal`, as a fraction's two parts."""
    way = (goal - start).ravel()
    return float((reached - start).ravel() @ way), float(way @ way)


def bootstrap(
    groups: Sequence[Sequence[T]], statistic: Callable[[list[T]], float | None], seed: int = 0
) -> tuple[float, float, float] | None:
    """The statistic with its 95 % interval. Whole groups are resampled, since their items agree."""
    value = statistic([item for group in groups for item in group])
    if value is None:
        return None
    draws = np.random.default_rng(seed).integers(len(groups), size=(RESAMPLES, len(groups)))
    values = [statistic([item for index in draw for item in groups[index]]) for draw in draws]
    kept = [found for found in values if found is not None] or [value]
    # A few groups understate their spread, so the percentiles are widened as Student's t is.
    freedom = max(1, len(groups) - 1)
    widening = special.stdtrit(freedom, 0.975) / special.ndtri(0.975) * np.sqrt(1 + 1 / freedom)
    low, high = value + widening * (np.quantile(kept, [0.025, 0.975], method="weibull") - value)
    return value, float(low), float(high)
