"""SpeechSplit's experiments: `aspects`, `pitch` and `removal`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from typing import Any, TypeVar

import numpy as np

from rhythmsplit.audio.frames import SAMPLE_RATE, interpolate
from rhythmsplit.audio.world import retime_f0
from rhythmsplit.config import ASPECTS
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.conversion.converter import Converter
from rhythmsplit.conversion.result import Conversion
from rhythmsplit.corpus.source import Source
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.evaluation import metrics
from rhythmsplit.evaluation.cases import parallel_pairs, read_source, sentence_of
from rhythmsplit.evaluation.experiments.outcome import Outcome
from rhythmsplit.evaluation.experiments.study import Study
from rhythmsplit.features.clip import Clip
from rhythmsplit.rhythm.alignment import STEP_PENALTY, align
from rhythmsplit.rhythm.segments import OBSTRUENT, SONORANT
from rhythmsplit.utils.parallel import thread_map
from rhythmsplit.utils.progress import progress

T = TypeVar("T")

SUBSETS = [subset for size in (1, 2, 3) for subset in combinations(ASPECTS, size)]
CHUNK_FRAMES = 16  # Timing is compared over stretches about a word long.
REMOVAL_CLIPS = 8
# For each input: what its removal should do, and what it means when it does not.
PROBES = {
    "rhythm": (
        "the output goes blank",
        "rhythm leaks through the content or pitch bottleneck: narrow those",
    ),
    "content": ("the words are lost", "content leaks through the rhythm bottleneck: narrow it"),
    "pitch": (
        "the contour goes flat",
        "pitch leaks through the content or rhythm bottleneck: narrow those",
    ),
    "timbre": (
        "the voice changes",
        "timbre leaks through the content or rhythm bottleneck: narrow those",
    ),
}


class Pair:
    """A recording and another voice's reading of it. Everything is put on the source's frames."""

    def __init__(self, converter: Converter, source: Source, real: Source) -> None:
        self.converter, self.source, self.real = converter, source, real
        self.heard = converter.analyse_clip(Clip(read_source(source)))
        self.reference = converter.analyse_clip(Clip(read_source(real)))

    def convert(self, aspects: tuple[str, ...]) -> Analysis:
        result = self.converter.convert(
            self.heard,
            reference=self.reference,
            aspects=aspects,
            reference_mode="same",
            from_voice=self.source.speaker,
            reference_voice=self.real.speaker,
        )
        return self.converter.analyse_clip(Clip(result.wave_at()))

    def places_in(self, other: Analysis) -> np.ndarray:
        embed = self.heard.codebook.embed
        return align(embed(self.heard.codes), embed(other.codes), STEP_PENALTY).second_for_first()

    def describe(self, other: Analysis) -> dict[str, np.ndarray]:
        """Each aspect of `other` as a vector. Unvoiced frames have no pitch, and are NaN."""
        places, segments = self.places_in(other), self.heard.segments
        spoken = np.flatnonzero(self.heard.timed.speech)
        f0_hz, classes = retime_f0(other.clip.f0, places), segments.per_frame(segments.classes)
        envelope = interpolate(other.clip.envelope[:, metrics.MCD_COEFFICIENTS], places)
        return {
            "rhythm": np.diff(places[spoken[::CHUNK_FRAMES]]),
            "pitch": np.log(np.where(f0_hz > 0, f0_hz, np.nan)),
            "timbre": np.array(
                [
                    envelope[classes == kind].sum(axis=0) / max(1, len(spoken))
                    for kind in (SONORANT, OBSTRUENT)
                ]
            ),
        }


def _over_pairs(study: Study, measure: Callable[[Pair], T]) -> Iterator[tuple[str, str, T]]:
    """Each pair's name, sentence and measurement."""
    if not study.abilities.converts_each_aspect:
        raise RhythmSplitError(
            f"The {study.model_name} model cannot convert one aspect alone. "
            f"Use the default model or SpeechSplit."
        )
    for converter, test in study.systems():
        if not (pairs := parallel_pairs(test)):
            raise RhythmSplitError(
                f"{study.data}: no two voices read the same sentence. "
                f"Give a corpus with parallel sentences."
            )
        work = partial(lambda converter, pair: measure(Pair(converter, *pair)), converter)
        results = progress(thread_map(work, pairs), "Converting", total=len(pairs), unit="pair")
        for (source, real), result in zip(pairs, results, strict=True):
            yield f"{source.id} to {real.speaker}", sentence_of(source), result


