"""The Converter: a loaded model, and the verbs that use it."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE, count_frames
from rhythmsplit.audio.level import is_silent
from rhythmsplit.audio.reader import Audio, Recording
from rhythmsplit.config import Precision
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.conversion.job import Job
from rhythmsplit.conversion.options import Options
from rhythmsplit.conversion.prosody import Plan
from rhythmsplit.conversion.result import Conversion, Speech
from rhythmsplit.conversion.timing import Timing
from rhythmsplit.conversion.voices import Voices
from rhythmsplit.conversion.windows import clips_of, own_frames, trimmed
from rhythmsplit.errors import AudioError, RhythmSplitError
from rhythmsplit.features.clip import Clip
from rhythmsplit.features.teachers import load_array
from rhythmsplit.models.base import MelModel
from rhythmsplit.models.bundle import Bundle
from rhythmsplit.models.default import DefaultModel
from rhythmsplit.utils.devices import choose_device


class Converter:
    """Made by `rhythmsplit.load`. `audio` is always a path, a file's bytes, or (samples, rate)."""

    vocode: Callable[[np.ndarray], np.ndarray]

    def __init__(
        self,
        bundle: Bundle,
        device: str = "auto",
        precision: Precision = "auto",
        vocoder: str | Path = "",
        vocoder_config: str | Path = "",
    ) -> None:
        self.bundle, self.device = bundle, choose_device(device)
        if isinstance(bundle.model, MelModel):
            from rhythmsplit.conversion.vocoders import choose_vocoder

            self.vocode = choose_vocoder(bundle, vocoder, vocoder_config, self.device)
        elif not isinstance(bundle.model, DefaultModel):
            raise RhythmSplitError(
                f"A {bundle.name} model converts nothing by itself. Pass its run as --vocoder."
            )
        elif vocoder:
            raise RhythmSplitError(
                "The default model always speaks through WORLD. Leave out --vocoder."
            )
        for owner in (bundle, *bundle.enrolled):
            owner.model.to(self.device)
        self.teacher = bundle.make_teacher(self.device, precision)
        self.known_voices = Voices(bundle)

    @property
    def voices(self) -> list[str]:
        return list(self.known_voices.names)

    def styles(self, voice: str) -> list[str]:
        return self.known_voices.styles(voice)

    def convert(
        self,
        audio: Audio | Analysis,
        to: str | None = None,
        *,
        sample_rate: int | None = None,
        codes: np.ndarray | None = None,
        **options: Any,
    ) -> Conversion:
        """Convert a recording of any length, or its analysis. `Options` lists the keywords.

        `sample_rate` goes with a bare array. `codes` are for a model trained on the user's own.
        """
        return self.prepare(to, **options).convert(_with_rate(audio, sample_rate), codes)

    def prepare(self, to: str | None = None, **options: Any) -> Job:
        """Check the options and analyse any reference once, for converting many recordings."""
        return Job(self, Options(to, **options))

    def analyse(
        self, audio: Audio, *, sample_rate: int | None = None, codes: np.ndarray | None = None
    ) -> Analysis:
        """Take a recording apart, whole and in memory, to look at it or to edit it."""
        recording = Recording(audio := _with_rate(audio, sample_rate))
        return self.analyse_clip(next(clips_of(recording, self.own_codes(audio, codes), 1e6, 0))[1])

    def segment(
        self,
        audio: Audio,
        method: str = "units",
        seed: int = 0,
        q: float | None = None,
        codes: np.ndarray | None = None,
    ) -> Speech:
        """A recording of any length with its segments: phone-like "units", or "segment_np"."""
        if method not in ("units", "segment_np"):
            raise RhythmSplitError(f"Unknown method {method!r}. Choose units or segment_np.")
        parts = []
        for window, clip in clips_of(Recording(audio), self.own_codes(audio, codes)):
            analysis = self.analyse_clip(clip)
            segments = analysis.segments if method == "units" else analysis.random_segments(seed, q)
            parts.append(trimmed(Speech(clip.wave, segments, clip.f0), *own_frames(window)))
        return Speech.joined(parts)

    def synthesise(self, analysis: Analysis, to: str | None = None) -> Conversion:
        """Speak an analysis with its `durations_s` and `f0_hz`, in `to`'s timbre or its own."""
        if isinstance(self.bundle.model, MelModel):
            raise RhythmSplitError(
                f"The {self.bundle.name} model decides its own timing and pitch. "
                f"Edit with the default model."
            )
        started, analysis = time.perf_counter(), analysis.edit()
        plan = Plan.following(
            Timing.of_durations(analysis.segments, analysis.durations_s / FRAME_S), analysis.f0_hz
        )
        speech = self.prepare(to).speak(analysis, plan)
        source = Speech(analysis.wave, analysis.segments, analysis.clip.f0)
        return Conversion(
            speech.wave,
            speech.segments,
            speech.f0_hz,
            source,
            elapsed_s=time.perf_counter() - started,
        )

    def analyse_clip(self, clip: Clip) -> Analysis:
        return Analysis.of(
            clip, self.teacher, self.bundle.profile.codebook if self.bundle.profile else None
        )

    def analyse_reference(self, audio: Audio, most_s: float) -> Analysis:
        """The first `most_s` of a recording that must hold speech."""
        recording = Recording(audio)
        _, clip = next(clips_of(recording, self.own_codes(audio, None), 3 * most_s, 0))
        wave = clip.wave[: round(most_s * SAMPLE_RATE)]
        if is_silent(wave):
            raise AudioError(
                f"{recording.name}: the reference is silent. Give a recording of speech."
            )
        return self.analyse_clip(
            Clip(
                wave,
                **{kind: frames[: count_frames(len(wave))] for kind, frames in clip.known.items()},
            )
        )

    def own_codes(self, audio: Audio, codes: np.ndarray | None) -> np.ndarray | None:
        """For a model trained on the user's codes: those given, or NAME.npy beside the audio."""
        if self.teacher.spec["name"] != "npy":
            if codes is not None:
                raise RhythmSplitError("This model makes its own codes. Leave out --codes.")
        elif codes is None and isinstance(audio, str | os.PathLike):
            return load_array(Path(audio).with_suffix(".npy"))
        return codes


def _with_rate(audio: Any, sample_rate: int | None) -> Any:
    return (audio, sample_rate) if sample_rate and isinstance(audio, np.ndarray) else audio
