"""One line of parts, ready to convert any number of recordings: analyser, planner, renderer."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rhythmsplit.analysis.analyser import WINDOW_S, Analyser
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.audio.reader import Audio, Recording
from rhythmsplit.conversion.planning.planner import Planner, SelfTimedPlanner
from rhythmsplit.conversion.planning.reference import MAX_REFERENCE_S
from rhythmsplit.conversion.renderers.base import Renderer
from rhythmsplit.conversion.renderers.seams import Seams
from rhythmsplit.conversion.request import Request
from rhythmsplit.conversion.result import Conversion, Speech
from rhythmsplit.errors import check_finite
from rhythmsplit.labels.tiers import cut
from rhythmsplit.rhythm.rhythm_models import RhythmModel
from rhythmsplit.words.finding import words_beside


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
        started, request = time.perf_counter(), self.request
        recording = Recording(audio.original if isinstance(audio, Analysis) else audio)
        kind = Planner if request.abilities.follows_plan else SelfTimedPlanner
        is_edited = isinstance(audio, Analysis) and audio.is_edited
        planner = kind(request, self.rhythm_model, recording, is_edited)
        seams, notes = Seams(planner.sample_rate, planner.length_s), request.notes_on(recording)
        words = words_beside(recording.name)["words"] if request.options.words else []
        for analysis in self._analyses(audio, codes, planner):
            if words:
                start_s = analysis.window.offset / SAMPLE_RATE
                end_s = start_s + len(analysis.wave) / SAMPLE_RATE
                analysis.labels = {"words": cut(words, start_s, end_s, -start_s)}
            plan, window = planner.plan(analysis), analysis.window
            timing = planner.followed(plan)
            rendered = self.renderer.render(analysis, plan, request)
            check_finite(rendered.wave, self.renderer, "wave")
            own = seams.join(rendered, window, timing)
            yield Conversion(
                **vars(own),
                source=Speech.of(analysis, analysis.segments),
                notes=tuple(filter(None, [plan.note, *notes])),
                reference_mode="same" if plan.alignment else "style" if request.reference else "",
                elapsed_s=time.perf_counter() - started,
                source_times_s=timing.source_times_s(window) if timing else None,
            )
            started = time.perf_counter()

    @property
    def notes(self) -> list[str]:
        return self.request.notes

    @property
    def warnings(self) -> list[str]:
        return self.request.warnings

    def _analyses(
        self, audio: Audio | Analysis, codes: np.ndarray | None, planner: Planner
    ) -> Iterable[Analysis]:
        window_s = 2 * MAX_REFERENCE_S if planner.may_align else WINDOW_S
        rate = planner.sample_rate if self.request.keeps_samples else SAMPLE_RATE

        def analyse() -> Iterable[Analysis]:
            if isinstance(audio, Analysis):
                return [self.analyser.adopted(audio)]
            return self.analyser.windows(audio, codes, window_s, planner.context_s, rate)

        if not self.request.options.duration:
            return analyse()
        kept = list(analyse()) if planner.source_s <= window_s else None
        planner.survey(kept or analyse())
        return kept or analyse()
