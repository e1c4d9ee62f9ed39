"""The verbs of conversion, and all that they can do with no model: speed, timing and pitch."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.audio.reader import Audio, Recording
from rhythmsplit.config import Config
from rhythmsplit.conversion.analyser import Analyser
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.conversion.job import Job
from rhythmsplit.conversion.options import Options, Target
from rhythmsplit.conversion.prosody import Plan
from rhythmsplit.conversion.renderers.waveform import WaveformRenderer
from rhythmsplit.conversion.request import Request
from rhythmsplit.conversion.result import Conversion, Speech
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.rhythm.timing import Timing


class Retimer:
    """Made by `rhythmsplit.load()`. `audio` is a path, a file's bytes, or (samples, rate)."""

    def __init__(self, settings: Config | None = None) -> None:
        self.analyser = Analyser(None, None, settings or Config())

    @property
    def voices(self) -> list[str]:
        return []

    def convert(
        self,
        audio: Audio | Analysis,
        to: Target = None,
        *,
        sample_rate: int | None = None,
        codes: np.ndarray | None = None,
        **options: Any,
    ) -> Conversion:
        """Convert a recording of any length, or its analysis.

        Args:
            audio: the source.
            to: a trained or enrolled voice, or a blend such as {"anna": 0.7, "ben": 0.3}.
            sample_rate: of `audio`, if that is a bare array.
            codes: (frames, channels), for a model trained on the user's own.
            **options: the fields of `Options`.
        """
        return self.prepare(to, **options).convert(_with_rate(audio, sample_rate), codes)

    def prepare(self, to: Target = None, **options: Any) -> Job:
        """Check the options once, for converting many recordings."""
        request = Request.without_model(Options(to, **options))
        return Job(request, self.analyser, None, WaveformRenderer(None))

    def analyse(
        self, audio: Audio, *, sample_rate: int | None = None, codes: np.ndarray | None = None
    ) -> Analysis:
        """Take a recording apart, whole and in memory, to look at it or to edit it."""
        return self.analyser.whole(_with_rate(audio, sample_rate), codes)

    def synthesise(self, analysis: Analysis, to: Target = None) -> Conversion:
        """Speak an analysis with its `durations_s` and `f0_hz`, in `to`'s timbre or its own."""
        started, analysis, job = time.perf_counter(), analysis.edit(), self.prepare(to)
        if not job.request.abilities.follows_plan:
            raise RhythmSplitError(
                "This model decides its own timing and pitch. Edit with the default model."
            )
        timing = Timing.of_durations(analysis.segments, analysis.durations_s / FRAME_S)
        rate = job.request.output_rate(Recording(analysis.original))
        plan = replace(Plan.following(timing, analysis.f0_hz), sample_rate=rate)
        speech = job.renderer.render(analysis, plan, job.request)
        return Conversion(
            speech.wave_at(rate),
            speech.segments,
            speech.f0_hz,
            Speech(analysis.wave, analysis.segments, analysis.clip.f0),
            elapsed_s=time.perf_counter() - started,
            source_times_s=timing.positions * FRAME_S,
            sample_rate=rate,
        )


def _with_rate(audio: Any, sample_rate: int | None) -> Any:
    return (audio, sample_rate) if sample_rate and isinstance(audio, np.ndarray) else audio
