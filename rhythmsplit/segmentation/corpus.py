"""Segmenting or measuring many recordings: files, folders and lists in; labels and tables out."""

from collections.abc import Callable, Collection, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.reader import Audio
from rhythmsplit.config import Layout
from rhythmsplit.corpus.inputs import Item, find_items
from rhythmsplit.corpus.source import Source, distinct_names
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.evaluation.metrics import BOUNDARY_TOLERANCE_S
from rhythmsplit.labels.alphabets import find_vowels
from rhythmsplit.labels.files import (
    by_speaker,
    choose_tier,
    find_labels,
    find_tier,
    labels_beside,
    read_tiers,
)
from rhythmsplit.labels.measures import Durations
from rhythmsplit.labels.tiers import Tier, Tiers
from rhythmsplit.segmentation.result import PICTURES, Segmentation
from rhythmsplit.segmentation.tables import (
    Measured,
    Row,
    Tables,
    figures_of,
    group_names,
    table_files,
)
from rhythmsplit.utils.files import as_path
from rhythmsplit.utils.outputs import OutputFolder
from rhythmsplit.utils.parallel import map_with_progress
from rhythmsplit.words.finding import WordFinder

Writer = Callable[[Callable[[Path], None]], None]  # It is given what saves to a path.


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
    layout: Layout = "auto"
    overwrite: bool = False
    by: str | None = None  # the column whose groups are compared
    align: bool = False  # find each transcript's words
    words: bool = False  # or read them from the label files beside each recording
    text: str = ""  # the transcript, of a single recording
    lexicon: str | Path | None = None

    def __post_init__(self) -> None:
        if (self.align and self.words) or ((self.text or self.lexicon) and not self.align):
            raise RhythmSplitError(
                "--align, with any --text and --lexicon, finds the words, and --words reads them "
                "from label files. Give --align or --words."
            )

    @cached_property
    def _find_words(self) -> Callable[[Analysis, Source], Tiers] | None:
        finder = WordFinder(as_path(self.lexicon, "lexicon") if self.lexicon else None)
        if self.align:
            _ = finder.aligner  # A missing extra or a bad lexicon is refused once, before any work.
        return finder.aligned if self.align else finder.read if self.words else None

    def run(self, inputs: Iterable[str | Path], from_labels: bool = False) -> Tables:
        paths = [as_path(one, "Each input") for one in inputs]
        items, problems = find_items(
            paths, self.layout, "always" if from_labels else "without audio"
        )
        if self._find_words and self.text and len(items) > 1:
            raise RhythmSplitError(
                "--text holds one recording's words. For several, give a transcripts.tsv."
            )
        if self.by:
            group_names([item.source for item in items], self.by)
        folder = self.out and OutputFolder(self.out, "segment", self.overwrite)
        with folder.locked() if folder else nullcontext():
            writers = self._writers(folder, items, paths) if folder else {}

            def attempt(item: Item) -> list[Measured] | str:
                try:
                    if item.is_labels:
                        return self._read(item.source)
                    return [self._measure(item, writers.get(item))]
                except RhythmSplitError as error:
                    return str(error).replace("the audio:", f"{item.source.path}:", 1)

            by_recording = sorted(items, key=lambda item: item.source.path)  # read only once
            done = map_with_progress(attempt, by_recording, "Segmenting")
            tables = Tables([], problems)
            for outcome in map(dict(zip(by_recording, done, strict=True)).__getitem__, items):
                if isinstance(outcome, str):
                    tables.problems.append(outcome)
                else:
                    tables.measured += outcome
            if not tables.measured:
                raise RhythmSplitError(tables.problems[0])
            if folder:
                tables.write(folder, self.by)
        return tables

    def run_one(self, audio: Path, out: Path, also_read: list[Path]) -> Row:
        """One recording into a named file. Returns its figures."""
        item = Item(Source(str(audio), "", audio.stem), Path(audio.name))
        folder = OutputFolder.around(out, "segment", self.overwrite)
        folder.spare([audio, *also_read, *filter(None, [self._reference(item)])])
        folder.spare(labels_beside(audio) if self.words else [])
        is_named = out.suffix.lower() in PICTURES  # Labels may have been corrected.
        folder.claim([out], is_named=is_named)
        return figures_of([self._measure(item, partial(folder.write, out, is_named=is_named))])

    def _writers(
        self, folder: OutputFolder, items: list[Item], inputs: list[Path]
    ) -> dict[Item, Writer]:
        recordings = [item for item in items if not item.is_labels]
        names = distinct_names([item.place for item in recordings], self.suffix)
        folder.spare([*inputs, *(Path(item.source.path) for item in items)])
        folder.spare(filter(None, map(self._reference, items)))
        if self.words:
            folder.spare(path for item in items for path in labels_beside(Path(item.source.path)))
        folder.claim(
            folder.root / name
            for name in [*names, *map(Path, table_files(self.by, bool(self._find_words)))]
        )
        return {
            item: partial(folder.write, folder.root / name)
            for item, name in zip(recordings, names, strict=True)
        }

    def _reference(self, item: Item) -> Path | None:
        if not self.against:
            return None
        whole = Path(item.source.path)
        places = [item.place]
        if item.source.is_span:  # Its own labels, or else its whole recording's.
            places += [Path(whole.parent.name, whole.name), Path(whole.name)]
        return next(
            filter(None, (find_labels(self.against, one, self.tier) for one in places)), None
        )

    def _read(self, source: Source) -> list[Measured]:
        """A label file's own phones, for each of its speakers."""
        tiers, measured = read_tiers(Path(source.path), source.span_s), []
        speakers = {"": tiers} if self.tier in tiers else by_speaker(tiers)
        if source.speaker in speakers and source.is_span:
            speakers = {"": speakers[source.speaker]}
        for speaker, own in speakers.items():
            phones = choose_tier(own, self.tier, source.path)
            labels = {phone.label for phone in phones if not phone.is_silence}
            vowels = find_vowels(labels, self.vowels, source.path)
            durations = Durations.of(phones, find_tier(own, "syllables"), vowels)
            measured.append(Measured(replace(source, speaker=speaker or source.speaker), durations))
        return measured

    def _measure(self, item: Item, write: Writer | None) -> Measured:
        source, labels = item.source, self._labels(item)
        result = self.segment(source.audio())
        if find := self._find_words:
            spoken = replace(source, text=self.text or source.text)
            result = result.with_words(lambda one: find(one, spoken), self.vowels)
        if write:
            more = {"reference": labels} if labels else {}
            write(partial(result.save, more=more, **self.figure_options))
        matches = labels and result.count_matches(labels, self.tier, self.tolerance_s)
        return Measured(source, result.durations, matches or None, result.word_measures())

    def _labels(self, item: Item) -> Tier | None:
        """What the item is scored against."""
        if not self.against:
            return None
        if not (path := self._reference(item)):
            raise RhythmSplitError(
                f"{item.source.path}: {self.against} has no labels for it. "
                f"Add {item.place.with_suffix('.TextGrid')} there."
            )
        is_own = self.against.is_dir() and path == find_labels(self.against, item.place, self.tier)
        return choose_tier(
            read_tiers(path, None if is_own else item.source.span_s), self.tier, path
        )