def aspects(study: Study) -> Outcome:
    def measure(pair: Pair) -> np.ndarray:
        start, goal = pair.describe(pair.heard), pair.describe(pair.reference)
        parts = np.zeros((len(SUBSETS), len(ASPECTS), 2))
        for row, subset in enumerate(SUBSETS):
            reached = pair.describe(pair.convert(subset))
            for column, name in enumerate(ASPECTS):
                known = np.isfinite(start[name] + reached[name] + goal[name])
                parts[row, column] = metrics.progress_toward(
                    start[name][known], reached[name][known], goal[name][known]
                )
        return parts

    measured = list(_over_pairs(study, measure))
    moved, way = np.moveaxis(np.sum([parts for *_, parts in measured], axis=0), 2, 0)
    series = {
        " + ".join(subset): row.tolist()
        for subset, row in zip(SUBSETS, 100 * moved / way.clip(1e-12), strict=True)
    }
    return Outcome(
        [
            {"asked for": name}
            | {f"{aspect} moved, %": value for aspect, value in zip(ASPECTS, row, strict=True)}
            for name, row in series.items()
        ],
        {
            "kind": "grid",
            "label": "% of the way to the target",
            "columns": ASPECTS,
            "series": series,
        },
        [
            f"{len(measured)} pairs of readings, each converted seven ways with the target's "
            f"reading as the reference.",
            "The output audio is analysed afresh and aligned to the source. "
            "Each figure projects its change onto the "
            "change from source to target: "
            "of quarter-second durations, of log F0, and of the mean envelope of "
            "sonorants and of obstruents. No listener rated anything.",
        ],
        samples={
            asked: {
                f"{aspect} moved, %": {
                    name: (sentence, *(parts[row, column] * [100, 1]).tolist())
                    for name, sentence, parts in measured
                }
                for column, aspect in enumerate(ASPECTS)
            }
            for row, asked in enumerate(series)
        },
    )


def pitch(study: Study) -> Outcome:
    def measure(pair: Pair) -> dict[str, np.ndarray]:
        converted = pair.convert(("pitch",)).clip.f0
        source = pair.heard.clip.f0
        return {
            "unconverted": source,
            "converted": np.pad(converted, (0, len(source)))[: len(source)],
            "wanted": retime_f0(pair.reference.clip.f0, pair.places_in(pair.reference)),
        }

    def levelled(f0_hz: np.ndarray, wanted_hz: np.ndarray) -> np.ndarray:
        both = (f0_hz > 0) & (wanted_hz > 0)
        return f0_hz * (np.median(wanted_hz[both] / f0_hz[both]) if both.any() else 1)

    measured = list(_over_pairs(study, measure))
    rows: list[dict[str, Any]] = []
    series = {}
    samples: dict[str, Any] = {}
    for system in ("unconverted", "converted"):
        for name, adjust in (
            (system, lambda f0_hz, _: f0_hz),
            (f"{system}, level matched", levelled),
        ):
            contours = [(adjust(one[system], one["wanted"]), one["wanted"]) for *_, one in measured]
            errors = metrics.pitch_errors(*map(np.concatenate, zip(*contours, strict=True)))
            rows.append(
                {"system": name}
                | {f"{key.upper()}, %": errors.get(key) for key in ("gpe", "vde", "ffe")}
            )
            series[name] = [metrics.pitch_errors(*pair)["ffe"] for pair in contours]
            samples[name] = {
                f"{key.upper()}, %": {
                    pair: (sentence, *_frames_wrong(key, *both))
                    for (pair, sentence, _), both in zip(measured, contours, strict=True)
                }
                for key in ("gpe", "vde", "ffe")
            }
    rows.append(
        {"system": "SpeechSplit as published †", "GPE, %": 1.04, "VDE, %": 8.14, "FFE, %": 8.86}
    )
    return Outcome(
        rows,
        {"kind": "boxes", "label": "F0 frame error of each clip, %", "series": series},
        [
            f"{len(measured)} pitch-only conversions. "
            f"The output's F0 is tracked afresh and compared with the reference's "
            "contour, aligned to the source. "
            "The two readers voice different frames, which counts toward VDE. "
            "SpeechSplit moves the contour's shape and leaves its level to the timbre, so read its "
            "level-matched row.",
            "† Could not be checked against a source. "
            "It is for 20 VCTK speakers, a model of the published size, and another F0 tracker.",
        ],
        samples=samples,
    )


