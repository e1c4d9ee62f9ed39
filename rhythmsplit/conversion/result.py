"""What a conversion returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.segment_files import write_retimed
from rhythmsplit.analysis.segments import Segments
from rhythmsplit.audio.frames import SAMPLE_RATE, frames_to_samples, resample
from rhythmsplit.audio.writer import write_wav
from rhythmsplit.labels.files import read_tiers
from rhythmsplit.utils.files import as_path

CONVERTED_NOTICE = "Converted speech: this recording was altered by RhythmSplit voice conversion."


@dataclass(frozen=True)
class Speech:
    """A wave with its segments and F0."""

    wave: np.ndarray = field(repr=False)  # (samples,) float32
    segments: Segments = field(repr=False)
    f0_hz: np.ndarray = field(repr=False)  # (frames,), 0 where unvoiced
    sample_rate: int = field(default=SAMPLE_RATE, kw_only=True)

    @classmethod
    def joined(cls, parts: Sequence["Speech"]) -> "Speech":
        return Speech(
            np.concatenate([part.wave for part in parts]),
            Segments.joined([part.segments for part in parts]),
            np.concatenate([part.f0_hz for part in parts]),
            sample_rate=parts[0].sample_rate,
        )

    @classmethod
    def of(cls, analysis: Analysis, segments: Segments) -> "Speech":
        """A window's own part, without its context."""
        return Speech(analysis.wave, segments, analysis.f0).between(*analysis.window.own_frames)

    def between(self, start: int, end: int) -> "Speech":
        """From one frame up to another."""
        rate = self.sample_rate
        wave = self.wave[frames_to_samples(start, rate) : frames_to_samples(end, rate)]
        return Speech(
            wave, self.segments.between(start, end), self.f0_hz[start:end], sample_rate=rate
        )

    def wave_at(self, rate: int = SAMPLE_RATE) -> np.ndarray:
        return resample(self.wave, self.sample_rate, rate)

    @property
    def length_s(self) -> float:
        return len(self.wave) / self.sample_rate

    @property
    def durations_s(self) -> np.ndarray:
        """(segments,)."""
        return self.segments.durations_s

    @cached_property
    def spectrogram(self) -> np.ndarray:
        """(frames, 80) mel, as (dB + 80) / 100."""
        wave = self.wave_at()
        return Analysis(np.pad(wave, (0, max(0, 32 - len(wave))))).mel


@dataclass(frozen=True)
class Rendered(Speech):
    """What a renderer makes of one window."""

    model_mel: np.ndarray | None = field(default=None, repr=False)  # from a model that writes one
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Conversion(Speech):
    """The converted speech, beside its source."""

    source: Speech
    notes: tuple[str, ...] = ()  # what was decided on the way, such as how a reference was used
    warnings: tuple[str, ...] = ()
    reference_mode: str = ""  # "same" or "style", if there was a reference
    model_mel: np.ndarray | None = field(default=None, repr=False)  # from a model that writes one
    elapsed_s: float = 0.0
    # (frames,) the moment of the source that each frame reads, unless the model timed itself
    source_times_s: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def of_parts(
        cls, parts: Sequence["Conversion"], notes: Sequence[str], warnings: Sequence[str]
    ) -> "Conversion":
        """A whole recording from its windows. `notes` and `warnings` are those of the job."""
        speech = Speech.joined(parts)
        mels = [part.model_mel for part in parts if part.model_mel is not None]
        times_s = [part.source_times_s for part in parts if part.source_times_s is not None]
        return cls(
            speech.wave,
            speech.segments,
            speech.f0_hz,
            source=Speech.joined([part.source for part in parts]),
            notes=(*notes, *parts[0].notes),
            warnings=(*warnings, *(warning for part in parts for warning in part.warnings)),
            reference_mode=parts[0].reference_mode,
            model_mel=np.concatenate(mels) if mels else None,
            elapsed_s=sum(part.elapsed_s for part in parts),
            source_times_s=np.concatenate(times_s) if times_s else None,
            sample_rate=speech.sample_rate,
        )

    @property
    def mel(self) -> np.ndarray:
        """(frames, 80) for another vocoder: the model's own mel on its authors' scale, if any."""
        return self.spectrogram if self.model_mel is None else self.model_mel

    @property
    def real_time_factor(self) -> float:
        """Seconds of work per second of source."""
        return self.elapsed_s / self.source.length_s

    def save(self, path: str | Path) -> None:
        """Write a WAV, or by its suffix a FLAC, whose metadata says that it is converted."""
        write_wav(as_path(path, "save"), [self.wave], CONVERTED_NOTICE, self.sample_rate)

    def save_labels(self, path: str | Path, *source_labels: str | Path) -> None:
        """Write a TextGrid of the output's segments, with the tiers of the source's label files."""
        own = [read_tiers(as_path(one, "save_labels")) for one in reversed(source_labels)]
        path = as_path(path, "save_labels")
        write_retimed(path, self.segments, self.length_s, self.source_times_s, own)
