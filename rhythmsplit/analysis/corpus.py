"""Segmenting or measuring a corpus: files, folders and lists in; labels and tables out."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rhythmsplit.analysis.measures import (
    MEASURES,
    MIN_SAMPLES,
    Durations,
    interval,
    pooled_intervals,
    rhythm_measures,
    scores_of,
)
from rhythmsplit.config import Layout
from rhythmsplit.corpus.inputs import Item, find_items
from rhythmsplit.corpus.lists import write_csv
from rhythmsplit.corpus.outputs import OutputFolder
from rhythmsplit.corpus.runner import Row, Runner, Task, Work, carried
from rhythmsplit.corpus.source import Source, distinct_names
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.alphabets import find_vowels
from rhythmsplit.labels.files import (
    by_speaker,
    choose_tier,
    find_labels,
    find_tier,
    is_label_file,
    labels_beside,
    read_tiers,
)
from rhythmsplit.labels.tiers import Tier
from rhythmsplit.options import SegmentOptions, changed
from rhythmsplit.utils.files import relative_to

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rhythmsplit.analysis.analyser import Analyser

log = logging.getLogger(__name__)
TABLE_FILES = ("clips.csv", "speakers.csv", "words.csv", "groups.csv", "groups.png", "groups.pdf")


@dataclass(frozen=True)
class Measured:
    source: Source
    durations: Durations
    matches: Sequence[int] | None = None
    words: Sequence[Row] = ()

    def as_row(self, folder: Path) -> Row:
        """As the runner keeps it, with its path from `folder`."""
        source = asdict(self.source) | {"path": relative_to(self.source.path, folder), "arrays": ()}
        return vars(self) | {"source": source, "durations": self.durations.moments.tolist()}

    @classmethod
    def of_row(cls, row: Row, folder: Path) -> "Measured":
        path = os.path.normpath(os.path.join(os.path.realpath(folder), row["source"]["path"]))
        source = Source(**row["source"] | {"path": path, "arrays": ()})
        return cls(source, Durations(np.array(row["durations"])), row["matches"], row["words"])


@dataclass
class Tables:
    """Rows are dicts, so `pandas.DataFrame(tables.clips)` takes them as they are."""

    measured: list[Measured] = field(default_factory=list, repr=False)
    problems: list[str] = field(default_factory=list)  # a line for each input that was left out

    @property
    def clips(self) -> list[Row]:
        """A row for each recording or span. Every command reads them as a list."""
        return [
            carried(one.source, _whose(one.source) | figures_of([one]) | one.source.span)
            for one in self.measured
        ]

    @property
    def speakers(self) -> list[Row]:
        """A row for each speaker and style."""
        groups, rows = defaultdict(list), []
        for one in self.measured:
            groups[one.source.speaker, one.source.style].append(one)
        for (speaker, style), own in sorted(groups.items()):
            row = {"speaker": speaker, "style": style, "num_clips": len(own)} | _pooled(own)
            rows.append(
                row | {key: cell for key, cell in _shared_columns(own).items() if key not in row}
            )
        return rows

    @property
    def words(self) -> list[Row]:
        """A row for each word, where they are known."""
        return [
            carried(
                replace(one.source, text=""),
                _whose(one.source) | {"id": one.source.name} | one.source.span | word,
            )
            for one in self.measured
            for word in one.words
        ]

    @property
    def overall(self) -> Row:
        return figures_of(self.measured)

    def groups(self, by: str = "style") -> list[Row]:
        """A row for each value of `by`: "style", "speaker", or any column of a list.

        With three speakers or more, a figure is the mean of theirs, and its interval is over
        them. With fewer, their speech is pooled, and the interval holds only for those speakers.
        """
        rows = []
        for name, speakers in self._by_speaker(by).items():
            clips = [one for own in speakers.values() for one in own]
            row = {by: name, "num_speakers": len(speakers), "num_clips": len(clips)}
            if len(speakers) < MIN_SAMPLES:
                rows.append(row | {"interval_over": "speech"} | _pooled(clips))
            else:
                means = _means([figures_of(own) for own in speakers.values()])
                rows.append(row | {"interval_over": "speakers"} | _pooled(clips) | means)
        return rows

    def figure(self, by: str = "style") -> "Figure":
        """%V against \u0394C, and nPVI against rPVI: each group with its intervals and speakers."""
        from rhythmsplit.analysis.figures import group_figure

        speakers = [list(map(figures_of, own.values())) for own in self._by_speaker(by).values()]
        return group_figure(self.groups(by), speakers, by)

    def _by_speaker(self, by: str) -> dict[str, dict[str, list[Measured]]]:
        groups: dict[str, dict[str, list[Measured]]] = defaultdict(lambda: defaultdict(list))
        names = group_names([one.source for one in self.measured], by)
        for name, one in zip(names, self.measured, strict=True):
            groups[name][one.source.speaker].append(one)
        return dict(sorted(groups.items()))

    def save(self, folder: str | Path, overwrite: bool = False, by: str | None = None) -> None:
        """Write `clips.csv`, `speakers.csv` and any `words.csv`; with `by`, the groups' too."""
        with OutputFolder(Path(folder), "segment", overwrite).locked() as own:
            self.write(own, by)

    def write(self, folder: OutputFolder, by: str | None = None) -> None:
        tables = {"clips": self.clips, "speakers": self.speakers, "words": self.words}
        tables["groups"] = self.groups(by) if by else []
        savers: dict[str, Callable[[Path], None]] = {}
        for name, rows in tables.items():
            rows = [
                row | {"path": folder.place(row["path"])} if "path" in row else row for row in rows
            ]
            savers |= {f"{name}.csv": partial(write_csv, rows=rows, digits=4)} if rows else {}
        if by:
            from rhythmsplit.utils.drawing import save_figure

            savers |= dict.fromkeys(
                ["groups.png", "groups.pdf"], partial(save_figure, self.figure(by), dpi=200)
            )
        folder.claim(folder.root / name for name in savers)
        for name in TABLE_FILES:
            if name in savers:
                folder.write(folder.root / name, savers[name])
            else:  # An earlier run's would describe other clips.
                folder.remove(folder.root / name)

    @classmethod
    def of_rows(cls, rows: Sequence[Row], folder: Path) -> "Tables":
        """From the runner's rows. Those that are out of date are left out, and named."""
        for row in rows:
            if "out_of_date" in row:
                log.warning(
                    "%s is not in the tables: its labels are out of date.", row["source"]["path"]
                )
        return cls([Measured.of_row(row, folder) for row in rows if "out_of_date" not in row])


