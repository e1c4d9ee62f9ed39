"""The analyser: a recording in; its codes, F0, level and segments out."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rhythmsplit import registry
from rhythmsplit.audio.frames import SAMPLE_RATE, count_frames
from rhythmsplit.audio.level import is_silent
from rhythmsplit.audio.pauses import Window
from rhythmsplit.audio.reader import Audio, Recording
from rhythmsplit.config import Config
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.conversion.windows import CONTEXT_S, WINDOW_S, clips_of
from rhythmsplit.errors import AudioError, RhythmSplitError
from rhythmsplit.features.clip import Clip
from rhythmsplit.features.teachers import Teacher, load_array, takes_users_codes
from rhythmsplit.rhythm.units import Codebook


@dataclass(frozen=True)
class Analyser:
    teacher: Teacher | None  # None without a model
    codebook: Codebook | None  # An imported model has none.
    settings: Config

    def analyse(self, clip: Clip) -> Analysis:
        clip.f0_range_hz = self.settings.features.f0_range_hz
        if self.teacher is None:
            return Analysis.of_signal(clip)
        segmenter = registry.find("segmenter", self.settings.rhythm.segmenter)()
        return Analysis.of(clip, self.teacher, self.codebook, segmenter, self.settings.segmentation)

    def clips(
        self,
        audio: Audio,
        codes: np.ndarray | None = None,
        window_s: float = WINDOW_S,
        context_s: float = CONTEXT_S,
        rate: int = SAMPLE_RATE,
    ) -> Iterator[tuple[Window, Clip]]:
        """The recording window by window, so that memory does not grow with its length."""
        return clips_of(Recording(audio), self.own_codes(audio, codes), window_s, context_s, rate)

    def whole(self, audio: Audio, codes: np.ndarray | None = None) -> Analysis:
        return self.analyse(next(self.clips(audio, codes, 1e6, 0, Recording(audio).rate))[1])

    def reference(self, audio: Audio, max_length_s: float) -> Analysis:
        """The first `max_length_s` of a recording that must hold speech."""
        _, clip = next(self.clips(audio, None, 3 * max_length_s, 0))
        wave = clip.wave[: round(max_length_s * SAMPLE_RATE)]
        if is_silent(wave):
            raise AudioError(
                f"{Recording(audio).name}: the reference is silent. Give a recording of speech."
            )
        known = {kind: frames[: count_frames(len(wave))] for kind, frames in clip.known.items()}
        return self.analyse(Clip(wave, **known))

    def own_codes(self, audio: Audio, codes: np.ndarray | None) -> np.ndarray | None:
        """For a model trained on the user's codes: those given, or NAME.npy beside the audio."""
        if not takes_users_codes(self.teacher):
            if codes is not None:
                raise RhythmSplitError(
                    "Only a model trained on your own codes takes any. Leave out --codes."
                )
        elif codes is None and isinstance(audio, str | os.PathLike):
            return load_array(Path(audio).with_suffix(".npy"))
        return codes

    def describe(self, clip: Clip) -> Analysis:
        """Analyse a renderer's output, for which a user has given no codes."""
        if takes_users_codes(self.teacher):
            return Analysis.of(clip, registry.find("teacher", "cepstrum")(), None)
        return self.analyse(clip)
