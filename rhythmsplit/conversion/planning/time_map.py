"""Timing from two label files: where each labelled interval of the source is to go."""

from dataclasses import dataclass
from itertools import groupby, zip_longest
from pathlib import Path

import numpy as np

from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.files import SUBTITLES, choose_tier, read_tiers
from rhythmsplit.labels.tiers import Interval, Tier, is_points
from rhythmsplit.rhythm.timing import Timing

MAX_GAP_STRETCH = 1.5  # A gap that must grow more than this has a pause inserted in its middle.
MIN_INSERTED_S = 0.04
MAX_STRETCH = 20
MAX_LINE_STRETCH = 1.5  # of a subtitle's speech. The rest of its slot is a pause.


@dataclass(frozen=True)
class TimeMap:
    """Straight lines between knots. Past the last, time runs as in the source."""

    source_s: np.ndarray
    output_s: np.ndarray
    origin: Path  # the source's labels

    @classmethod
    def read(cls, source: Path, target: Path, tier: str | None) -> "TimeMap":
        before, after = _paired_tiers(source, target, tier)
        spoken = _moved_intervals(before, after)
        if not any(spoken) and before != after:
            raise RhythmSplitError(
                f"{target}: its intervals have no labels, and {source} has another number of them. "
                "Label the ones to move, or give both files the same boundaries."
            )
        are_lines = target.suffix.lower() in SUBTITLES  # A translation has other words.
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
        knots = [(0.0, 0.0)]
        for old, new in zip(*spoken, strict=True):
            knots += _across_gap(knots[-1], (old.start_s, new.start_s))
            longest_s = MAX_LINE_STRETCH * (old.end_s - old.start_s)
            if are_lines and new.start_s + longest_s < new.end_s:
                knots.append((old.end_s, new.start_s + longest_s))
            knots.append((old.end_s, new.end_s))
        if after[-1].end_s > knots[-1][1]:
            knots += _across_gap(knots[-1], (before[-1].end_s, after[-1].end_s))
        source_s, output_s = np.maximum.accumulate(np.array(knots)).T  # TIMIT's words overlap.
        return cls(source_s, output_s, source)

    def output_length_s(self, name: str, length_s: float) -> float:
        if self.source_s[-1] > length_s + 2 * FRAME_S:
            raise RhythmSplitError(
                f"{self.origin}: its labels run to {self.source_s[-1]:.2f} s, and {name} ends at "
                f"{length_s:.2f} s. Give that recording's own labels as --timing-from."
            )
        return self.output_s[-1] + max(0.0, length_s - self.source_s[-1])

    def timing(self, start_s: float, end_s: float | None, output_end_s: float) -> Timing:
        """For the window of the source from `start_s` to `end_s`, or with None to its end."""
        source_s, output_s = (
            np.r_[knots, knots[-1] + 1e6] for knots in (self.source_s, self.output_s)
        )
        first = round(np.interp(start_s, source_s, output_s) / FRAME_S) if start_s else 0
        last_s = output_end_s if end_s is None else np.interp(end_s, source_s, output_s)
        times_s = FRAME_S * np.arange(first, max(first, int(np.ceil(last_s / FRAME_S))) + 1)
        stands_still = (np.diff(source_s) == 0) & (np.diff(output_s) > 0)
        inserted = stands_still[np.searchsorted(output_s, times_s, "right") - 1]
        return Timing((np.interp(times_s, output_s, source_s) - start_s) / FRAME_S, inserted)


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
