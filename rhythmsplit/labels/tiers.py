"""A tier is a list of labelled intervals in seconds, whether we found it or a user did."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

# What aligners, TIMIT and we call a stretch with no speech, or with only a noise.
SILENCES = re.compile(
    r"|_|h#|sp|pau|pause|(sil|spn|nsn)(_[bies])?|<(p:?|sil|eps|usb|nib)>", re.IGNORECASE
)


class Interval(NamedTuple):
    """A point, as a TextGrid may have, starts and ends at once."""

    start_s: float
    end_s: float
    label: str

    @property
    def is_silence(self) -> bool:
        return bool(SILENCES.fullmatch(self.label.strip()))


Tier = list[Interval]
Tiers = dict[str, Tier]


def tier_of(edges_s: np.ndarray, labels: Iterable[str]) -> Tier:
    """Interval n lasts from `edges_s[n]` to `edges_s[n + 1]`."""
    spans = pairwise(edges_s.round(6).tolist())
    return [Interval(*span, label) for span, label in zip(spans, labels, strict=True)]


def is_points(tier: Tier) -> bool:
    return all(one.start_s == one.end_s for one in tier)


def labels_at(tier: Tier, times_s: np.ndarray) -> np.ndarray:
    """In a tier that has no gaps."""
    numbers = np.searchsorted([one.start_s for one in tier[1:]], times_s, "right")
    return np.array([one.label for one in tier])[numbers]


def merged(tier: Tier) -> Tier:
    """Neighbours with one label become one interval."""
    groups = (list(same) for _, same in groupby(tier, lambda one: one.label))
    return [group[0]._replace(end_s=group[-1].end_s) for group in groups]


def cut(tier: Tier, start_s: float, end_s: float, shift_s: float = 0.0) -> Tier:
    """What lies within a span, `shift_s` later."""
    first = bisect_left(tier, start_s, key=lambda one: one.end_s)
    last = bisect_left(tier, end_s, key=lambda one: one.start_s)
    return [
        Interval(round(max(a, start_s) + shift_s, 6), round(min(b, end_s) + shift_s, 6), label)
        for a, b, label in tier[first:last]
        if a >= start_s or b > start_s
    ]


def inner_boundaries(intervals: Tier) -> np.ndarray:
    """Every edge but the first and the last."""
    return np.unique(np.round([interval[:2] for interval in intervals], 4))[1:-1]
