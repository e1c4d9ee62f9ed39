"""One line of parts, ready to convert any number of recordings: analyser, planner, renderer."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE
from rhythmsplit.audio.pauses import Window
from rhythmsplit.audio.reader import Audio, Recording
from rhythmsplit.conversion.analyser import Analyser
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.conversion.planner import Planner
from rhythmsplit.conversion.prosody import Plan
from rhythmsplit.conversion.reference import MAX_REFERENCE_S
from rhythmsplit.conversion.renderers.base import Renderer
from rhythmsplit.conversion.request import Request
from rhythmsplit.conversion.result import Conversion, Rendered, Speech
from rhythmsplit.conversion.windows import (
    CONTEXT_S,
    WINDOW_S,
    Seams,
    own_frames,
    own_output_frames,
    trimmed,
)
from rhythmsplit.rhythm.rhythm_models import RhythmModel


@dataclass(frozen=True)
class Job:
    """Made by `Converter.prepare`."""

    request: Request
    analyser: Analyser
    rhythm_model: RhythmModel | None
    renderer: Renderer

    def with_options(self, **options: Any) -> "Job":
        """The same voices and reference, at another `speed` or `pitch_shift`."""
        request = replace(self.request, options=replace(self.request.options, **options))
        return replace(self, request=request)

    def convert(self, audio: Audio | Analysis, codes: np.ndarray | None = None) -> Conversion:
        return Conversion.of_parts(list(self.stream(audio, codes)), self.notes, self.warnings)

    def stream(
        self, audio: Audio | Analysis, codes: np.ndarray | None = None
    ) -> Iterator[Conversion]:
        """Convert window by window, so that memory does not grow with the recording's length."""
        started = time.perf_counter()
        recording = Recording(audio.original if isinstance(audio, Analysis) else audio)
        planner = Planner(self.request, self.rhythm_model, recording)
        seams = Seams(planner.sample_rate, planner.length_s)
        notes = self.request.notes_on(recording)
        for window, analysis in self._analyses(audio, codes, planner):
            plan = planner.plan(window, analysis)
            rendered = self.renderer.render(analysis, plan, self.request)
            timing = plan.timing if self.request.abilities.follows_plan else None
            own = seams.join(rendered, window, timing)
            yield self._part(own, window, analysis, plan, notes, time.perf_counter() - started)
            started = time.perf_counter()

    @property
    def notes(self) -> list[str]:
        return self.request.notes

    @property
    def warnings(self) -> list[str]:
        return self.request.warnings

    def _analyses(
        self, audio: Audio | Analysis, codes: np.ndarray | None, planner: Planner
    ) -> Iterable[tuple[Window, Analysis]]:
        request = self.request
        window_s = 2 * MAX_REFERENCE_S if planner.may_align else WINDOW_S
        context_s = CONTEXT_S if request.abilities.follows_plan else 0
        keeps_samples = request.abilities.follows_plan and not request.timbre

        def analyse() -> Iterable[tuple[Window, Analysis]]:
            if isinstance(audio, Analysis):
                return [(Window(audio.wave, 0), audio)]
            rate = planner.sample_rate if keeps_samples else SAMPLE_RATE
            clips = self.analyser.clips(audio, codes, window_s, context_s, rate)
            return ((window, self.analyser.analyse(clip)) for window, clip in clips)

        if not request.options.duration:
            return analyse()
        kept = list(analyse()) if planner.source_s <= window_s else None
        planner.survey(kept or analyse())
        return kept or analyse()

    def _part(
        self,
        own: Rendered,
        window: Window,
        analysis: Analysis,
        plan: Plan,
        notes: list[str],
        elapsed_s: float,
    ) -> Conversion:
        source = Speech(analysis.wave, analysis.segments, analysis.clip.f0)
        source_times_s = None
        if self.request.abilities.follows_plan:
            positions = plan.timing.positions[slice(*own_output_frames(window, plan.timing))]
            source_times_s = (window.start - window.lead) / SAMPLE_RATE + positions * FRAME_S
        return Conversion(
            own.wave,
            own.segments,
            own.f0_hz,
            source=trimmed(source, *own_frames(window)),
            notes=tuple(filter(None, [plan.note, *notes])),
            warnings=own.warnings,
            reference_mode="same" if plan.alignment else "style" if self.request.reference else "",
            model_mel=own.model_mel,
            elapsed_s=elapsed_s,
            source_times_s=source_times_s,
            sample_rate=own.sample_rate,
        )
