"""AutoPST's experiments on speaking rate: `fast-slow` and `ablations`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import HOP, SAMPLE_RATE
from rhythmsplit.conversion.converter import Converter
from rhythmsplit.corpus.source import Source, read_source
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.evaluation.cases import parallel_pairs, sentence_of
from rhythmsplit.evaluation.estimates import Samples, difference, with_interval
from rhythmsplit.evaluation.experiments.outcome import Outcome
from rhythmsplit.evaluation.experiments.study import Study
from rhythmsplit.evaluation.metrics import relative_duration_difference
from rhythmsplit.models.registry import resolve_model
from rhythmsplit.utils.parallel import map_with_progress

EDGE_FRAMES = 10
WAYS = ("fast to slow", "slow to fast")
BASELINES = {"none": "no rhythm model", "uniform": "one uniform stretch"}
TRUE_RATIO = "the true ratio, from other sentences"
PUBLISHED = {
    "AutoVC": (0.620, -0.252, "0/40"),
    "random resampling in place of segment_np": (0.383, -0.034, "12/40"),
    "AutoPST": (0.343, 0.111, "34/40"),
}
PUBLISHED_NOTE = (
    "The published rows were measured from the audio on the authors' demo page: "
    "p231 and p239 against p245 and p270 "
    "on ten sentences, by models of the published size trained on VCTK. "
    "Ours are trained only on the data given."
)
RDD_NOTE = (
    "RDD is (length of fast to slow - length of slow to fast) / length of slow to fast, a "
    "definition that could not be checked against a source (†). "
    "Length error is the mean distance from the length of the target's own reading. "
    "Silence at either end of a recording is first cut to 0.16 s."
)


@dataclass(frozen=True)
class Swap:
    """One sentence read fast and slowly, and each reading converted to the other. In seconds."""

    fast: float
    slow: float
    fast_to_slow: float
    slow_to_fast: float
    missed_stops: int = 0
    sources: tuple[Source, ...] = ()  # the fast reading and the slow one
    waves: tuple[np.ndarray, ...] = field(default=(), repr=False)  # what was made of each
    repeat: int = 0  # which seed's system made them

    def reversed(self) -> "Swap":
        lengths_s = self.slow, self.fast, self.slow_to_fast, self.fast_to_slow
        return Swap(*lengths_s, self.missed_stops, self.sources[::-1], self.waves[::-1])


def _read_trimmed(source: Source) -> np.ndarray:
    """Long silence at either end says how a recording was cut, and nothing of its tempo."""
    wave = read_source(source)
    spoken = np.flatnonzero(Analysis(wave).speech)
    if not len(spoken):
        return wave
    return wave[max(0, spoken[0] - EDGE_FRAMES) * HOP : (spoken[-1] + 1 + EDGE_FRAMES) * HOP]


def with_baselines(converter: Converter, name: str) -> dict[str, tuple[Converter, dict[str, Any]]]:
    """The system, and the plain rhythm models in its place. Each has its options for `convert`."""
    names = BASELINES if converter.rhythm_model else {}
    plain = {
        title: (converter.with_rhythm_model(key), {"aspects": "rhythm"})
        for key, title in names.items()
    }
    return {name: (converter, {})} | plain


def swap(
    converter: Converter, fast: Source, slow: Source, with_styles: bool = False, name: str = ""
) -> dict[str, Swap]:
    analyses = [converter.analyse((_read_trimmed(source), SAMPLE_RATE)) for source in (fast, slow)]
    swaps = {}
    for title, (system, options) in with_baselines(converter, name).items():
        results = []
        for analysis, source, target in zip(analyses, (fast, slow), (slow, fast), strict=True):
            if with_styles:
                options = options | {"style": target.style, "from_style": source.style}
            results.append(
                system.convert(analysis, target.speaker, from_voice=source.speaker, **options)
            )
        there, back = results
        lengths_s = there.source.length_s, back.source.length_s, there.length_s, back.length_s
        missed = bool(there.warnings) + bool(back.warnings)
        swaps[title] = Swap(*lengths_s, missed, (fast, slow), (there.wave_at(), back.wave_at()))
    return swaps


def swap_all(
    converter: Converter,
    pairs: Sequence[tuple[Source, Source]],
    with_styles: bool = False,
    name: str = "",
) -> list[dict[str, Swap]]:
    return map_with_progress(
        lambda pair: swap(converter, *pair, with_styles, name), pairs, "Converting"
    )


def by_system(swaps: Sequence[dict[str, Swap]]) -> dict[str, list[Swap]]:
    return {title: [one[title] for one in swaps] for title in swaps[0]}


def compare(
    systems: dict[str, list[Swap]],
    notes: list[str],
    published: Iterable[str] = (),
    study: Study | None = None,
) -> Outcome:
    """The table and the RDD box plots, between the unconverted and the real readings."""
    first = next(iter(systems.values()))
    real = [
        replace(
            s,
            fast_to_slow=s.fast,
            slow_to_fast=s.slow,
            missed_stops=0,
            waves=tuple(map(_read_trimmed, s.sources)),
        )
        for s in first
    ]
    systems = {
        "unconverted": real,
        **systems,
        **({TRUE_RATIO: _by_true_ratio(real)} if len({_sentence(s) for s in real}) > 1 else {}),
        "real readings": [replace(s, fast_to_slow=s.slow, slow_to_fast=s.fast) for s in real],
    }
    series = {
        name: [relative_duration_difference(s.fast_to_slow, s.slow_to_fast) for s in swaps]
        for name, swaps in systems.items()
    }
    samples = {name: _samples(swaps, series[name]) for name, swaps in systems.items()}
    for name, swaps in systems.items():
        spoken = {
            f"{_pair(s, n)}, {way}": pair
            for n, s in enumerate(swaps)
            for way, pair in zip(WAYS, zip(s.sources, s.waves, strict=False), strict=False)
        }
        if name == "real readings":  # The same recordings need not be transcribed twice.
            samples[name] = samples["unconverted"] | samples[name]
        elif study and name != TRUE_RATIO:
            samples[name] |= study.word_errors(spoken)
    cells: dict[str, dict[str, Any]] = {}
    for name, swaps in systems.items():
        positive = f"{sum(value > 0 for value in series[name])}/{len(swaps)}"
        cells[name] = {"RDD > 0": positive, "missed stops": sum(s.missed_stops for s in swaps)}
        if swaps[-1].repeat:
            cells[name]["mean RDD by seed"] = "; ".join(
                f"{np.mean(values):+.2f}"
                for values in np.split(np.array(series[name]), swaps[-1].repeat + 1)
            )
    columns = ("length error, s", "mean RDD", "RDD > 0")
    for name in published:
        cells[f"published: {name}"] = dict(zip(columns, PUBLISHED[name], strict=True))
    _, ours, *others, _ = systems
    gaps = [
        f"{name}, {with_interval(gap, '+')} s"
        for name in others
        if (gap := difference(*(samples[one]["length error, s"] for one in (name, ours))))
    ]
    if gaps:
        notes = [*notes, f"Length error less that of {ours}, on the same pairs: {'; '.join(gaps)}."]
    figure = {"kind": "boxes", "label": "relative duration difference", "series": series}
    return Outcome("system", samples, figure, [*notes, RDD_NOTE], cells)


def _sentence(swap: Swap) -> str:
    return sentence_of(swap.sources[0]) if swap.sources else ""


def _by_true_ratio(swaps: list[Swap]) -> list[Swap]:
    """Each length times the two voices' real ratio over their other sentences, on paper."""

    def voices(swap: Swap) -> list[tuple[str, str]]:
        return [(source.speaker, source.style) for source in swap.sources]

    scaled = []
    for own in swaps:
        others = [s for s in swaps if voices(s) == voices(own) and _sentence(s) != _sentence(own)]
        ratio = sum(s.slow for s in others) / sum(s.fast for s in others) if others else 1.0
        scaled.append(replace(own, fast_to_slow=own.fast * ratio, slow_to_fast=own.slow / ratio))
    return scaled


