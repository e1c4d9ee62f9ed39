"""AutoPST's experiments on timing that we may impose: `abnormal-rhythm`, `styles`."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rhythmsplit.audio.frames import SAMPLE_RATE, seconds_to_frames
from rhythmsplit.audio.level import level_db
from rhythmsplit.audio.writer import write_wav
from rhythmsplit.conversion.converter import Converter
from rhythmsplit.conversion.prosody import Plan
from rhythmsplit.conversion.retimer import Retimer
from rhythmsplit.corpus.source import Source
from rhythmsplit.errors import AudioError, RhythmSplitError
from rhythmsplit.evaluation.cases import Readings, read_source, sentence_of
from rhythmsplit.evaluation.estimates import Samples, mean
from rhythmsplit.evaluation.experiments.outcome import Outcome
from rhythmsplit.evaluation.experiments.study import Fold, Study
from rhythmsplit.evaluation.experiments.tempo import (
    Swap,
    by_system,
    compare,
    swap_all,
    with_baselines,
)
from rhythmsplit.features.store import safe_name
from rhythmsplit.rhythm.units import find_pauses
from rhythmsplit.utils.parallel import thread_map
from rhythmsplit.utils.progress import progress

DOUBLED_S = (0.3, 0.8)
IMPOSED_STYLES = {"imposed-fast": 0.8, "imposed-slow": 1.25}


def double_a_stretch(wave: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """The wave with 0.3-0.8 s of its speech lasting twice as long; None if it has too little."""
    speech = ~find_pauses(level_db(wave))
    length = seconds_to_frames(rng.uniform(*DOUBLED_S))
    starts = np.flatnonzero(np.convolve(speech, np.ones(length), "valid") >= length)
    if not len(starts):
        return None
    start = rng.choice(starts)
    analysis = Retimer().analyse((wave, SAMPLE_RATE))
    factors = np.ones(len(speech))
    factors[start : start + length] = 2
    plan = Plan.following(Plan.unchanged(analysis).timing.stretched(factors), analysis.clip.f0)
    job = Retimer().prepare()
    return job.renderer.render(analysis, plan, job.request).wave


class Repair(NamedTuple):
    """One clip's lengths in seconds, and the sound of its stretched copy once converted."""

    source: Source
    normal: float
    normal_converted: float
    stretched: float
    repaired: float
    wave: np.ndarray


def _samples(repairs: list[Repair]) -> dict[str, Samples]:
    columns: dict[str, dict[str, Any]] = defaultdict(dict)
    for source, normal, normal_converted, stretched, repaired, _ in repairs:
        added = stretched - normal
        for column, parts in {
            "error before, s": (added, 1),
            "error after, s": (abs(repaired - normal), 1),
            "added time removed, %": (100 * (added - repaired + normal_converted), added),
            "error of untouched clips, s": (abs(normal_converted - normal), 1),
        }.items():
            columns[column][source.id] = (sentence_of(source), *parts)
    return dict(columns)


def abnormal_rhythm(study: Study) -> Outcome:
    def repair(converter: Converter, numbered: tuple[int, Source]) -> dict[str, Repair]:
        number, source = numbered
        wave = read_source(source)
        stretched = double_a_stretch(wave, np.random.default_rng([study.config.seed, number]))
        if stretched is None:
            return {}
        analyses = [converter.analyse((audio, SAMPLE_RATE)) for audio in (wave, stretched)]
        repairs = {}
        for title, (system, options) in with_baselines(converter, study.model_name).items():
            plain, mended = (
                system.convert(analysis, source.speaker, from_voice=source.speaker, **options)
                for analysis in analyses
            )
            before_s = plain.source.length_s, plain.length_s
            after_s = mended.source.length_s, mended.length_s
            repairs[title] = Repair(source, *before_s, *after_s, mended.wave_at())
        return repairs

    attempts: list[dict[str, Repair]] = []
    for converter, test in study.systems():
        results = thread_map(partial(repair, converter), enumerate(test))
        attempts += progress(results, "Converting", total=len(test))
    if not (measured := list(filter(None, attempts))):
        raise RhythmSplitError(
            f"{study.data}: no clip has {DOUBLED_S[0]} s of unbroken speech. "
            f"Give longer recordings."
        )
    samples = {title: _samples([one[title] for one in measured]) for title in measured[0]}
    for title, own in samples.items():
        spoken = {one[title].source.id: (one[title].source, one[title].wave) for one in measured}
        if errors := study.word_errors(spoken):
            own["WER, %"] = errors
    rows: list[dict[str, Any]] = [
        {"system": title} | {column: (mean(own[column]) or {})["value"] for column in own}
        for title, own in samples.items()
    ]
    rows += [
        {"system": "published: AutoPST", "error before, s": 0.45, "error after, s": 0.11},
        {"system": "published: random resampling", "error before, s": 0.45, "error after, s": 0.36},
    ]
    normal, normal_converted, stretched, repaired = np.array(
        [one[study.model_name][1:5] for one in measured]
    ).T
    series = {
        "stretched": stretched - normal,
        "stretched, converted": repaired - normal,
        "untouched, converted": normal_converted - normal,
    }
    return Outcome(
        rows,
        {
            "kind": "boxes",
            "label": "seconds longer than the original",
            "series": {name: values.tolist() for name, values in series.items()},
        },
        [
            f"In each of {len(measured)} clips, a random 0.3-0.8 s of speech was doubled, "
            f"and the clip converted to its own voice. The time removed is counted against "
            f"the conversion of the untouched clip, so shortening everything earns nothing.",
            "The published rows are from the four clips on the authors' demo page, where a word or "
            "phrase was doubled.",
            f"{len(attempts) - len(measured)} clips with too little speech were left out.",
        ],
        samples=samples,
    )


