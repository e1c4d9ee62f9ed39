"""The verbs of conversion, and all that they can do with no model: all but timbre."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from rhythmsplit import registry
from rhythmsplit.analysis.analyser import Analyser
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.reader import Audio
from rhythmsplit.config import ASPECTS, Config
from rhythmsplit.conversion.arrays import Track, tracks_of
from rhythmsplit.conversion.job import Job
from rhythmsplit.conversion.options import Options, Target
from rhythmsplit.conversion.request import Request
from rhythmsplit.conversion.result import Conversion
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.models.abilities import Abilities
from rhythmsplit.rhythm.norms import TimingNorms


class Retimer:
    """Made by `rhythmsplit.load()`. `audio` is a path, a file's bytes, or (samples, rate)."""

    abilities = Abilities()

    def __init__(
        self, settings: Config | None = None, load_base: "Callable[[], Retimer] | None" = None
    ) -> None:
        self.analyser = Analyser(None, None, settings or Config())
        self._load_base = load_base and cache(load_base)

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
        asked = Options(to, **options)
        takes_timbre = asked.reference is not None and "timbre" in (
            ASPECTS if asked.aspects is None else asked.aspects
        )
        if self._load_base and takes_timbre and not asked.names_a_voice:
            return self._load_base().prepare(to, **options)
        settings = self.analyser.settings
        kind = registry.find("rhythm model", settings.rhythm.model)
        rhythm_model = kind(settings.rhythm, TimingNorms())
        request = Request.of(asked, self.analyser, rhythm_model)
        renderer = registry.find("renderer", settings.conversion.retimer)
        return Job(request, self.analyser, rhythm_model, renderer(None))

    def analyse(
        self, audio: Audio, *, sample_rate: int | None = None, codes: np.ndarray | None = None
    ) -> Analysis:
        """Take a recording apart, whole and in memory, to look at it or to edit it."""
        return self.analyser.whole(_with_rate(audio, sample_rate), codes)

    def arrays(self, audio: Audio | Analysis) -> dict[str, Track]:
        """F0 and the labeller's probabilities; with a model, its codes, bottleneck and voice."""
        analysis = audio if isinstance(audio, Analysis) else self.analyse(audio)
        return tracks_of(analysis, self._inner_arrays(analysis))

    def _inner_arrays(self, analysis: Analysis) -> dict[str, np.ndarray]:
        return {}

    def synthesise(self, analysis: Analysis, to: Target = None) -> Conversion:
        """Speak an analysis with its `durations_s` and `f0_hz`, in `to`'s timbre or its own."""
        if not self.abilities.follows_plan:
            raise RhythmSplitError(
                "This model decides its own timing and pitch. Edit with the default model."
            )
        return self.convert(analysis.edit(), to, aspects=None if to is None else "timbre")


def _with_rate(audio: Any, sample_rate: int | None) -> Any:
    return (audio, sample_rate) if sample_rate and isinstance(audio, np.ndarray) else audio
