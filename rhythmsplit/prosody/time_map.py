"""The TimeMap says where the output reads the source. It moves frames, samples and tiers alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, groupby, pairwise, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.segments import NO_UNIT, PAUSE, Segments
from rhythmsplit.audio.frames import (
    FRAME_S,
    HOP,
    frames_to_samples,
    interpolate,
    nearest,
    runs,
)
from rhythmsplit.audio.pauses import Window, room_tone
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.files import SUBTITLES, choose_tier, read_tiers
from rhythmsplit.labels.tiers import Interval, Tier, is_points
from rhythmsplit.options import length_at_strength

MAX_GAP_STRETCH = 1.5  # A gap that must grow more than this has a pause inserted in its middle.
MIN_INSERTED_S = 0.04
MAX_STRETCH = 20
MAX_LINE_STRETCH = 1.5  # of a subtitle's speech. The rest of its slot is a pause.
FADE_S = 0.008  # into and out of an inserted pause
MAX_ROOM_TONE_DB = -30.0  # against the speech. A clip with no quieter moment has no room tone.
EDGE_S = 0.012  # A pause that is inserted this near to an interval's edge is no part of it.


@dataclass(frozen=True)
class TimeMap:
    """Straight lines between knots. Past the last knot, time runs as in the source.

    A plan has one knot for each output frame. Labels and edits put theirs at any `knots_s`, and
    `on_frames` makes a plan's map of those.
    """

    positions: np.ndarray  # (knots,) fractional source frames, never falling
    inserted: np.ndarray  # (knots,) True up to the next knot, in pauses that the source lacks
    knots_s: np.ndarray | None = None  # (knots,) in the output

    @classmethod
    def of_knots(cls, source_s: np.ndarray, output_s: np.ndarray) -> "TimeMap":
        """A pause is inserted wherever the source stands still."""
        stands_still = (np.diff(source_s) == 0) & (np.diff(output_s) > 0)
        return cls(source_s / FRAME_S, np.r_[stands_still, False], output_s)

    @classmethod
    def joined(cls, parts: Sequence["TimeMap"]) -> "TimeMap":
        positions = np.maximum.accumulate(np.concatenate([part.positions for part in parts]))
        return cls(positions, np.concatenate([part.inserted for part in parts]))

    @classmethod
    def of_durations(cls, segments: Segments, frames: np.ndarray) -> "TimeMap":
        """Each of the source's `segments` stretched evenly to last `frames`."""
        if not np.isfinite(frames).all():
            raise RhythmSplitError("A rhythm model gave NaN or infinity as a length. Correct it.")
        edges = np.r_[0, np.cumsum(frames)]
        centres = np.arange(max(1, round(edges[-1]))) + 0.5
        return cls(np.interp(centres, edges, segments.edges) - 0.5, np.zeros(len(centres), bool))

    @classmethod
    def unchanged(cls, num_frames: int) -> "TimeMap":
        return cls(np.arange(num_frames, dtype=float), np.zeros(num_frames, bool))

    @classmethod
    def with_pauses(
        cls, segments: Segments, frames: np.ndarray, places: Sequence[float], pauses: np.ndarray
    ) -> "TimeMap":
        """As `of_durations`, with pauses of so many frames inserted at those source edges."""
        timing = cls.of_durations(segments, frames)
        before = timing.output_edges(np.array(places)).round().astype(int)
        counts = np.round(pauses).astype(int)
        last = len(timing) - 1
        held = (
            timing.positions[(before - 1).clip(0, last)] + timing.positions[before.clip(0, last)]
        ) / 2
        at = np.repeat(before, counts)
        positions = np.insert(timing.positions, at, np.repeat(held, counts))
        return cls(positions, np.insert(timing.inserted, at, True))

    def __len__(self) -> int:
        return len(self.positions)

    def faster(self, speed: float) -> "TimeMap":
        places = (np.arange(max(1, round(len(self) / speed))) + 0.5) * speed - 0.5
        return TimeMap(interpolate(self.positions, places), nearest(self.inserted, places))

    def stretched(self, frames: np.ndarray, length: int | None = None) -> "TimeMap":
        """Each of its frames made to last `frames`, in an output of `length` frames."""
        edges = np.r_[0, np.cumsum(frames)]
        centres = np.arange(length or max(1, round(edges[-1]))) + 0.5
        places = np.interp(centres, edges, np.arange(len(self) + 1))
        positions = np.interp(places, np.arange(len(self) + 1), self.source_edges)
        return TimeMap(positions - 0.5, nearest(self.inserted, places - 0.5))

    def then_pause(self, frames: int) -> "TimeMap":
        added = (0, max(0, frames))
        inserted = np.pad(self.inserted, added, constant_values=True)
        return TimeMap(np.pad(self.positions, added, "edge"), inserted)

    def at_strength(self, strength: float) -> "TimeMap":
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

    def retimed(self, segments: Segments) -> Segments:
        """The source's segments where the output has them, with any inserted pauses among them."""
        own = np.r_[0, self.output_edges(segments.edges[1:-1]), len(self)]
        edges = np.union1d(own, 1 + np.flatnonzero(np.diff(self.inserted)))
        middles = (edges[:-1] + edges[1:]) / 2
        index = np.where(self.inserted[middles.astype(int)], -1, np.searchsorted(own, middles) - 1)
        new = np.r_[True, np.diff(index) != 0]
        units, classes = np.r_[segments.units, NO_UNIT], np.r_[segments.classes, PAUSE]
        return Segments(np.r_[edges[:-1][new], len(self)], units[index[new]], classes[index[new]])

    def of_window(self, window: Window) -> "TimeMap":
        """Those frames alone, reading the whole recording that the window is part of."""
        own = slice(*self.own_frames(window))
        return TimeMap(window.offset / HOP + self.positions[own], self.inserted[own])

    @cached_property
    def _knots(self) -> tuple[np.ndarray, np.ndarray]:
        """The source's seconds and the output's, with one more knot far past the end."""
        output_s = FRAME_S * np.arange(len(self)) if self.knots_s is None else self.knots_s
        source_s = FRAME_S * self.positions
        return np.r_[source_s, source_s[-1] + 1e6], np.r_[output_s, output_s[-1] + 1e6]

    def output_s(self, source_s: Any) -> Any:
        return np.interp(source_s, *self._knots)

    def on_frames(self, start_s: float, end_s: float) -> "TimeMap":
        """A map with a knot for each output frame, of the source from `start_s` to `end_s`."""
        source_s, output_s = self._knots
        first = round(self.output_s(start_s) / FRAME_S) if start_s else 0
        last = max(first, int(np.ceil(round(self.output_s(end_s) / FRAME_S, 9))))
        times_s = FRAME_S * np.arange(first, last + 1)
        inserted = self.inserted[np.searchsorted(output_s, times_s, "right") - 1]
        return TimeMap((np.interp(times_s, output_s, source_s) - start_s) / FRAME_S, inserted)

    def move(self, tier: Tier, length_s: float = np.inf) -> Tier:
        """The source's intervals where the output, which lasts `length_s`, has them."""
        source_s, output_s = self._knots
        paused_s = np.r_[0, np.cumsum(np.diff(output_s) * self.inserted)]
        edges_s = np.reshape([one[:2] for one in tier], (-1, 2))
        before = np.searchsorted(source_s[:-1], edges_s + np.array([EDGE_S, -EDGE_S]))
        starts_s, ends_s = (np.interp(edges_s, source_s, output_s - paused_s) + paused_s[before]).T
        times_s = np.minimum([starts_s, np.maximum(starts_s, ends_s)], length_s).tolist()
        return list(map(Interval, *times_s, [one.label for one in tier]))

    def insert_pauses(
        self, wave: np.ndarray, rate: int, analysis: Analysis, gain: float = 1
    ) -> np.ndarray:
        """`wave` holds all but the inserted pauses. The recording's room tone goes into those."""
        edges = runs(self.inserted)
        starts_s = self._knots[1][edges[:-1]] - (FRAME_S / 2 if self.knots_s is None else 0)
        samples = (starts_s.clip(0) * rate).round().astype(int).tolist()
        is_pause = self.inserted[edges[:-1]]
        length = frames_to_samples(len(self), rate)
        if self.knots_s is not None:
            length = len(wave) + int(np.diff(samples) @ is_pause[:-1])
        excess_db = np.quantile(analysis.level, 0.05) - analysis.loudness_db - MAX_ROOM_TONE_DB
        output, taken = room_tone(analysis.wave_at(rate), rate, analysis.level, length), 0
        output *= np.float32(gain * 10 ** (-max(0, excess_db) / 20))
        for start, end in compress(pairwise([*np.minimum(samples, length), length]), ~is_pause):
            speech, fade = wave[taken:][: end - start], round(FADE_S * rate)
            share = np.ones(len(speech), np.float32)  # of the power, the rest being room tone
            ramp = np.sin(np.linspace(0, np.pi / 2, fade, endpoint=False))[: len(speech)] ** 2
            share[: len(ramp)] *= ramp if start else 1
            share[::-1][: len(ramp)] *= ramp if end < length else 1
            output[start:end] = np.sqrt(1 - share) * output[start:end] + np.sqrt(share) * speech
            taken += end - start
        return output