def styles(study: Study) -> Outcome:
    named = [*study.groups[0], *study.groups[1]]
    present = sorted({source.style for source in study.sources} - {""})
    if set(named) - set(present):
        raise RhythmSplitError(
            f"{study.data}: it lacks one of the styles {', '.join(named)}. Its styles: "
            f"{', '.join(present) or 'none'}."
        )
    is_imposed = len(present) < 2
    if is_imposed and study.converter:
        raise RhythmSplitError(
            f"{study.data}: it has no two styles. "
            f"Give --config instead of --model, to train on imposed tempo changes."
        )
    first, second = IMPOSED_STYLES if is_imposed else list(dict.fromkeys(named + present))[:2]
    # The published models have no styles, so for them each style of a speaker is a voice.
    as_voices = not study.abilities.follows_plan

    def for_model(source: Source) -> Source:
        return replace(source, speaker=f"{source.speaker}-{source.style}") if as_voices else source

    swaps: list[dict[str, Swap]] = []
    name = study.model_name + (", imposed styles" if is_imposed else "")
    for fold in study.folds():
        if is_imposed:
            fold = _with_imposed_styles(fold, study)
        readings = Readings(fold.test)
        pairs = [
            (for_model(source), for_model(other))
            for source in fold.test
            if source.style == first and (other := readings.of(source, source.speaker, second))
        ]
        if not pairs:
            raise RhythmSplitError(
                f"{study.data}: no speaker reads one sentence both {first} and {second}. "
                f"Give such readings."
            )
        converter = study.system(replace(fold, train=list(map(for_model, fold.train))))
        swaps += swap_all(converter, pairs, not as_voices, name)
    systems = by_system(swaps)
    if not named and sum(swap.fast - swap.slow for swap in systems[name]) > 0:
        first, second = second, first
        systems = {title: [swap.reversed() for swap in own] for title, own in systems.items()}
    note = f"Fast: {first}. Slow: {second}."
    if is_imposed:
        note += (
            " These styles are imposed: the recordings were retimed evenly, to 0.8 and "
            "1.25 of their length. They are not acted emotions, as the paper's styles are."
        )
    return compare(systems, [note], study=study)


def _with_imposed_styles(fold: Fold, study: Study) -> Fold:
    """Each training clip gets one style, in turn, and each test clip both."""
    names = list(IMPOSED_STYLES)

    def impose(job: tuple[Source, str]) -> Source | None:
        source, style = job
        path = Path(
            study.out, "imposed", safe_name(source.speaker), style, f"{safe_name(source.name)}.wav"
        ).absolute()
        if not path.exists():
            try:
                audio = read_source(source), SAMPLE_RATE
            except AudioError as error:
                study.problems.append(str(error))
                return None
            wave = Retimer().convert(audio, speed=1 / IMPOSED_STYLES[style]).wave
            write_wav(path, [wave], f"Retimed by RhythmSplit: {style}")
        return Source(str(path), source.speaker, f"{style}-{source.name}", style, source.text)

    train, test = (
        list(
            filter(
                None,
                progress(thread_map(impose, jobs), "Imposing styles", total=len(jobs), unit="clip"),
            )
        )
        for jobs in (
            [(source, names[n % 2]) for n, source in enumerate(fold.train)],
            [(source, style) for source in fold.test for style in names],
        )
    )
    return Fold(fold.name, train, test)
