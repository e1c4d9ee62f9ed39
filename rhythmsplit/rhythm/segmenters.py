"""The ways to cut a recording into segments."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from rhythmsplit.audio.frames import edges_to_seconds, seconds_to_edges
from rhythmsplit.config import SegmentationSettings
from rhythmsplit.features.clip import Clip
from rhythmsplit.rhythm.phones import Phones, find_phones
from rhythmsplit.rhythm.segments import Segments
from rhythmsplit.rhythm.tempo import Timed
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
    """It may also have `classes_at(recording, times_s)`. Otherwise the codebook gives classes."""

    def boundaries_s(self, recording: Segmentable) -> np.ndarray:
        """The times, in seconds, at which one segment gives way to the next."""


def phones_of(clip: Clip) -> Phones:
    """Found once for each clip."""
    if clip.phones is None:
        clip.phones = find_phones(clip.wave, clip.f0)
    return clip.phones


class PhoneSegmenter:
    def boundaries_s(self, recording: Segmentable) -> np.ndarray:
        return phones_of(recording.clip).edges_s[1:-1]

    def classes_at(self, recording: Segmentable, times_s: np.ndarray) -> np.ndarray:
        return phones_of(recording.clip).classes_at(times_s)


class UnitSegmenter:
    def boundaries_s(self, recording: Segmentable) -> np.ndarray:
        return edges_to_seconds(recording.codebook.edges(recording.frames)[1:-1])


class RandomSegmenter:
    def boundaries_s(self, recording: Segmentable) -> np.ndarray:
        from rhythmsplit.rhythm.random_segments import segment_with  # It imports numba.

        rng = np.random.default_rng(recording.seed)
        lengths = segment_with(recording.settings, recording.codes, rng, recording.q)[1]
        return edges_to_seconds(lengths.cumsum()[:-1])


def timed_of(segmenter: Segmenter, recording: Segmentable) -> Timed:
    """All that a rhythm model is told of a recording."""
    timed = Timed.of(recording.frames, recording.codebook)
    phones = phones_of(recording.clip) if len(recording.clip.wave) else None
    segments = segment(segmenter, recording)
    return Timed(segments, timed.pace, phones, recording.frames, timed.units)


def segment(segmenter: Segmenter, recording: Segmentable, on_frames: bool = True) -> Segments:
    """The segments, each with its unit and class. Conversion needs their edges on whole frames."""
    count = len(recording.codes)
    exact = seconds_to_edges(np.asarray(segmenter.boundaries_s(recording))).round(6)
    exact = np.union1d(exact.clip(0, count), [0, count])
    whole = recording.codebook.label(recording.frames, np.unique(exact.round()).astype(int))
    edges = whole.edges if on_frames else exact
    middles = (edges[:-1] + edges[1:]) / 2
    own = np.searchsorted(whole.edges[1:-1], middles)
    if hasattr(segmenter, "classes_at"):
        return Segments(
            edges, whole.units[own], segmenter.classes_at(recording, edges_to_seconds(middles))
        )
    return Segments(edges, whole.units[own], whole.classes[own])