def _frames_wrong(key: str, f0_hz: np.ndarray, wanted_hz: np.ndarray) -> tuple[float, int]:
    """Times 100, and the frames that they are out of."""
    count = int(np.sum((f0_hz > 0) & (wanted_hz > 0))) if key == "gpe" else len(f0_hz)
    return metrics.pitch_errors(f0_hz, wanted_hz).get(key, 0.0) * count, count


def removal(study: Study) -> Outcome:
    if set(PROBES) - set(study.abilities.removable):
        raise RhythmSplitError(
            f"The {study.model_name} model has no separate inputs to remove. "
            f"Use the default model or SpeechSplit."
        )
    results: dict[str, list[Conversion]] = defaultdict(list)
    sources = []
    for converter, test in study.systems():
        for source in test[:: len(test) // REMOVAL_CLIPS + 1]:
            sources.append(source)
            heard = converter.analyse((read_source(source), SAMPLE_RATE))
            for removed in ("", *PROBES):
                results[removed].append(
                    converter.convert(heard, source.speaker, aspects="timbre", remove=removed)
                )
    clips = {
        removed: [Clip(result.wave_at()) for result in own] for removed, own in results.items()
    }
    probes = {
        removed: _probe(own, clips[""], results[removed], results[""])
        for removed, own in clips.items()
    }
    figures = {
        removed: {column: float(np.mean(values)) for column, values in own.items()}
        for removed, own in probes.items()
    }
    whole = figures[""]
    works = {
        "rhythm": figures["rhythm"]["level contour correlation"] < 0.5,
        "content": figures["content"]["distortion, dB"] > 4,
        "pitch": figures["pitch"]["F0 spread, semitones"] < 0.5 * whole["F0 spread, semitones"],
        "timbre": figures["timbre"]["distortion, dB"] > 2,
    }
    rows = [{"removed": "nothing", **whole}]
    for removed, (expected, leak) in PROBES.items():
        reading = f"as intended: {expected}" if works[removed] else leak
        if study.abilities.follows_plan and removed in ("rhythm", "pitch"):
            reading = "set outside the decoder, so no bottleneck bears on it"
        elif study.abilities.follows_plan and not works[removed]:
            reading = "the codes still carry it: narrow the model's bottleneck"
        rows.append({"removed": removed, **figures[removed], "reading": reading})
    shown = {
        f"without {removed}" if removed else "whole": own[0] for removed, own in results.items()
    }
    return Outcome(
        rows,
        {
            "kind": "spectrograms",
            "label": "each input removed",
            "series": {
                name: result.mel.astype(float).round(2).tolist() for name, result in shown.items()
            },
        },
        [
            f"{len(results[''])} clips, each spoken again in its own voice. "
            f"Figures compare with the output when nothing is removed. "
            "The readings are rules of thumb: "
            "a level correlation under 0.5, a distortion over 4 dB (content) or 2 dB (timbre), "
            "and less than half the F0 spread. "
            "If even the whole output is poor, a bottleneck is too narrow.",
            "SpeechSplit zeroes an encoder's input. "
            "The default model has no rhythm or pitch encoder: it gives all segments "
            "one length, holds F0 at its median, zeroes the codes, or takes the mean of the "
            "voices.",
            "† As published, and not checked against a source: without rhythm the output is blank; "
            "without content, slurred; without pitch, monotone.",
        ],
        {name: result.wave_at() for name, result in shown.items()},
        {
            removed or "nothing": {
                column: {
                    source.id: (sentence_of(source), float(value), 1)
                    for source, value in zip(sources, values, strict=True)
                }
                for column, values in own.items()
            }
            for removed, own in probes.items()
        },
    )


def _probe(
    clips: list[Clip], whole: list[Clip], results: list[Conversion], whole_results: list[Conversion]
) -> dict[str, list[float]]:
    spreads = [12 * np.log2(clip.f0[clip.f0 > 0]).std() if clip.f0.any() else 0.0 for clip in clips]
    correlations = []
    for ours, theirs in zip(results, whole_results, strict=True):
        first, second = (
            result.mel[: min(len(ours.mel), len(theirs.mel))].mean(axis=1)
            for result in (ours, theirs)
        )
        correlations.append(np.corrcoef(first, second)[0, 1] if first.std() > 1e-3 else 0.0)
    return {
        "distortion, dB": [
            metrics.mel_cepstral_distortion(a.envelope, b.envelope)
            for a, b in zip(clips, whole, strict=True)
        ],
        "level contour correlation": correlations,
        "F0 spread, semitones": spreads,
    }