def _paired_tiers(source: Path, target: Path, name: str | None) -> list[list[Interval]]:
    """By default, the finest tier that both files have and that was moved."""
    before, after = read_tiers(source), read_tiers(target)
    if name is None:
        moved = [key for key in before if after.get(key, before[key]) != before[key]]
        moved = [key for key in moved if not is_points(before[key])]
        name = max(moved, key=lambda key: len(before[key]), default=None)
    return [
        choose_tier(tiers, name if len(tiers) > 1 else None, path)
        for tiers, path in ((before, source), (after, target))
    ]


def _moved_intervals(before: Tier, after: Tier) -> list[Tier]:
    """Those with labels. Blank ones count too if they adjoin each other, alike in both tiers."""

    def counted(tier: Tier, with_blanks: bool) -> Tier:
        groups = [list(same) for _, same in groupby(tier, lambda one: one.label == "")]
        return [
            one
            for group in groups
            for one in group
            if not one.is_silence or (with_blanks and one.label == "" and len(group) > 1)
        ]

    old, new = counted(before, True), counted(after, True)
    if [one.label for one in old] == [one.label for one in new]:
        return [old, new]
    return [counted(before, False), counted(after, False)]


def _named(interval: Interval | None) -> str:
    return f"{interval.label!r} at {interval.start_s:.2f} s" if interval else "nothing"


