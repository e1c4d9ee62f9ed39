"""The ways to cut a recording into segments."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from rhythmsplit.audio.frames import edges_to_seconds, seconds_to_edges
from rhythmsplit.config import SegmentationSettings
from rhythmsplit.features.clip import Clip
from rhythmsplit.rhythm.segments import Segments
from rhythmsplit.rhythm.units import Codebook, Frames


@dataclass(frozen=True)
class Segmentable:
    """A recording, and all that a segmenter may use to cut it."""

    clip: Clip
    codes: np.ndarray  # (frames, channels)
    codebook: Codebook
    settings: SegmentationSettings = field(default_factory=SegmentationSettings)
    seed: int = 0
    q: float | None = None  # a fixed quantile, for segment_np

    @property
    def frames(self) -> Frames:
        return Frames(self.codes, self.clip.level, self.clip.f0)


class Segmenter(Protocol):
    def boundaries_s(self, recording: Segmentable) -> np.ndarray:
        """The times, in seconds, at which one segment gives way to the next."""


class UnitSegmenter:
    def boundaries_s(self, recording: Segmentable) -> np.ndarray:
        return edges_to_seconds(recording.codebook.edges(recording.frames)[1:-1])


class RandomSegmenter:
    def boundaries_s(self, recording: Segmentable) -> np.ndarray:
        from rhythmsplit.rhythm.random_segments import segment_with  # It imports numba.

        rng = np.random.default_rng(recording.seed)
        lengths = segment_with(recording.settings, recording.codes, rng, recording.q)[1]
        return edges_to_seconds(lengths.cumsum()[:-1])


def segment(segmenter: Segmenter, recording: Segmentable) -> Segments:
    """The segments on whole frames, each with its unit and class."""
    count = len(recording.codes)
    inner = seconds_to_edges(np.asarray(segmenter.boundaries_s(recording))).round().astype(int)
    return recording.codebook.label(recording.frames, np.union1d(inner.clip(0, count), [0, count]))
