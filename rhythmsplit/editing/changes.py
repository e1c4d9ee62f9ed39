"""Edits as curves over the recording's own time. Curves add up, and any two have steps between."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage

from rhythmsplit.analysis.alignment import align_readings, unlikeness
from rhythmsplit.analysis.analyser import Analyser
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import FRAME_S, runs
from rhythmsplit.audio.pitch import fill_unvoiced
from rhythmsplit.conversion.planning.prosody import plan_after
from rhythmsplit.conversion.planning.reference import MAX_REFERENCE_S
from rhythmsplit.editing.edits import Edit
from rhythmsplit.editing.places import length_of, place_of, syllables_in
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.praat import read_points
from rhythmsplit.labels.tiers import Interval

TICK_S = 0.001
PITCH_RAMP_S, GAIN_RAMP_TICKS = 0.024, 11  # The first lies outside the place, the second across.
MAX_STRETCH = 20


@dataclass(frozen=True)
class Changes:
    stretch: np.ndarray  # (ticks,)
    pauses_s: np.ndarray  # (ticks + 1,) inserted before each tick, and at the end
    gain_db: np.ndarray  # (ticks,)
    semitones: np.ndarray  # (frames,)

    @classmethod
    def of(cls, edits: Iterable[Edit], analysis: Analysis) -> "Changes":
        ticks = int(np.ceil(length_of(analysis) / TICK_S))
        changes = cls(
            np.ones(ticks), np.zeros(ticks + 1), np.zeros(ticks), np.zeros(analysis.num_frames)
        )
        for edit in edits:
            changes = changes._with(edit, place_of(edit, analysis), analysis)
        if changes.stretch.max() > MAX_STRETCH:
            raise RhythmSplitError(f"a part would grow over {MAX_STRETCH} times. Stretch it less.")
        return changes

    def toward(self, other: "Changes", share: float) -> "Changes":
        """Even shares are even steps in milliseconds, semitones and decibels."""
        pairs = ((getattr(self, one.name), getattr(other, one.name)) for one in fields(self))
        return Changes(*(own + share * (others - own) for own, others in pairs))

    @cached_property
    def ticks_s(self) -> np.ndarray:
        """(ticks + 1,) their edges."""
        return np.arange(len(self.pauses_s)) * TICK_S

    @cached_property
    def stretched_s(self) -> np.ndarray:
        """(ticks + 1,) where those edges lie once stretched, before any pause is inserted."""
        return np.r_[0, self.stretch.cumsum()] * TICK_S

    @cached_property
    def _paused_s(self) -> np.ndarray:
        return np.r_[0, self.pauses_s.cumsum()]

    def moved(self, one: Interval) -> Interval:
        """Where it lies in the output. A pause at its edge is no part of it."""
        before_s = self._paused_s
        start, end = (min(len(self.stretch), max(0, round(at_s / TICK_S))) for at_s in one[:2])
        start_s, end_s = np.interp(one[:2], self.ticks_s, self.stretched_s).tolist()
        start_s += float(before_s[start + 1])
        return Interval(start_s, max(start_s, end_s + float(before_s[end])), one.label)

    def _inside(self, span: Interval) -> np.ndarray:
        """(ticks,) the share of each that lies in the span."""
        return np.diff(self.ticks_s.clip(span.start_s, span.end_s)) / TICK_S

    def _with(self, edit: Edit, place: Interval, analysis: Analysis) -> "Changes":
        inside, times_s = self._inside(place), np.arange(analysis.num_frames) * FRAME_S
        stretch, pauses_s = np.full(len(inside), float(edit.stretch)), np.zeros(len(inside) + 1)
        own = 12 * np.log2(fill_unvoiced(analysis.f0).astype(float))
        wanted = own + self.semitones
        if edit.like:
            factors, pauses_s, f0_hz = self._after(analysis, Path(edit.like))
            stretch, wanted = stretch * factors, 12 * np.log2(f0_hz)
            pauses_s = pauses_s * (np.r_[inside, 0] > 0)
        if edit.duration_tier:
            stretch *= np.interp(
                self.ticks_s[1:] - TICK_S / 2,
                *read_points(Path(edit.duration_tier), "DurationTier"),
            )
        if edit.pitch_tier:
            wanted = 12 * np.log2(
                np.interp(times_s, *read_points(Path(edit.pitch_tier), "PitchTier"))
            )
        if edit.isochrony and (syllables := syllables_in(analysis, place)):
            lengths_s = np.array([one.end_s - one.start_s for one in syllables])
            for syllable, factor in zip(syllables, lengths_s.mean() / lengths_s, strict=True):
                stretch += edit.stretch * edit.isochrony * (factor - 1) * self._inside(syllable)
        outside_s = np.maximum(place.start_s - times_s, times_s - place.end_s)
        if (is_own := (outside_s <= 0) & (analysis.f0 > 0)).any():
            wanted = wanted + (edit.pitch_range - 1) * (wanted - np.median(wanted[is_own]))
        change = wanted + edit.pitch_shift - own - self.semitones
        pauses_s[min(len(inside), round(place.end_s / TICK_S))] += edit.pause_after_s
        return Changes(
            self.stretch * (1 + inside * (stretch - 1)),
            self.pauses_s + pauses_s,
            self.gain_db + edit.gain_db * ndimage.uniform_filter1d(inside, GAIN_RAMP_TICKS),
            self.semitones + change * (1 - outside_s / PITCH_RAMP_S).clip(0, 1),
        )

    def _after(self, analysis: Analysis, path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stretch, pauses and (frames,) F0 that make it another reading of its sentence."""
        if length_of(analysis) > MAX_REFERENCE_S:
            raise RhythmSplitError(
                f"only readings under {MAX_REFERENCE_S:.0f} s can be aligned. Cut it."
            )
        other = Analyser(None, None, analysis.config).reference(path, MAX_REFERENCE_S)
        if unlikeness(analysis, other) >= analysis.config.rhythm.same_sentence_limit:
            raise RhythmSplitError(f"{path} seems to read another sentence. Give the same one.")
        alignment = align_readings(analysis, other)
        timing = plan_after(analysis, other, alignment, frozenset({"rhythm"})).timing
        ticks = (
            (timing.positions * FRAME_S / TICK_S).round().astype(int).clip(0, len(self.stretch) - 1)
        )
        spoken = (
            np.bincount(ticks[~timing.inserted], minlength=len(self.stretch)) * FRAME_S / TICK_S
        )
        pauses_s, edges = np.zeros(len(self.pauses_s)), runs(timing.inserted)
        np.add.at(
            pauses_s,
            ticks[(edges[:-1] + edges[1:]) // 2],
            np.diff(edges) * timing.inserted[edges[:-1]] * FRAME_S,
        )
        stretch = ndimage.gaussian_filter1d(spoken, FRAME_S / TICK_S).clip(0.05, MAX_STRETCH / 2)
        stretch *= (length_of(other) - pauses_s.sum()) / (
            self._inside(Interval(0, length_of(analysis), "")) @ stretch * TICK_S
        )
        f0_hz = plan_after(analysis, other, alignment, frozenset({"pitch"})).f0_hz
        return stretch, pauses_s, fill_unvoiced(f0_hz)
