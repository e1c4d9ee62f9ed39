"""Where each output frame reads the source."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rhythmsplit.analysis.segments import NO_UNIT, PAUSE, Segments
from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE, interpolate, nearest
from rhythmsplit.audio.pauses import Window
from rhythmsplit.errors import RhythmSplitError


def length_at_strength(ratio: float, strength: float) -> float:
    """Of a length to the source's. Past a strength of 1 it shrinks by a factor, never to 0."""
    return ratio**strength if ratio < 1 < strength else 1 + strength * (ratio - 1)


@dataclass(frozen=True)
class Timing:
    positions: np.ndarray  # (output frames,) fractional source frames, never falling
    inserted: np.ndarray  # (output frames,) True in pauses that the source does not have

    @classmethod
    def of_durations(cls, segments: Segments, frames: np.ndarray) -> "Timing":
        """Each of the source's `segments` stretched evenly to last `frames`."""
        if not np.isfinite(frames).all():
            raise RhythmSplitError("A rhythm model gave NaN or infinity as a length. Correct it.")
        edges = np.r_[0, np.cumsum(frames)]
        centres = np.arange(max(1, round(edges[-1]))) + 0.5
        return cls(np.interp(centres, edges, segments.edges) - 0.5, np.zeros(len(centres), bool))

    @classmethod
    def unchanged(cls, num_frames: int) -> "Timing":
        return cls(np.arange(num_frames, dtype=float), np.zeros(num_frames, bool))

    @classmethod
    def with_pauses(
        cls, segments: Segments, frames: np.ndarray, places: Sequence[float], pauses: np.ndarray
    ) -> "Timing":
        """As `of_durations`, with pauses of so many frames inserted at those source edges."""
        timing = cls.of_durations(segments, frames)
        before = timing.output_edges(np.array(places)).round().astype(int)
        counts = np.round(pauses).astype(int)
        last = len(timing) - 1
        held = (
            timing.positions[(before - 1).clip(0, last)] + timing.positions[before.clip(0, last)]
        ) / 2
        at = np.repeat(before, counts)
        return cls(
            np.insert(timing.positions, at, np.repeat(held, counts)),
            np.insert(timing.inserted, at, True),
        )

    def __len__(self) -> int:
        return len(self.positions)

    def faster(self, speed: float) -> "Timing":
        places = (np.arange(max(1, round(len(self) / speed))) + 0.5) * speed - 0.5
        return Timing(interpolate(self.positions, places), nearest(self.inserted, places))

    def stretched(self, frames: np.ndarray, length: int | None = None) -> "Timing":
        """Each of its frames made to last `frames`, in an output of `length` frames."""
        edges = np.r_[0, np.cumsum(frames)]
        centres = np.arange(length or max(1, round(edges[-1]))) + 0.5
        places = np.interp(centres, edges, np.arange(len(self) + 1))
        positions = np.interp(places, np.arange(len(self) + 1), self.source_edges)
        return Timing(positions - 0.5, nearest(self.inserted, places - 0.5))

    def then_pause(self, frames: int) -> "Timing":
        added = (0, max(0, frames))
        inserted = np.pad(self.inserted, added, constant_values=True)
        return Timing(np.pad(self.positions, added, "edge"), inserted)

    def at_strength(self, strength: float) -> "Timing":
        """A part of the change from the source's own timing, or more than all of it."""
        covered = np.diff(self.source_edges)
        frames = covered + strength * (1 - covered)
        if strength > 1:  # What is being shortened shrinks by a factor, so that it never vanishes.
            frames = np.where(covered > 1, covered.clip(1) ** (1 - strength), frames)
        length = covered.sum() * length_at_strength(len(self) / covered.sum(), strength)
        return self.stretched(frames * length / frames.sum())

    @property
    def source_edges(self) -> np.ndarray:
        """(output frames + 1,) where the output's frames begin and end in the source's."""
        centres = self.positions + 0.5
        middles = (centres[:-1] + centres[1:]) / 2
        end = 2 * centres[-1] - (middles[-1] if len(middles) else 0)
        return np.r_[min(0, centres[0]), middles, end]

    def output_edges(self, source_edges: np.ndarray) -> np.ndarray:
        """Where boundaries between source frames fall in the output."""
        known = np.r_[min(0, self.positions[0]), self.positions + 0.5, self.positions[-1] + 1]
        return np.interp(source_edges, known, np.r_[0, np.arange(len(self)) + 0.5, len(self)])

    def own_frames(self, window: Window) -> tuple[int, int]:
        """The output frames that are not made of a window's context."""
        first, last = self.output_edges(np.array(window.own_frames)).round().astype(int)
        return first if window.lead else 0, last if window.tail else len(self)

    def source_times_s(self, window: Window) -> np.ndarray:
        """The moment of the whole recording that each of those frames reads."""
        positions = self.positions[slice(*self.own_frames(window))]
        return window.offset / SAMPLE_RATE + positions * FRAME_S

    def retimed(self, segments: Segments) -> Segments:
        """The source's segments where the output has them, with any inserted pauses among them."""
        own = np.r_[0, self.output_edges(segments.edges[1:-1]), len(self)]
        edges = np.union1d(own, 1 + np.flatnonzero(np.diff(self.inserted)))
        middles = (edges[:-1] + edges[1:]) / 2
        index = np.where(self.inserted[middles.astype(int)], -1, np.searchsorted(own, middles) - 1)
        new = np.r_[True, np.diff(index) != 0]
        units, classes = np.r_[segments.units, NO_UNIT], np.r_[segments.classes, PAUSE]
        return Segments(np.r_[edges[:-1][new], len(self)], units[index[new]], classes[index[new]])
