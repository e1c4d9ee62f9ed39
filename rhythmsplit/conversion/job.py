"""One line of parts, ready to convert any number of recordings: analyser, planner, renderer."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rhythmsplit.audio.frames import SAMPLE_RATE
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
from rhythmsplit.conversion.windows import CONTEXT_S, WINDOW_S, Seams, own_frames, trimmed
from rhythmsplit.rhythm.rhythm_models import RhythmModel


@dataclass(frozen=True)
class Job:
    """Made by `Converter.prepare`."""

    request: Request
    analyser: Analyser
    rhythm_model: RhythmModel | None
    renderer: Renderer

    def convert(self, audio: Audio | Analysis, codes: np.ndarray | None = None) -> Conversion:
        return Conversion.of_parts(list(self.stream(audio, codes)), self.notes, self.warnings)

    def stream(
        self, audio: Audio | Analysis, codes: np.ndarray | None = None
    ) -> Iterator[Conversion]:
        """Convert window by window, so that memory does not grow with the recording's length."""
        recording = Recording((audio.wave, SAMPLE_RATE) if isinstance(audio, Analysis) else audio)
        planner, seams = Planner(self.request, self.rhythm_model, recording), Seams()
        started = time.perf_counter()
        for window, analysis in self._analyses(audio, codes, planner.may_align):
            plan = planner.plan(analysis)
            rendered = self.renderer.render(analysis, plan, self.request)
            own = seams.join(rendered, *self._own_frames(window, plan, rendered))
            yield self._part(own, window, analysis, plan, time.perf_counter() - started)
            started = time.perf_counter()

    @property
    def notes(self) -> list[str]:
        return self.request.notes

    @property
    def warnings(self) -> list[str]:
        return self.request.warnings

    def _analyses(
        self, audio: Audio | Analysis, codes: np.ndarray | None, in_one_piece: bool
    ) -> Iterable[tuple[Window, Analysis]]:
        if isinstance(audio, Analysis):
            return [(Window(audio.wave, 0), audio)]
        window_s = 2 * MAX_REFERENCE_S if in_one_piece else WINDOW_S
        context_s = CONTEXT_S if self.request.abilities.follows_plan else 0
        clips = self.analyser.clips(audio, codes, window_s, context_s)
        return ((window, self.analyser.analyse(clip)) for window, clip in clips)

    def _own_frames(self, window: Window, plan: Plan, rendered: Rendered) -> tuple[int, int]:
        """The output frames that do not come from the window's context."""
        first, last = plan.timing.output_edges(np.array(own_frames(window))).round().astype(int)
        return first if window.lead else 0, last if window.tail else len(rendered.f0_hz)

    def _part(
        self, own: Rendered, window: Window, analysis: Analysis, plan: Plan, elapsed_s: float
    ) -> Conversion:
        source = Speech(analysis.wave, analysis.segments, analysis.clip.f0)
        return Conversion(
            own.wave,
            own.segments,
            own.f0_hz,
            source=trimmed(source, *own_frames(window)),
            notes=(plan.note,) if plan.note else (),
            warnings=own.warnings,
            reference_mode="same" if plan.alignment else "style" if self.request.reference else "",
            model_mel=own.model_mel,
            elapsed_s=elapsed_s,
            sample_rate=own.sample_rate,
        )
