"""Everything that scoring needs to know of each recording, found once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import torch

from rhythmsplit.audio.frames import FRAME_S, runs
from rhythmsplit.config import SegmentationSettings
from rhythmsplit.corpus.source import Source
from rhythmsplit.data.statistics import spread_out
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.evaluation.cases import read_source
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
from rhythmsplit.features.clip import Clip
from rhythmsplit.features.teachers import CepstrumTeacher
from rhythmsplit.rhythm.measures import Durations, rhythm_measures
from rhythmsplit.rhythm.phones import find_phones
from rhythmsplit.rhythm.segments import CLASSES, Segments
from rhythmsplit.rhythm.units import Codebook, Frames
from rhythmsplit.utils.parallel import thread_map
from rhythmsplit.utils.progress import progress

T = TypeVar("T")

CODEBOOK_CLIPS, CENTROID_CLIPS, RECOGNISER_BATCH = 60, 20, 8


@dataclass(frozen=True)
class Observation:
    """`f0_hz` and `envelope` cover the speech only, without the silence at either end."""

    segments: Segments
    f0_hz: np.ndarray
    envelope: np.ndarray
    syllable_rate: float | None = None  # a second, without the pauses

    @property
    def speech_length_s(self) -> float:
        return len(self.f0_hz) * FRAME_S

    def stretches_s(self, kind: str) -> list[float]:
        """How long each unbroken stretch of one class of sound lasts."""
        segments = self.segments
        starts = runs(segments.classes)[:-1]
        wanted = (segments.classes == CLASSES.index(kind)) & (
            segments.is_speech | segments.is_inner_pause
        )
        return np.add.reduceat(segments.durations_s, starts)[wanted[starts]].tolist()


def _frames(clip: Clip) -> Frames:
    return Frames(CepstrumTeacher().encode(clip), clip.level, clip.f0)


def observe(real: Sequence[Source], others: Sequence[Source]) -> dict[Source, Observation]:
    """Segments come from cepstra of the `real` speech, so that no system is measured by its own."""
    sample = [_frames(Clip(read_source(source))) for source in spread_out(real, CODEBOOK_CLIPS)]
    codebook = Codebook.fit(sample, SegmentationSettings().units)

    def one(source: Source) -> Observation:
        clip = Clip(read_source(source))
        segments = codebook.segment(_frames(clip))
        spoken = np.flatnonzero(segments.per_frame(segments.is_speech))
        span = slice(spoken[0], spoken[-1] + 1) if len(spoken) else slice(None)
        tiers = find_phones(clip.wave, clip.f0).tiers()
        rate = rhythm_measures([Durations.of(tiers["phones"], tiers["syllables"])])[
            "articulation_rate"
        ]
        return Observation(segments, clip.f0[span], clip.envelope[span], rate)

    return _for_each(one, [*real, *others], "Analysing")


def _for_each(work: Callable[[T], object], items: Sequence[T], label: str) -> dict:
    items = list(dict.fromkeys(items))
    return dict(
        zip(
            items,
            list(progress(thread_map(work, items), label, total=len(items), unit="clip")),
            strict=True,
        )
    )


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
        return dict(zip(sources, self.hear(sources, read_source), strict=False))

    def hear(self, items: Sequence[T], read: Callable[[T], np.ndarray]) -> list[str]:
        """The words in each item's wave; nothing without a recogniser."""
        self.hire_recogniser()
        heard: list[str] = []
        if self.recogniser:
            starts = range(0, len(items), RECOGNISER_BATCH)
            for start in progress(starts, "Transcribing", unit="batch"):
                batch = items[start : start + RECOGNISER_BATCH]
                heard += self.recogniser.transcribe(list(map(read, batch)))
        return heard

    def rate(self, sources: Sequence[Source]) -> dict[Source, float]:
        """Each recording's predicted naturalness."""
        model = self._hire("naturalness", NaturalnessPredictor)
        if model is None:
            return {}
        return _for_each(lambda source: model.predict(read_source(source)), sources, "Naturalness")

    def record(self) -> dict[str, str]:
        """Each scorer's name, or why there was none."""
        names = {
            "recogniser": self.recogniser_name,
            "aligner": ALIGNER,
            "speaker": "Resemblyzer",
            "naturalness": PREDICTOR,
        }
        return names | {name: f"none: {why}" for name, why in self.missing.items()}

    def time_words(
        self, readings: Sequence[tuple[Source, str]]
    ) -> dict[tuple[Source, str], np.ndarray | None]:
        if readings and "aligner" not in self.skip and language_code(self.language) != "en":
            self.missing["aligner"] = "the aligner knows only English"
            return {}
        aligner = (
            self._hire("aligner", lambda: Aligner(self.device, self.dtype)) if readings else None
        )
        if aligner is None:
            return {}
        return _for_each(
            lambda reading: aligner.word_durations(read_source(reading[0]), reading[1]),
            readings,
            "Timing words",
        )

    def embed(
        self, sources: Sequence[Source], voices: dict[str, list[Source]]
    ) -> tuple[dict[Source, np.ndarray], dict[str, np.ndarray]]:
        """Each recording's embedding, and each voice's mean one."""
        model = self._hire("speaker", SpeakerModel)
        if model is None:
            return {}, {}
        samples = {name: spread_out(own, CENTROID_CLIPS) for name, own in voices.items()}
        everyone = [*sources, *(source for own in samples.values() for source in own)]
        vectors = _for_each(lambda source: model.embed(read_source(source)), everyone, "Speakers")
        means = {
            name: np.mean([vectors[source] for source in own], axis=0)
            for name, own in samples.items()
        }
        return vectors, {name: mean / np.linalg.norm(mean) for name, mean in means.items()}
