"""The rhythm measures of many recordings, as rows for each clip, speaker and group."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rhythmsplit.corpus.source import Source
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.measures import (
    MEASURES,
    MIN_SAMPLES,
    Durations,
    interval,
    pooled_intervals,
    rhythm_measures,
)
from rhythmsplit.segmentation.result import scores_of
from rhythmsplit.utils.outputs import OutputFolder
from rhythmsplit.utils.tables import write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]
GROUP_FILES = ("groups.csv", "groups.png", "groups.pdf")


@dataclass(frozen=True)
class Measured:
    source: Source
    durations: Durations
    matches: tuple[int, int, int] | None = None
    words: Sequence[Row] = ()


@dataclass
class Tables:
    """Rows are dicts, so `pandas.DataFrame(tables.clips)` takes them as they are."""

    measured: list[Measured] = field(default_factory=list, repr=False)
    problems: list[str] = field(default_factory=list)  # a line for each input that was left out

    @property
    def clips(self) -> list[Row]:
        """A row for each recording or span. Every command reads them as a list."""
        return [
            {name: getattr(one.source, name) for name in ("path", "speaker", "style")}
            | figures_of([one])
            | _place(one.source)
            for one in self.measured
        ]

    @property
    def speakers(self) -> list[Row]:
        """A row for each speaker and style."""
        groups = defaultdict(list)
        for one in self.measured:
            groups[one.source.speaker, one.source.style].append(one)
        return [
            {"speaker": speaker, "style": style, "num_clips": len(own)} | _pooled(own)
            for (speaker, style), own in sorted(groups.items())
        ]

    @property
    def words(self) -> list[Row]:
        """A row for each word, where they are known."""
        return [
            {name: getattr(one.source, name) for name in ("path", "speaker", "style")}
            | {"id": one.source.name}
            | word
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
        from rhythmsplit.segmentation.group_figure import group_figure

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
        words = self.words
        paths = [folder.root / name for name in table_files(by, bool(words))]
        folder.claim(paths)
        savers = [
            partial(write_csv, rows=rows, digits=4)
            for rows in filter(None, [self.clips, self.speakers, words])
        ]
        if by:
            from rhythmsplit.evaluation.figures import save_figure

            picture = partial(save_figure, self.figure(by), dpi=200)
            savers += [partial(write_csv, rows=self.groups(by), digits=4), picture, picture]
        for name in (
            *GROUP_FILES,
            "words.csv",
        ):  # Those of an earlier run would describe other clips.
            folder.remove(folder.root / name)
        for path, save in zip(paths, savers, strict=True):
            folder.write(path, save)


def table_files(by: str | None, has_words: bool = False) -> list[str]:
    return ["clips.csv", "speakers.csv", *["words.csv"] * has_words, *(GROUP_FILES if by else ())]


def _columns(source: Source) -> Row:
    return {"speaker": source.speaker, "style": source.style} | (source.columns or {})


def group_names(sources: Sequence[Source], by: str) -> list[str]:
    """Each source's value in the column `by`, whatever its case."""
    rows = [{key.lower(): cell for key, cell in _columns(one).items()} for one in sources]
    names = ["" if row.get(by.lower()) is None else str(row[by.lower()]) for row in rows]
    if not any(names):
        known = dict.fromkeys(key for row in rows for key in row if row[key])
        raise RhythmSplitError(
            f"No recording has a {by!r} to group by. Choose from: {', '.join(known)}; or give a "
            "list with that column."
        )
    return names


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


def _place(source: Source) -> Row:
    place = {"id": source.name, "start_s": source.start_s or None, "end_s": source.end_s}
    return place | ({} if source.channel is None else {"audio_channel": source.channel})


def figures_of(group: Sequence[Measured]) -> Row:
    matches = [one.matches for one in group if one.matches]
    scores = scores_of(np.sum(matches, axis=0)) if matches else {}
    return rhythm_measures([one.durations for one in group]) | scores