def _across_gap(start: tuple[float, float], end: tuple[float, float]) -> list[tuple[float, float]]:
    old_s, new_s = max(0.0, end[0] - start[0]), end[1] - start[1]
    if new_s < MAX_GAP_STRETCH * old_s + MIN_INSERTED_S:
        return [end]
    middle_s = start[0] + old_s / 2
    return [(middle_s, start[1] + old_s / 2), (middle_s, end[1] - old_s / 2), end]


def read_time_map(source: Path, target: Path, tier: str | None) -> TimeMap:
    """The map that takes each interval of the `source` labels to its times in `target`."""
    before, after = _paired_tiers(source, target, tier)
    spoken = _moved_intervals(before, after)
    if not any(spoken) and before != after:
        raise RhythmSplitError(
            f"{target}: its intervals have no labels, and {source} has another number of them. "
            "Label the ones to move, or give both files the same boundaries."
        )
    are_lines = target.suffix.lower() in SUBTITLES  # A translation has other words.
    knots = [(0.0, 0.0)]
    for number, (old, new) in enumerate(zip_longest(*spoken), start=1):
        if old is None or new is None or not (are_lines or old.label == new.label):
            raise RhythmSplitError(
                f"{target}: label {number} is {_named(new)}, where {source} has {_named(old)}. "
                "Give the same labels in the same order."
            )
        if new.end_s - new.start_s > MAX_STRETCH * (old.end_s - old.start_s + FRAME_S):
            raise RhythmSplitError(
                f"{target}: {_named(new)} would grow over {MAX_STRETCH} times. Check its times."
            )
        knots += _across_gap(knots[-1], (old.start_s, new.start_s))
        longest_s = MAX_LINE_STRETCH * (old.end_s - old.start_s)
        if are_lines and new.start_s + longest_s < new.end_s:
            knots.append((old.end_s, new.start_s + longest_s))
        knots.append((old.end_s, new.end_s))
    if after[-1].end_s > knots[-1][1]:
        knots += _across_gap(knots[-1], (before[-1].end_s, after[-1].end_s))
    return TimeMap.of_knots(*np.maximum.accumulate(np.array(knots)).T)  # TIMIT's words overlap.
