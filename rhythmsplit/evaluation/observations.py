"""Everything that scoring needs to know of each recording, found once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.corpus.source import Source, read_source
from rhythmsplit.data.statistics import spread_out
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.evaluation.listeners import (
    ALIGNER,
    PREDICTOR,
    RECOGNISER,
    Aligner,
    NaturalnessPredictor,
    Recogniser,
    SpeakerModel,
    UnavailableError,
    language_code,
)
from rhythmsplit.utils.parallel import map_with_progress
from rhythmsplit.utils.progress import progress

T = TypeVar("T")

CENTROID_CLIPS, RECOGNISER_BATCH = 20, 8


def observe(source: Source) -> Analysis:
    return Analysis(read_source(source)).keeping("tiers", "segments", "speech", "f0", "envelope")


def for_each(work: Callable[[T], object], items: Sequence[T], label: str) -> dict:
    items = list(dict.fromkeys(items))
    return dict(zip(items, map_with_progress(work, items, label), strict=True))


@dataclass
class Panel:
    """The listeners of the `eval` extra. `missing` says why any of them gave nothing."""

    device: torch.device
    dtype: torch.dtype
    skip: Sequence[str] = ()
    recogniser_name: str = RECOGNISER
    language: str = "en"
    missing: dict[str, str] = field(default_factory=dict)
    recogniser: Recogniser | None = None
    _letters: dict[Source, np.ndarray] = field(default_factory=dict)

    def _hire(self, name: str, make: Callable[[], T]) -> T | None:
        if name in self.skip:
            self.missing[name] = f"the {name} was skipped"
            return None
        try:
            return make()
        except UnavailableError as error:
            self.missing[name] = str(error)
            return None

    def hire_recogniser(self) -> None:
        """Call it before the work, so that a wrong name or language is refused at once."""
        if self.recogniser or "recogniser" in self.missing:
            return
        self.recogniser = self._hire(
            "recogniser",
            lambda: Recogniser(self.recogniser_name, self.language, self.device, self.dtype),
        )
        is_named = self.recogniser_name != RECOGNISER and "recogniser" not in self.skip
        if is_named and not self.recogniser:
            raise RhythmSplitError(
                f"The recogniser {self.missing['recogniser']}. Check --recogniser."
            )

    def transcribe(self, sources: Sequence[Source]) -> dict[Source, str]:
        sources = list(dict.fromkeys(sources))
        return dict(zip(sources, self.transcribe_waves(sources, read_source), strict=False))

    def transcribe_waves(self, items: Sequence[T], read: Callable[[T], np.ndarray]) -> list[str]:
        """The words in each item's wave; nothing without a recogniser."""
        self.hire_recogniser()
        transcripts: list[str] = []
        if self.recogniser:
            starts = range(0, len(items), RECOGNISER_BATCH)
            for start in progress(starts, "Transcribing", unit="batch"):
                batch = items[start : start + RECOGNISER_BATCH]
                transcripts += self.recogniser.transcribe(list(map(read, batch)))
        return transcripts

    def rate(self, sources: Sequence[Source]) -> dict[Source, float]:
        """Each recording's predicted naturalness."""
        model = self._hire("naturalness", NaturalnessPredictor)
        if model is None:
            return {}
        return for_each(lambda source: model.predict(read_source(source)), sources, "Naturalness")

    def record(self) -> dict[str, str]:
        """Each scorer's name, or why there was none."""
        names = {
            "recogniser": self.recogniser_name,
            "aligner": ALIGNER,
            "speaker": "Resemblyzer",
            "naturalness": PREDICTOR,
        }
        return names | {name: f"none: {why}" for name, why in self.missing.items()}

    @cached_property
    def _aligner(self) -> Aligner | None:
        if "aligner" not in self.skip and language_code(self.language) != "en":
            self.missing["aligner"] = "the aligner knows only English"
            return None
        return self._hire("aligner", lambda: Aligner(self.device, self.dtype))

    def _hear(self, sources: Sequence[Source]) -> Aligner | None:
        """The aligner, once it has heard these."""
        if not (sources and (aligner := self._aligner)):
            return None
        if new := [source for source in sources if source not in self._letters]:
            self._letters |= for_each(lambda one: aligner.hear(read_source(one)), new, "Letters")
        return aligner

    def spell(self, sources: Sequence[Source]) -> dict[Source, str]:
        """The second recogniser's transcripts."""
        aligner = self._hear(sources)
        return {one: aligner.spell(self._letters[one]) for one in sources} if aligner else {}

    def time_words(
        self, readings: Sequence[tuple[Source, str]]
    ) -> dict[tuple[Source, str], np.ndarray | None]:
        if not (aligner := self._hear([source for source, _ in readings])):
            return {}
        return {
            (source, text): aligner.word_durations(self._letters[source], text)
            for source, text in dict.fromkeys(readings)
        }

    def embed(
        self, sources: Sequence[Source], voices: dict[str, list[Source]]
    ) -> tuple[dict[Source, np.ndarray], dict[str, np.ndarray]]:
        """Each recording's embedding, and each voice's mean one."""
        model = self._hire("speaker", SpeakerModel)
        if model is None:
            return {}, {}
        samples = {name: spread_out(own, CENTROID_CLIPS) for name, own in voices.items()}
        everyone = [*sources, *(source for own in samples.values() for source in own)]
        vectors = for_each(lambda source: model.embed(read_source(source)), everyone, "Speakers")
        means = {
            name: np.mean([vectors[source] for source in own], axis=0)
            for name, own in samples.items()
        }
        return vectors, {name: mean / np.linalg.norm(mean) for name, mean in means.items()}