def _pair(swap: Swap, number: int) -> str:
    name = " and ".join(source.id for source in swap.sources) or str(number)
    return f"{name}, repeat {swap.repeat}" if swap.repeat else name


def _samples(swaps: list[Swap], differences: list[float]) -> dict[str, Samples]:
    errors, relative = {}, {}
    for number, (s, value) in enumerate(zip(swaps, differences, strict=True)):
        name = _pair(s, number)
        sentence = sentence_of(s.sources[0]) if s.sources else name
        for way, gap_s in zip(
            WAYS, (s.fast_to_slow - s.slow, s.slow_to_fast - s.fast), strict=True
        ):
            errors[f"{name}, {way}"] = sentence, abs(gap_s), 1
        relative[name] = sentence, value, 1
    return {"length error, s": errors, "mean RDD": relative}


def choose_speakers(study: Study) -> tuple[list[str], list[str]]:
    """The named ones, else the two fastest and two slowest by the lengths of shared sentences."""
    fast, slow = map(list, study.groups)
    known = sorted({source.speaker for source in study.sources})
    if unknown := set(fast + slow) - set(known):
        raise RhythmSplitError(
            f"{study.data}: no speaker {min(unknown)!r}. Choose from: {', '.join(known)}."
        )
    if fast and slow:
        return fast, slow
    tested = [source for fold in study.folds() for source in fold.test]
    length = {source: len(_read_trimmed(source)) for source in tested}
    ratios: dict[str, list[float]] = defaultdict(list)
    for source, other in parallel_pairs(tested):
        ratios[source.speaker].append(np.log(length[source] / length[other]))
    order = sorted(ratios.keys() - {*fast, *slow}, key=lambda speaker: np.mean(ratios[speaker]))
    count = max(1, min(2, len(order) // 2))
    return fast or order[:count], slow or order[-count:]


def _swaps(
    study: Study,
    speakers: tuple[list[str], list[str]],
    name: str,
    changes: dict[str, Any] | None = None,
) -> dict[str, list[Swap]]:
    fast, slow = speakers

    def pairs_in(test: list[Source]) -> list[tuple[Source, Source]]:
        return [(a, b) for a, b in parallel_pairs(test) if a.speaker in fast and b.speaker in slow]

    if not any(pairs_in(fold.test) for fold in study.folds()):
        raise RhythmSplitError(
            f"{study.data}: no fast and slow speaker read the same sentence. "
            f"Give a corpus with parallel sentences."
        )
    swaps = []
    for repeat in range(study.num_seeds):
        for converter, test in study.systems(name if changes else "", changes, repeat):
            for made in swap_all(converter, pairs_in(test), name=name):
                swaps.append({title: replace(one, repeat=repeat) for title, one in made.items()})
    return by_system(swaps)


def _who(speakers: tuple[list[str], list[str]]) -> str:
    return "Fast: {}. Slow: {}.".format(*map(", ".join, speakers))


def fast_slow(study: Study) -> Outcome:
    speakers = choose_speakers(study)
    systems = _swaps(study, speakers, study.model_name)
    return compare(systems, [_who(speakers), PUBLISHED_NOTE], PUBLISHED, study)


def ablations(study: Study) -> Outcome:
    variants = resolve_model(study.config.model)[1].ABLATIONS
    if study.converter or not variants:
        raise RhythmSplitError(
            "Ablations train several variants. "
            "Give --config with a model that declares ABLATIONS, as AutoPST does, not --model."
        )
    speakers = choose_speakers(study)
    systems = _swaps(study, speakers, "segment_np")
    systems |= {
        name: _swaps(study, speakers, name, changes)[name] for name, changes in variants.items()
    }
    notes = [_who(speakers), PUBLISHED_NOTE]
    if study.abilities.follows_plan:
        notes.append(
            "This model's durations come from the rhythm model, so no variant changes them."
        )
    return compare(systems, notes, list(PUBLISHED)[1:], study)
