"""AutoPST's experiments on timing that we may impose: `abnormal-rhythm`, `styles`."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from rhythmsplit.audio.frames import SAMPLE_RATE, seconds_to_frames
from rhythmsplit.audio.writer import write_wav
from rhythmsplit.conversion.planning.plan import Plan
from rhythmsplit.conversion.retimer import Retimer
from rhythmsplit.corpus.source import Source, read_source
from rhythmsplit.errors import AudioError, RhythmSplitError
from rhythmsplit.evaluation.cases import Readings, sentence_of
from rhythmsplit.evaluation.estimates import samples_of_cases
from rhythmsplit.evaluation.experiments.outcome import Outcome
from rhythmsplit.evaluation.experiments.study import Fold, Study
from rhythmsplit.evaluation.experiments.tempo import (
    Swap,
    by_system,
    compare,
    swap_all,
    with_baselines,
)
from rhythmsplit.utils.files import safe_name
from rhythmsplit.utils.parallel import map_with_progress
from rhythmsplit.utils.progress import progress

DOUBLED_S = (0.3, 0.8)
IMPOSED_STYLES = {"imposed-fast": 0.8, "imposed-slow": 1.25}


def double_a_stretch(wave: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """The wave with 0.3-0.8 s of its speech lasting twice as long; None if it has too little."""
    analysis = Retimer().analyse((wave, SAMPLE_RATE))
    speech = analysis.speech
    length = seconds_to_frames(rng.uniform(*DOUBLED_S))
    starts = np.flatnonzero(np.convolve(speech, np.ones(length), "valid") >= length)
    if not len(starts):
        return None
    start = rng.choice(starts)
    factors = np.ones(len(speech))
    factors[start : start + length] = 2
    plan = Plan.following(Plan.unchanged(analysis).timing.stretched(factors), analysis.f0)
    job = Retimer().prepare()
    return job.renderer.render(analysis, plan, job.request).wave


def abnormal_rhythm(study: Study) -> Outcome:
    waves: dict[str, dict[str, tuple[Source, np.ndarray]]] = defaultdict(dict)  # once repaired
    series: dict[str, list[float]] = defaultdict(list)
    cases, num_clips = [], 0
    systems = (
        (repeat, *system)
        for repeat in range(study.num_seeds)
        for system in study.systems(repeat=repeat)
    )
    for repeat, converter, test in systems:
        num_clips += len(test)
        for number, source in enumerate(progress(test, "Converting", unit="clip")):
            wave, figures = read_source(source), {}
            name = f"{source.id}, repeat {repeat}" if repeat else source.id
            stretched = double_a_stretch(wave, np.random.default_rng([study.config.seed, number]))
            if stretched is None:
                continue
            analyses = [converter.analyse((audio, SAMPLE_RATE)) for audio in (wave, stretched)]
            normal_s, added_s = len(wave) / SAMPLE_RATE, (len(stretched) - len(wave)) / SAMPLE_RATE
            for title, (system, options) in with_baselines(converter, study.model_name).items():
                options = options | {"to": source.speaker, "from_voice": source.speaker}
                plain, mended = (system.convert(one, **options) for one in analyses)
                waves[title][name] = source, mended.wave_at()
                removed_s = added_s - mended.length_s + plain.length_s
                figures[title] = {
                    "error before, s": (added_s, 1),
                    "error after, s": (abs(mended.length_s - normal_s), 1),
                    "added time removed, %": (100 * removed_s, added_s),
                    "error of untouched clips, s": (abs(plain.length_s - normal_s), 1),
                }
                if title == study.model_name:
                    series["stretched"].append(added_s)
                    series["stretched, converted"].append(mended.length_s - normal_s)
                    series["untouched, converted"].append(plain.length_s - normal_s)
            cases.append((name, sentence_of(source), figures))
    if not cases:
        raise RhythmSplitError(
            f"{study.data}: no clip has {DOUBLED_S[0]} s of unbroken speech. Give longer ones."
        )
    samples = samples_of_cases(cases)
    for title, own in samples.items():
        own |= study.word_errors(waves[title])
    published = {
        "published: AutoPST": {"error before, s": 0.45, "error after, s": 0.11},
        "published: random resampling": {"error before, s": 0.45, "error after, s": 0.36},
    }
    notes = [
        f"In each of {len(cases)} clips, a random 0.3-0.8 s of speech was doubled, and the clip "
        "converted to its own voice. The time removed is counted against the conversion of the "
        "untouched clip, so shortening everything earns nothing.",
        "The published rows are from the four clips on the authors' demo page, where a word or "
        "phrase was doubled.",
        f"{num_clips - len(cases)} clips with too little speech were left out.",
    ]
    figure = {"kind": "boxes", "label": "seconds longer than the original", "series": series}
    return Outcome("system", samples, figure, notes, published)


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
        folder = study.out / "imposed" / safe_name(source.speaker) / style
        path = folder / f"{safe_name(source.name)}.wav"
        if not study.folder.entry(path):
            try:
                audio = read_source(source), SAMPLE_RATE
            except AudioError as error:
                study.problems.append(str(error))
                return None
            wave = Retimer().convert(audio, speed=1 / IMPOSED_STYLES[style]).wave
            comment = f"Retimed by RhythmSplit: {style}"
            study.folder.write(path, partial(write_wav, blocks=[wave], comment=comment))
        return Source(
            str(path.absolute()), source.speaker, f"{style}-{source.name}", style, source.text
        )

    jobs = [(source, names[n % 2]) for n, source in enumerate(fold.train)]
    train = map_with_progress(impose, jobs, "Imposing styles")
    test = map_with_progress(impose, product(fold.test, names), "Imposing styles")
    return Fold(fold.name, list(filter(None, train)), list(filter(None, test)))
