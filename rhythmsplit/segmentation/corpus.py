"""Segmenting or measuring many recordings: files, folders and lists in; labels and tables out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rhythmsplit.analysis.segments import CLASS_OF
from rhythmsplit.audio.reader import Audio
from rhythmsplit.corpus.inputs import Item, find_items
from rhythmsplit.corpus.layouts import described_layout
from rhythmsplit.corpus.source import Source, distinct_names, find_audio
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.evaluation.metrics import BOUNDARY_TOLERANCE_S
from rhythmsplit.labels.files import choose_tier, find_labels, read_tiers
from rhythmsplit.labels.measures import Durations, rhythm_measures
from rhythmsplit.segmentation.result import Segmentation, scores_of
from rhythmsplit.utils.files import refuse_overwriting
from rhythmsplit.utils.parallel import map_with_progress
from rhythmsplit.utils.tables import write_csv

OWN_TIERS = {"phones", "syllables", "units", "classes"}
Row = dict[str, Any]


@dataclass(frozen=True)
class Measured:
    item: Item
    durations: Durations
    matches: tuple[int, int, int] | None = None

    @property
    def about(self) -> Row:
        source = self.item.source
        return {"path": source.path, "speaker": source.speaker, "style": source.style}


@dataclass
class Tables:
    """Rows are dicts, so `pandas.DataFrame(tables.clips)` takes them as they are."""

    measured: list[Measured] = field(default_factory=list, repr=False)
    problems: list[str] = field(default_factory=list)  # a line for each input that was left out

    @property
    def clips(self) -> list[Row]:
        return [one.about | _figures([one]) for one in self.measured]

    @property
    def speakers(self) -> list[Row]:
        """A row for each speaker and style."""
        groups = defaultdict(list)
        for one in self.measured:
            groups[one.item.source.speaker, one.item.source.style].append(one)
        return [
            {"speaker": speaker, "style": style, "num_clips": len(own)} | _figures(own)
            for (speaker, style), own in sorted(groups.items())
        ]

    @property
    def overall(self) -> Row:
        return _figures(self.measured)

    def save(self, folder: Path) -> None:
        for name, rows in (("clips", self.clips), ("speakers", self.speakers)):
            write_csv(folder / f"{name}.csv", rows, digits=4)


def _figures(group: Sequence[Measured]) -> Row:
    matches = [one.matches for one in group if one.matches]
    scores = scores_of(np.sum(matches, axis=0)) if matches else {}
    return rhythm_measures([one.durations for one in group]) | scores


@dataclass(frozen=True)
class CorpusJob:
    segment: Callable[[Audio], Segmentation]
    out: Path | None = None
    suffix: str = ".TextGrid"
    against: Path | None = None  # a folder of labels, laid out as the recordings are
    tier: str | None = None
    tolerance_s: float = BOUNDARY_TOLERANCE_S
    vowels: Collection[str] | None = None  # the labels that are, in a user's own files
    figure_options: dict[str, Any] = field(default_factory=dict)

    def run(self, inputs: Iterable[str | Path], from_labels: bool = False) -> Tables:
        paths = list(map(Path, inputs))
        has_audio = any(
            not path.is_dir() or described_layout(path) != "auto" or find_audio(path)
            for path in paths
        )
        items, problems = find_items(paths, labels=from_labels or not has_audio)
        names = distinct_names([item.place for item in items], self.suffix)
        outputs = [
            self.out / name if self.out and not item.is_labels else None
            for item, name in zip(items, names, strict=True)
        ]
        self._protect(items, list(filter(None, outputs)))

        def attempt(task: tuple[Item, Path | None]) -> Measured | str:
            try:
                return self._measure(*task)
            except RhythmSplitError as error:
                return str(error)

        done = map_with_progress(attempt, zip(items, outputs, strict=True), "Segmenting")
        tables = Tables(
            [one for one in done if isinstance(one, Measured)],
            problems + [one for one in done if isinstance(one, str)],
        )
        if not tables.measured:
            raise RhythmSplitError(tables.problems[0])
        if self.out:
            tables.save(self.out)
        return tables

    def run_one(self, audio: Path, out: Path, also_read: list[Path]) -> Row:
        """One recording into a named file. Returns its figures."""
        item = Item(Source(str(audio), "", audio.stem), Path(audio.name))
        refuse_overwriting([out], [audio, *also_read, *filter(None, [self._reference(item)])])
        return _figures([self._measure(item, out)])

    def _protect(self, items: list[Item], outputs: list[Path]) -> None:
        references = filter(None, map(self._reference, items))
        refuse_overwriting(outputs, [*references, *(Path(item.source.path) for item in items)])
        for path in outputs if self.suffix.lower() == ".textgrid" else ():
            if path.exists() and not _is_ours(path):
                raise RhythmSplitError(
                    f"{path}: it holds labels that are not ours. Choose another --out."
                )

    def _reference(self, item: Item) -> Path | None:
        return self.against and find_labels(self.against, item.place, self.tier)

    def _measure(self, item: Item, output: Path | None) -> Measured:
        source = item.source
        if item.is_labels:
            tiers = read_tiers(Path(source.path))
            phones = choose_tier(tiers, self.tier, source.path)
            return Measured(item, Durations.of(phones, tiers.get("syllables"), self.vowels))
        result = self.segment(source.audio())
        reference = self._reference(item)

        if self.against and not reference:
            raise RhythmSplitError(
                f"{source.path}: {self.against} has no labels for it. "
                f"Add {item.place.with_suffix('.TextGrid')} there."
            )
        if output:
            result.save(output, reference=reference, tier=self.tier, **self.figure_options)
        matches = (
            result.count_matches(reference, self.tier, self.tolerance_s) if reference else None
        )
        return Measured(item, result.durations, matches)


def _is_ours(path: Path) -> bool:
    tiers = read_tiers(path)
    labels = {interval.label for interval in tiers.get("phones", ())}
    return tiers.keys() <= OWN_TIERS and labels <= set(CLASS_OF)