def group_names(sources: Sequence[Source], by: str) -> list[str]:
    """Each source's value in the column `by`. Values that differ only in case are one group."""
    rows = [{key.lower(): cell for key, cell in carried(one, {}).items()} for one in sources]
    names = ["" if row.get(by.lower()) is None else str(row[by.lower()]).strip() for row in rows]
    if not any(names):
        known = dict.fromkeys(key for row in rows for key in row if row[key])
        raise RhythmSplitError(
            f"No recording has a {by!r} to group by. Choose from: {', '.join(known)}; or give a "
            "list with that column."
        )
    spellings = {name.casefold(): name for name in reversed(names)}
    return [spellings[name.casefold()] or f"no {by}" for name in names]


def _shared_columns(group: Sequence[Measured]) -> Row:
    """The list's own columns that have one value throughout the group."""
    first, *others = (one.source.columns or {} for one in group)
    return {key: cell for key, cell in first.items() if all(one.get(key) == cell for one in others)}


def _pooled(group: Sequence[Measured]) -> Row:
    return figures_of(group) | pooled_intervals([one.durations for one in group])


def _means(speakers: Sequence[Row]) -> Row:
    means: Row = {}
    for name in MEASURES:
        values = [row[name] for row in speakers if row[name] is not None]
        error = np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
        means[name] = float(np.mean(values)) if values else None
        means |= interval(name, means[name], error, len(values))
    return means


def figures_of(group: Sequence[Measured]) -> Row:
    matches = [one.matches for one in group if one.matches]
    scores = scores_of(np.sum(matches, axis=0)) if matches else {}
    return rhythm_measures([one.durations for one in group]) | scores


def _whose(source: Source) -> Row:
    return {"path": source.path, "speaker": source.speaker, "style": source.style}


