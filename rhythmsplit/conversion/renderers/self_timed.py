"""Rendering through a model that decides its own timing and pitch, as the published ones do."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.teachers import CepstrumTeacher, takes_users_codes
from rhythmsplit.audio.frames import HOP, interpolate
from rhythmsplit.audio.level import is_silent
from rhythmsplit.conversion.planning.plan import Plan
from rhythmsplit.conversion.renderers.base import Renderer, Setup
from rhythmsplit.conversion.renderers.own_timbre import OverlapAddRenderer
from rhythmsplit.conversion.renderers.vocoders import choose_vocoder
from rhythmsplit.conversion.request import Request
from rhythmsplit.conversion.result import Rendered
from rhythmsplit.models.abilities import Abilities
from rhythmsplit.models.base import MelModel, MelRequest, MelResult, Model
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.rhythm.timing import Timing


class SelfTimedRenderer(Renderer):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.model, self.analyser = cast(MelModel, setup.bundle.model), setup.analyser
        if takes_users_codes(self.analyser.teacher):  # A user has none for the output.
            self.analyser = replace(self.analyser, teacher=CepstrumTeacher(), codebook=None)
        self.vocoder = choose_vocoder(setup)

    @classmethod
    def abilities_with(cls, model: type[Model], settings: Any) -> Abilities:
        declared = cast(type[MelModel], model)
        return Abilities(
            to_voice=declared.ASPECTS_TO_VOICE,
            from_reference=declared.ASPECTS_FROM_REFERENCE,
            is_separable=len(declared.ASPECTS_TO_VOICE) == 1,
            follows_plan=False,
            removable=declared.REMOVABLE,
            needs_codes=declared.converts_from_codes(settings),
            needs_vocoder=True,
        )

    def vocode(self, mel: np.ndarray) -> np.ndarray:
        return self.vocoder(mel)

    def render(self, analysis: Analysis, plan: Plan, request: Request) -> Rendered:
        options = request.options
        written = self._write_mel(analysis, plan, request)
        places = np.arange(max(2, round(len(written.mel) / options.speed))) * options.speed
        mel = interpolate(written.mel, places)
        wave = self.vocoder(mel)
        wave = wave[: len(mel) * HOP]
        if options.pitch_shift:
            made = Analysis(wave[:-1])
            shifted = Plan.following(
                Timing.unchanged(len(mel)), made.f0 * 2 ** (options.pitch_shift / 12)
            )
            wave = np.r_[OverlapAddRenderer(None).render(made, shifted, request).wave, wave[-1:]]
        # A removal may blank the output on purpose, so that is not turned up.
        wave = wave.clip(-1, 1) if options.remove else plan.at_loudness(wave, analysis)
        output = self.analyser.of_wave(wave[:-1])
        mel = mel + self.model.MEL_OFFSET
        return Rendered(wave, output.segments, output.f0, mel, tuple(written.warnings))

    def _write_mel(self, analysis: Analysis, plan: Plan, request: Request) -> MelResult:
        source = request.source
        if is_silent(analysis.wave):
            return MelResult(analysis.mel)
        voice = request.target if "timbre" in request.aspects else source
        assert voice and voice.row is not None, "checked with the aspects"
        pitch = (
            source.prosody.pitch if source and source.prosody else PitchProfile.fit([analysis.f0])
        )
        asked = MelRequest(
            analysis,
            voice.row,
            request.aspects,
            pitch.median_hz,
            remove=request.options.remove,
            codes=analysis.codes,
            segmentation=self.analyser.settings.segmentation,
        )
        if request.reference and plan.alignment:
            theirs = request.reference.analysis
            asked = replace(
                asked,
                reference=theirs,
                reference_f0_hz=PitchProfile.fit([theirs.f0]).median_hz,
                reference_frames=plan.alignment.second_for_first(),
            )
        return self.model.convert(asked)
