"""The Converter: a loaded model, and the verbs that use it. Only it assembles the parts."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from rhythmsplit import registry
from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.audio.reader import Audio
from rhythmsplit.config import Precision
from rhythmsplit.conversion.analyser import Analyser
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.conversion.job import Job
from rhythmsplit.conversion.options import Options
from rhythmsplit.conversion.prosody import Plan
from rhythmsplit.conversion.renderers.base import Renderer, Setup
from rhythmsplit.conversion.request import Request
from rhythmsplit.conversion.result import Conversion, Speech
from rhythmsplit.conversion.voices import Voices
from rhythmsplit.conversion.windows import own_frames, trimmed
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.features.clip import Clip
from rhythmsplit.models.bundle import Bundle
from rhythmsplit.models.registry import find_renderer
from rhythmsplit.rhythm.timing import Timing
from rhythmsplit.utils.devices import choose_device


class Converter:
    """Made by `rhythmsplit.load`. `audio` is always a path, a file's bytes, or (samples, rate)."""

    def __init__(
        self,
        bundle: Bundle,
        device: str = "auto",
        precision: Precision = "auto",
        vocoder: str | Path = "",
        vocoder_config: str | Path = "",
    ) -> None:
        self.bundle, self.device = bundle, choose_device(device)
        model, profile, settings = bundle.model, bundle.profile, bundle.settings
        renderer = find_renderer(type(model), model.settings, settings)
        if renderer is None:
            raise RhythmSplitError(
                f"A {bundle.name} model converts nothing by itself. Pass its run as --vocoder."
            )
        self.abilities = renderer.abilities_with(type(model), model.settings)
        if vocoder and not self.abilities.needs_vocoder:
            raise RhythmSplitError(
                f"The {bundle.name} model writes no mel for a vocoder. Leave out --vocoder."
            )
        for owner in (bundle, *bundle.enrolled):
            owner.model.to(self.device)
        self.teacher = bundle.make_teacher(self.device, precision)
        self.analyser = Analyser(self.teacher, profile.codebook if profile else None, settings)
        rhythm_model = registry.find("rhythm model", settings.rhythm.model)
        self.rhythm_model = rhythm_model(settings.rhythm, profile.norms) if profile else None
        self.known_voices = Voices(bundle, self.abilities, self.rhythm_model)
        self.renderer: Renderer = renderer(
            Setup(bundle, self.analyser, self.device, vocoder, vocoder_config)
        )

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
        """Convert a recording of any length, or its analysis.

        Args:
            audio: the source.
            to: a trained or enrolled voice.
            sample_rate: of `audio`, if that is a bare array.
            codes: (frames, channels), for a model trained on the user's own.
            **options: the fields of `Options`.
        """
        return self.prepare(to, **options).convert(_with_rate(audio, sample_rate), codes)

    def prepare(self, to: str | None = None, **options: Any) -> Job:
        """Check the options and analyse any reference once, for converting many recordings."""
        request = Request.of(Options(to, **options), self.known_voices, self.analyser)
        return Job(request, self.analyser, self.rhythm_model, self.renderer)

    def analyse(
        self, audio: Audio, *, sample_rate: int | None = None, codes: np.ndarray | None = None
    ) -> Analysis:
        """Take a recording apart, whole and in memory, to look at it or to edit it."""
        return self.analyser.whole(_with_rate(audio, sample_rate), codes)

    def segment(
        self,
        audio: Audio,
        method: str = "units",
        seed: int = 0,
        q: float | None = None,
        codes: np.ndarray | None = None,
    ) -> Speech:
        """A recording of any length with its segments.

        Args:
            audio: the recording.
            method: a segmenter: phone-like "units", AutoPST's "segment_np", or a plugin's.
            seed: of segment_np's draws.
            q: a fixed quantile instead of them.
            codes: (frames, channels), for a model trained on the user's own.
        """
        segmenter, parts = registry.find("segmenter", method, "method")(), []
        for window, clip in self.analyser.clips(audio, codes):
            segments = self.analyser.analyse(clip).cut_by(segmenter, seed, q)
            parts.append(trimmed(Speech(clip.wave, segments, clip.f0), *own_frames(window)))
        return Speech.joined(parts)

    def synthesise(self, analysis: Analysis, to: str | None = None) -> Conversion:
        """Speak an analysis with its `durations_s` and `f0_hz`, in `to`'s timbre or its own."""
        if not self.abilities.follows_plan:
            raise RhythmSplitError(
                f"The {self.bundle.name} model decides its own timing and pitch. "
                f"Edit with the default model."
            )
        started, analysis, job = time.perf_counter(), analysis.edit(), self.prepare(to)
        timing = Timing.of_durations(analysis.segments, analysis.durations_s / FRAME_S)
        speech = job.renderer.render(analysis, Plan.following(timing, analysis.f0_hz), job.request)
        return Conversion(
            speech.wave,
            speech.segments,
            speech.f0_hz,
            Speech(analysis.wave, analysis.segments, analysis.clip.f0),
            elapsed_s=time.perf_counter() - started,
            sample_rate=speech.sample_rate,
        )

    def vocode(self, mel: np.ndarray) -> np.ndarray:
        """A 16 kHz wave from a (frames, 80) mel."""
        return self.renderer.vocode(mel)

    def analyse_clip(self, clip: Clip) -> Analysis:
        return self.analyser.analyse(clip)

    def analyse_reference(self, audio: Audio, most_s: float) -> Analysis:
        return self.analyser.reference(audio, most_s)

    def own_codes(self, audio: Audio, codes: np.ndarray | None) -> np.ndarray | None:
        return self.analyser.own_codes(audio, codes)


def _with_rate(audio: Any, sample_rate: int | None) -> Any:
    return (audio, sample_rate) if sample_rate and isinstance(audio, np.ndarray) else audio
