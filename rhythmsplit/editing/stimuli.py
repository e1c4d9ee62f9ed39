"""A stimulus: the edited sound, its labels, and what was measured of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE, nearest, resample
from rhythmsplit.audio.writer import write_wav
from rhythmsplit.conversion.result import CONVERTED_NOTICE
from rhythmsplit.editing.changes import TICK_S, Changes
from rhythmsplit.editing.edits import Edit
from rhythmsplit.editing.places import length_of, place_of
from rhythmsplit.editing.rendering import render
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.praat import points_tier, textgrid
from rhythmsplit.labels.tiers import Interval, Tiers
from rhythmsplit.utils.files import as_path, write_text
from rhythmsplit.words.measures import MIN_VOICED_FRAMES, frames_in, level_in

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_STEPS = 1000


@dataclass(frozen=True)
class Stimulus:
    """Made by `rhythmsplit.edit` and `rhythmsplit.continuum`."""

    source: Analysis = field(repr=False)
    edits: tuple[Edit, ...]
    changes: Changes = field(repr=False)

    @classmethod
    def of(cls, source: Analysis, edits: Sequence[Edit]) -> "Stimulus":
        return cls(source, tuple(edits), Changes.of(edits, source))

    def steps_to(self, other: "Stimulus", steps: int) -> list["Stimulus"]:
        """Even steps, with both ends among them."""
        if not (hasattr(steps, "__index__") and 2 <= steps <= MAX_STEPS):
            raise RhythmSplitError(f"A continuum has 2 to {MAX_STEPS} steps. Correct {steps!r}.")
        edits = tuple(dict.fromkeys([*self.edits, *other.edits]))
        return [
            Stimulus(self.source, edits, self.changes.toward(other.changes, share))
            for share in np.linspace(0, 1, steps)
        ]

    @property
    def sample_rate(self) -> int:
        return self.source.original[1]

    @cached_property
    def wave(self) -> np.ndarray:
        cutoff_hz = min(filter(None, (edit.low_pass_hz for edit in self.edits)), default=None)
        return render(self.source, self.changes, any(edit.hum for edit in self.edits), cutoff_hz)

    @property
    def length_s(self) -> float:
        return len(self.wave) / self.sample_rate

    @cached_property
    def tiers(self) -> Tiers:
        """The source's, at their new times."""
        own = {name: self.source.tiers[name] for name in ("phones", "syllables")}
        tiers = self.source.labels | (own | self.source.labels)
        return {name: list(map(self._moved, tier)) for name, tier in tiers.items()}

    def _moved(self, one: Interval) -> Interval:
        start_s, end_s, label = self.changes.moved(one)
        return Interval(min(start_s, self.length_s), min(end_s, self.length_s), label)

    @cached_property
    def heard(self) -> Analysis:
        """The output, analysed afresh."""
        return Analysis(resample(self.wave, self.sample_rate, SAMPLE_RATE), self.source.config)

    def measures(self) -> list[dict[str, Any]]:
        """For each place that was edited: where it now lies, and its changes of pitch and level.

        Times follow from the edits. Pitch and level are measured on the output.
        """
        rows = []
        for before in dict.fromkeys(place_of(edit, self.source) for edit in self.edits):
            after, frames = self._moved(before), frames_in(before, self.source.num_frames)
            times_s = [
                self.changes.moved(Interval(at_s, at_s, "")).start_s for at_s in frames * FRAME_S
            ]
            was_hz, is_hz = (
                self.source.f0[frames],
                nearest(self.heard.f0, np.array(times_s) / FRAME_S),
            )
            voiced = (was_hz > 0) & (is_hz > 0)
            shifts = 12 * np.log2(is_hz[voiced] / was_hz[voiced])
            rows.append(
                {
                    "place": before.label,
                    "place_start_s": after.start_s,
                    "place_end_s": after.end_s,
                    "place_stretch": (after.end_s - after.start_s)
                    / max(TICK_S, before.end_s - before.start_s),
                    "measured_pitch_shift": float(np.median(shifts))
                    if len(shifts) >= MIN_VOICED_FRAMES
                    else None,
                    "measured_gain_db": level_in(after, self.heard.level)
                    - level_in(before, self.source.level),
                }
            )
        return rows

    def save(self, path: str | Path) -> None:
        """A WAV or FLAC whose metadata says that it is altered, or by its suffix a Praat file.

        A `.TextGrid` is on the output's time. A `.PitchTier` or `.DurationTier` is on the
        source's, as a Manipulation's are, and holds no inserted pause.
        """
        path, source, changes = as_path(path, "save"), self.source, self.changes
        suffix, length_s = path.suffix.lower(), length_of(self.source)
        if suffix == ".textgrid":
            write_text(path, textgrid(self.tiers, self.length_s))
        elif suffix == ".pitchtier":
            voiced = np.flatnonzero(source.f0)
            f0_hz = (source.f0 * 2 ** (changes.semitones / 12))[voiced]
            write_text(path, points_tier("PitchTier", voiced * FRAME_S, f0_hz, length_s))
        elif suffix == ".durationtier":
            ticks = np.flatnonzero(
                np.abs(np.diff(changes.stretch, 2, prepend=-1, append=-1)) > 1e-9
            )
            times_s = (ticks + 0.5) * TICK_S
            write_text(path, points_tier("DurationTier", times_s, changes.stretch[ticks], length_s))
        else:
            write_wav(path, [self.wave], CONVERTED_NOTICE, self.sample_rate)

    def figure(self, width: float = 7.0) -> "Figure":
        """Waveform, spectrogram, F0 and the tiers."""
        from rhythmsplit.segmentation.figure import segmentation_figure

        heard = self.heard
        return segmentation_figure(heard.wave, heard.f0, self.tiers, (0, self.length_s), width)

    def play(self) -> Any:
        """A notebook's player."""
        from IPython.display import Audio

        return Audio(self.wave, rate=self.sample_rate, normalize=False)
