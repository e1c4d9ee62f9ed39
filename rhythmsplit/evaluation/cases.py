"""Which conversions to score, and which real recordings read the same sentence."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from rhythmsplit.corpus.source import Source, find_audio, stem
from rhythmsplit.corpus.source import read_source as read_source
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.evaluation.listeners import normalise_text
from rhythmsplit.utils.files import safe_name


@dataclass(frozen=True)
class Case:
    source: Source
    target: str
    real: Source | None  # the target's own reading of the sentence
    output: Path


def short_name(source: Source) -> str:
    """The name without its speaker and style: `p231_001` and `p245_001` are both `001`."""
    prefixes = "|".join(re.escape(label) for label in (source.speaker, source.style) if label)
    return re.sub(rf"^(({prefixes})[-_])+", "", source.name)


def sentence_of(source: Source) -> str:
    """What is said: the text where it is known, and else the file's name."""
    return normalise_text(source.text) or short_name(source)


class Readings:
    """Finds a speaker's reading of another recording's sentence: by text, else by name."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._by_text: dict[tuple[str, str], list[Source]] = defaultdict(list)
        self._by_name: dict[tuple[str, str], list[Source]] = defaultdict(list)
        for source in sources:
            self._by_text[source.speaker, sentence_of(source)].append(source)
            self._by_name[source.speaker, short_name(source)].append(source)

    def of(self, source: Source, speaker: str, style: str | None = None) -> Source | None:
        named = self._by_name.get((speaker, short_name(source)), [])
        found = self._by_text.get((speaker, sentence_of(source)), []) + [
            other for other in named if not (other.text and source.text)
        ]
        found = [other for other in found if other != source and style in (None, other.style)]
        return max(
            found, key=lambda other: (other.style == source.style, other in named), default=None
        )


def parallel_pairs(sources: Sequence[Source]) -> list[tuple[Source, Source]]:
    """Every (recording, another speaker's reading of it)."""
    readings, speakers = Readings(sources), sorted({source.speaker for source in sources})
    pairs = (
        (source, readings.of(source, speaker))
        for source in sources
        for speaker in speakers
        if speaker != source.speaker
    )
    return [(source, real) for source, real in pairs if real]


def cases_to_convert(sources: Sequence[Source], targets: Sequence[str], folder: Path) -> list[Case]:
    readings, cases = Readings(sources), []
    for target, source in product(targets, sources):
        place = Path(*map(safe_name, (target, source.speaker)), f"{safe_name(source.name)}.wav")
        if target != source.speaker:
            cases.append(Case(source, target, readings.of(source, target), folder / place))
    return cases


def cases_in_folder(sources: Sequence[Source], folder: Path) -> tuple[list[Case], list[str]]:
    """Another system's `<target>/<source>/<utterance>` files, and a line for each stray one."""
    if not folder.is_dir():
        raise RhythmSplitError(f"{folder}: no such folder. Check the path.")
    readings = Readings(sources)
    known = {
        (spell(source.speaker), spell(source.name)): source
        for source in sources
        for spell in (str, safe_name)
    }
    cases, problems = [], []
    for parts in find_audio(folder):
        source = known.get((parts[1], stem("-".join(parts[2:])))) if len(parts) > 2 else None
        if source is None:
            problems.append(
                f"{folder.joinpath(*parts)}: it matches no source. "
                f"Name it <target>/<source>/<utterance>.wav."
            )
        elif parts[0] != source.speaker:
            cases.append(
                Case(source, parts[0], readings.of(source, parts[0]), folder.joinpath(*parts))
            )
    return cases, problems
