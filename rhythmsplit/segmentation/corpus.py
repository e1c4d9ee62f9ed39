"""Segmenting or measuring many recordings: files, folders and lists in; labels and tables out."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.audio.reader import AUDIO_SUFFIXES
from rhythmsplit.corpus.layouts import find_corpus
from rhythmsplit.corpus.source import Source, distinct_names, find_audio, is_junk, read_source
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.evaluation.metrics import BOUNDARY_TOLERANCE_S
from rhythmsplit.features.store import safe_name
from rhythmsplit.rhythm.measures import Durations, rhythm_measures
from rhythmsplit.rhythm.phones import KINDS
from rhythmsplit.rhythm.tiers import (
    choose_tier,
    find_labels,
    read_tiers,
)
from rhythmsplit.segmentation.result import scores_of
from rhythmsplit.segmentation.segmenting import Segmenting
from rhythmsplit.utils.files import refuse_overwriting
from rhythmsplit.utils.parallel import thread_map
from rhythmsplit.utils.progress import progress
from rhythmsplit.utils.tables import write_csv

LABEL_SUFFIXES = (".textgrid", ".phn", ".labels.txt")
OWN_TIERS = {"phones", "syllables", "units", "classes"}
Row = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    source: Source
    place: Path  # under the output folder, with the input's own suffix

    @property
    def is_labels(self) -> bool:
        return self.source.path.lower().endswith(LABEL_SUFFIXES)


@dataclass(frozen=True)
class Measured:
    entry: Entry
    durations: Durations
    matches: tuple[int, int, int] | None = None


@dataclass
class Tables:
    """Rows are dicts, so `pandas.DataFrame(tables.clips)` takes them as they are."""

    measured: list[Measured] = field(default_factory=list, repr=False)
    problems: list[str] = field(default_factory=list)  # a line for each input that was left out

    @property
    def clips(self) -> list[Row]:
        return [
            {
                "path": one.entry.source.path,
                "speaker": one.entry.source.speaker,
                "style": one.entry.source.style,
            }
            | _figures([one])
            for one in self.measured
        ]

    @property
    def speakers(self) -> list[Row]:
        """A row for each speaker and style."""
        groups = defaultdict(list)
        for one in self.measured:
            groups[one.entry.source.speaker, one.entry.source.style].append(one)
        return [
            {"speaker": speaker, "style": style, "num_clips": len(own)} | _figures(own)
            for (speaker, style), own in sorted(groups.items())
        ]

    @property
    def overall(self) -> Row:
        return _figures(self.measured)

    def save(self, folder: Path) -> None:
        for name, rows in (("clips", self.clips), ("speakers", self.speakers)):
            rounded = [
                {
                    key: round(cell, 4) if isinstance(cell, float) else cell
                    for key, cell in row.items()
                }
                for row in rows
            ]
            write_csv(folder / f"{name}.csv", rounded)


def _figures(group: Sequence[Measured]) -> Row:
    matches = [one.matches for one in group if one.matches]
    scores = scores_of(np.sum(matches, axis=0)) if matches else {}
    return rhythm_measures([one.durations for one in group]) | scores


def find_entries(
    inputs: Sequence[Path], from_labels: bool = False
) -> tuple[list[Entry], list[str]]:
    """Every recording or label file named, and a line for each unusable entry of a list."""
    entries, problems = [], []
    for path in inputs:
        if path.is_dir():
            above = Path(path.resolve().name if len(inputs) > 1 else "")
            entries += [
                replace(one, place=above / one.place) for one in _in_folder(path, from_labels)
            ]
        elif path.name.lower().endswith((*AUDIO_SUFFIXES, *LABEL_SUFFIXES)) or not path.exists():
            entries.append(
                Entry(Source(str(path), path.absolute().parent.name, path.stem), Path(path.name))
            )
        else:
            corpus = find_corpus(path)
            problems += corpus.problems
            entries += [
                Entry(
                    source,
                    Path(
                        safe_name(source.speaker), safe_name(source.name) + Path(source.path).suffix
                    ),
                )
                for source in corpus.sources
            ]
    return entries, problems


def _in_folder(folder: Path, from_labels: bool) -> list[Entry]:
    places = [] if from_labels else [Path(*parts) for parts in find_audio(folder)]
    known = {source.path: source for source in find_corpus(folder).sources} if places else {}
    if not places:
        found = (path.relative_to(folder) for path in sorted(folder.rglob("*"), reverse=True))
        labels = (
            p
            for p in found
            if p.name.lower().endswith(LABEL_SUFFIXES) and not any(map(is_junk, p.parts))
        )
        places = sorted({place.with_suffix(""): place for place in labels}.values())
    if not places:
        raise RhythmSplitError(
            f"{folder}: no audio or labels found. Give a folder of recordings or TextGrids."
        )
    entries = []
    for place in places:
        speaker, *styles = place.parent.parts or [folder.resolve().name]
        source = Source(str(folder / place), speaker, place.stem, "/".join(styles))
        if listed := known.get(os.path.abspath(folder / place)):
            source = replace(source, speaker=listed.speaker, style=listed.style)
        entries.append(Entry(source, place))
    return entries


@dataclass(frozen=True)
class CorpusJob:
    segmenting: Segmenting
    out: Path | None = None
    suffix: str = ".TextGrid"
    against: Path | None = None  # a folder of labels, laid out as the recordings are
    tier: str | None = None
    tolerance_s: float = BOUNDARY_TOLERANCE_S
    vowels: Collection[str] | None = None  # the labels that are, in a user's own files
    figure_options: dict[str, Any] = field(default_factory=dict)

    def run(self, inputs: Iterable[str | Path], from_labels: bool = False) -> Tables:
        entries, problems = find_entries(list(map(Path, inputs)), from_labels)
        names = distinct_names([entry.place for entry in entries], self.suffix)
        outputs = [
            self.out / name if self.out and not entry.is_labels else None
            for entry, name in zip(entries, names, strict=True)
        ]
        self._protect(entries, list(filter(None, outputs)))

        def attempt(task: tuple[Entry, Path | None]) -> Measured | str:
            try:
                return self._measure(*task)
            except RhythmSplitError as error:
                return str(error)

        results = thread_map(attempt, zip(entries, outputs, strict=True))
        done = list(progress(results, "Segmenting", total=len(entries), unit="file"))
        tables = Tables(
            [one for one in done if isinstance(one, Measured)],
            problems + [one for one in done if isinstance(one, str)],
        )
        if not tables.measured:
            raise RhythmSplitError(tables.problems[0])
        if self.out:
            tables.save(self.out)
        return tables

    def _protect(self, entries: list[Entry], outputs: list[Path]) -> None:
        references = filter(None, map(self._reference, entries))
        refuse_overwriting(outputs, [*references, *(Path(entry.source.path) for entry in entries)])
        for path in outputs if self.suffix.lower() == ".textgrid" else ():
            if path.exists() and not _is_ours(path):
                raise RhythmSplitError(
                    f"{path}: it holds labels that are not ours. Choose another --out."
                )

    def _reference(self, entry: Entry) -> Path | None:
        return self.against and find_labels(self.against, entry.place, self.tier)

    def _measure(self, entry: Entry, output: Path | None) -> Measured:
        source = entry.source
        if entry.is_labels:
            tiers = read_tiers(Path(source.path))
            phones = choose_tier(tiers, self.tier, source.path)
            return Measured(entry, Durations.of(phones, tiers.get("syllables"), self.vowels))
        is_span = source.start_s or source.end_s is not None
        result = self.segmenting((read_source(source), SAMPLE_RATE) if is_span else source.path)
        reference = self._reference(entry)
        if output:
            result.save(output, reference=reference, tier=self.tier, **self.figure_options)
        if self.against and not reference:
            raise RhythmSplitError(
                f"{source.path}: {self.against} has no labels for it. "
                f"Add {entry.place.with_suffix('.TextGrid')} there."
            )
        matches = (
            result.count_matches(reference, self.tier, self.tolerance_s) if reference else None
        )
        return Measured(entry, result.durations, matches)


def _is_ours(path: Path) -> bool:
    tiers = read_tiers(path)
    labels = {interval.label for interval in tiers.get("phones", ())}
    return tiers.keys() <= OWN_TIERS and labels <= set(KINDS)
