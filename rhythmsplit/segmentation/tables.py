"""The rhythm measures of many recordings, as rows for each clip and each speaker."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rhythmsplit.corpus.source import Source
from rhythmsplit.labels.measures import Durations, rhythm_measures
from rhythmsplit.segmentation.result import scores_of
from rhythmsplit.utils.outputs import OutputFolder
from rhythmsplit.utils.tables import write_csv

Row = dict[str, Any]
TABLE_FILES = ("clips.csv", "speakers.csv")


@dataclass(frozen=True)
class Measured:
    source: Source
    durations: Durations
    matches: tuple[int, int, int] | None = None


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
            {"speaker": speaker, "style": style, "num_clips": len(own)} | figures_of(own)
            for (speaker, style), own in sorted(groups.items())
        ]

    @property
    def overall(self) -> Row:
        return figures_of(self.measured)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write `clips.csv` and `speakers.csv`."""
        with OutputFolder(Path(folder), "segment", overwrite).locked() as own:
            self.write(own)

    def write(self, folder: OutputFolder) -> None:
        paths = [folder.root / name for name in TABLE_FILES]
        folder.claim(paths)
        for path, rows in zip(paths, (self.clips, self.speakers), strict=True):
            folder.write(path, partial(write_csv, rows=rows, digits=4))


def _place(source: Source) -> Row:
    place = {"id": source.name, "start_s": source.start_s or None, "end_s": source.end_s}
    return place | ({} if source.channel is None else {"audio_channel": source.channel})


def figures_of(group: Sequence[Measured]) -> Row:
    matches = [one.matches for one in group if one.matches]
    scores = scores_of(np.sum(matches, axis=0)) if matches else {}
    return rhythm_measures([one.durations for one in group]) | scores
