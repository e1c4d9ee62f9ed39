"""Segmenting one recording of any length."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rhythmsplit import registry
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.audio.pitch import track_f0
from rhythmsplit.audio.reader import Audio, Recording
from rhythmsplit.conversion.analyser import Analyser
from rhythmsplit.conversion.result import Speech
from rhythmsplit.conversion.windows import own_frames, trimmed
from rhythmsplit.features.teachers import CepstrumTeacher
from rhythmsplit.rhythm.phones import Phones
from rhythmsplit.segmentation.result import Segmentation


@dataclass(frozen=True)
class Segmenting:
    analyser: Analyser  # With no teacher, methods that need codes get cepstra.
    method: str = "phones"
    seed: int = 0
    q: float | None = None

    def __post_init__(self) -> None:
        registry.check("segmenter", self.method, "method")

    def __call__(self, audio: Audio, codes: np.ndarray | None = None) -> Segmentation:
        analyser, method = self.analyser, self.method.lower()
        if analyser.teacher is None and method != "phones":
            analyser = Analyser(CepstrumTeacher(), None, analyser.settings)
        segmenter, parts, phones = registry.find("segmenter", method)(), [], []
        for window, clip in analyser.clips(audio, codes):
            # The tracker's own F0, so that the phones are the same with a model and without.
            clip.known["f0"] = track_f0(clip.wave, analyser.settings.features.f0_range_hz)
            analysis = analyser.analyse(clip)
            segments = (
                analysis.cut_by(segmenter, self.seed, self.q)
                if analyser.teacher
                else analysis.segments
            )
            parts.append(trimmed(Speech(clip.wave, segments, clip.f0), *own_frames(window)))
            span = window.lead, len(window.wave) - window.tail, window.start - window.lead
            phones.append(analysis.phones.between(*(samples / SAMPLE_RATE for samples in span)))
        speech, tiers = Speech.joined(parts), Phones.joined(phones).tiers()
        return Segmentation(
            Path(Recording(audio).name).name,
            method,
            speech.wave,
            speech.f0_hz,
            tiers["phones"],
            tiers["syllables"],
            speech.segments,
            has_units=analyser.teacher is not None,
        )