@dataclass(frozen=True)
class SegmentationBatch:
    """`out` is a folder, or with `is_named` the one recording's file. It may be None."""

    options: SegmentOptions
    out: Path | None = None
    layout: Layout = "auto"
    overwrite: bool = False
    is_named: bool = False

    def run(
        self,
        inputs: Sequence[Path],
        load: Callable[[], Any],
        recipe: Any = None,
        reads: Sequence[Path] = (),
    ) -> Tables:
        """`load` gives the converter that analyses. `recipe` and `reads` say which one it is."""
        options, out = self.options, self.out
        items, problems = find_items(
            inputs, self.layout, "always" if options.from_labels else "without audio"
        )
        is_one_file = options.against and Path(options.against).is_file()
        if len(items) > 1 and (options.text or options.codes or is_one_file):
            raise RhythmSplitError(
                "--text, --codes, or one file as --against goes with one recording. For several, "
                "give a transcripts.tsv, or a folder of labels."
            )
        if self.is_named and (len(items) > 1 or items[0].is_labels):
            raise RhythmSplitError(
                f"{out}: a file holds one recording's labels. Give a folder as --out."
            )
        if options.by:
            names_by = group_names([item.source for item in items], options.by)
            if blank := [
                i.source.path
                for i, name in zip(items, names_by, strict=True)
                if name == f"no {options.by}"
            ]:
                log.warning(
                    "These have no %s, and make a group of their own: %s",
                    options.by,
                    ", ".join(blank[:20]),
                )
        folder = None
        if out:
            folder = OutputFolder.of(out, "segment", self.overwrite, self.is_named)
            folder.spare(inputs)

        def tabulate(rows: list[Row]) -> None:
            if folder and rows:
                Tables.of_rows(rows, folder.root).write(folder, options.by)

        shared = {
            key: value
            for key, value in changed(options).items()
            if key not in ("by", "against", "lexicon", "codes")
        }
        reads = [*reads, *(Path(one) for one in (options.lexicon, options.codes) if one)]
        runner = Runner(
            folder, [shared, recipe], reads, TABLE_FILES, tabulate, self.is_named, problems
        )
        names = distinct_names([item.place for item in items], f".{options.format}")
        tasks = [self._task(item, name) for item, name in zip(items, names, strict=True)]
        done = runner.run(tasks, lambda: self._work(load().analyser), "Segmenting")
        tables = Tables.of_rows([row for rows in done for row in rows], self._root)
        return replace(tables, problems=runner.problems if runner.ranks.is_main else [])

    @property
    def _root(self) -> Path:
        """The folder that the rows' paths start from."""
        return self.out if self.out and not self.is_named else Path()

    def _task(self, item: Item, name: Path) -> Task:
        options, audio = self.options, Path(item.source.path)
        outputs = (
            [self.out if self.is_named else self.out / name]
            if self.out and not item.is_labels
            else []
        )
        reads = (
            labels_beside(audio)
            if options.words or (options.align and not item.source.text)
            else []
        )
        own: dict[str, Any] = {}
        if options.against and not item.is_labels:
            # A span has labels of its own, or else those of its whole recording.
            places = [
                item.place,
                *(
                    [Path(audio.parent.name, audio.name), Path(audio.name)]
                    if item.source.is_span
                    else []
                ),
            ]
            found = [find_labels(Path(options.against), place, options.tier) for place in places]
            is_own = Path(options.against).is_dir() and bool(found[0])
            own = {
                "against": next(filter(None, found), None),
                "is_own": is_own,
                "place": item.place,
            }
            reads += [own["against"]] if own["against"] else []
        return Task(item.source, outputs, own, reads)

    def _work(self, analyser: "Analyser") -> Work:
        from rhythmsplit.analysis.segmentation import Segmentation, with_method  # slow to import
        from rhythmsplit.analysis.teachers import load_array
        from rhythmsplit.analysis.words import WordFinder

        options = self.options
        analyser, method = with_method(analyser, options.method)
        codes = load_array(options.codes) if options.codes else None
        finder = WordFinder(Path(options.lexicon) if options.lexicon else None)
        if options.align:
            _ = finder.aligner  # A missing extra or a bad lexicon is refused once, before any work.

        def segment(task: Task, paths: list[Path]) -> list[Row]:
            source = replace(task.source, text=options.text or task.source.text)
            if is_label_file(Path(source.path)):
                return [one.as_row(self._root) for one in self._read(source)]
            labels = self._labels(task)
            result = Segmentation.of(
                source.audio(), analyser, method, options.seed, options.q, codes
            )
            if options.align or options.words:
                find = finder.aligned if options.align else finder.read
                result = result.with_words(lambda analysis: find(analysis, source), options.vowels)
            for path in paths:
                more = {"reference": labels} if labels else {}
                result.save(
                    path,
                    more=more,
                    start_s=options.start_s,
                    end_s=options.end_s,
                    width=options.width,
                )
            matches = labels and result.count_matches(labels, options.tier, options.tolerance_s)
            return [
                Measured(source, result.durations, matches or None, result.word_measures()).as_row(
                    self._root
                )
            ]

        return segment

    def _read(self, source: Source) -> list[Measured]:
        """A label file's own phones, for each of its speakers."""
        tiers, measured, tier = read_tiers(Path(source.path), source.span_s), [], self.options.tier
        speakers = {"": tiers} if tier in tiers else by_speaker(tiers)
        if source.speaker in speakers and source.is_span:
            speakers = {"": speakers[source.speaker]}
        for speaker, own in speakers.items():
            phones = choose_tier(own, tier, source.path)
            labels = {phone.label for phone in phones if not phone.is_silence}
            vowels = find_vowels(labels, self.options.vowels, source.path)
            durations = Durations.of(phones, find_tier(own, "syllables"), vowels)
            measured.append(Measured(replace(source, speaker=speaker or source.speaker), durations))
        return measured

    def _labels(self, task: Task) -> Tier | None:
        """What the task is scored against."""
        if not task.options:
            return None
        if not (path := task.options["against"]):
            raise RhythmSplitError(
                f"{task.source.path}: {self.options.against} has no labels for it. "
                f"Add {task.options['place'].with_suffix('.TextGrid')} there."
            )
        span_s = None if task.options["is_own"] else task.source.span_s
        return choose_tier(read_tiers(path, span_s), self.options.tier, path)
