"""What a batch converts, where each output goes, and what each is to get."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rhythmsplit.audio.reader import AUDIO_SUFFIXES
from rhythmsplit.config import Layout
from rhythmsplit.conversion.result import CONVERTED_NOTICE
from rhythmsplit.corpus.inputs import LIST_SUFFIXES, find_items, is_corpus
from rhythmsplit.corpus.source import Source, distinct_names
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.files import labels_beside
from rhythmsplit.utils.files import refuse_overwriting, safe_name

# An --out with one of these names a file, though not one that a conversion can be.
FILE_SUFFIXES = (*AUDIO_SUFFIXES, *LIST_SUFFIXES, ".textgrid", ".npy", ".png", ".pdf", ".svg")


@dataclass(frozen=True)
class Task:
    source: Path
    out: Path
    codes: Path | None = None
    listed: Source | None = None  # what its corpus says of it: its labels, and any span
    options: dict[str, Any] = field(default_factory=dict)  # its own `to`, `speed` or `pitch_shift`

    @property
    def span_s(self) -> tuple[float, float | None] | None:
        listed = self.listed
        return (listed.start_s, listed.end_s) if listed and listed.is_span else None


def plan_tasks(
    inputs: Sequence[Path],
    out: Path,
    codes: Path | None = None,
    layout: Layout = "auto",
    problems: list[str] | None = None,
) -> list[Task]:
    """One output a recording. A folder's tree is mirrored; several inputs keep their names.

    `problems` gets a line for each entry of a list that is left out.
    """
    items, left_out = find_items(inputs, layout)
    if problems is not None:
        problems += left_out

    def codes_at(place: Path) -> Path | None:
        return codes / place.with_suffix(".npy") if codes and codes.is_dir() else codes

    if out.suffix.lower() in FILE_SUFFIXES and not out.is_dir():
        if out.suffix.lower() not in (".wav", ".flac") or len(inputs) > 1 or is_corpus(inputs[0]):
            raise RhythmSplitError(
                f"{out}: --out takes a .wav or .flac name for one file, or a folder. Change it."
                + " --labels writes a TextGrid beside it." * (out.suffix.lower() == ".textgrid")
            )
        return [Task(inputs[0], out, codes_at(Path(inputs[0].name)))]
    if out.is_file():
        raise RhythmSplitError(
            f"{out}: a file is in the way of the output folder. Choose another --out."
        )

    # Earlier results under --out are no inputs. Anything else there is, and is protected.
    inside = out.resolve() if all(out.resolve() != path.resolve() for path in inputs) else None
    items = [item for item in items if not _is_result(Path(item.source.path), inside)]
    names = distinct_names([item.place for item in items], ".wav")
    return [
        Task(
            Path(item.source.path),
            out / name,
            codes_at(item.place),
            item.source if item.is_listed else None,
        )
        for item, name in zip(items, names, strict=True)
    ]


def _is_result(path: Path, out: Path | None) -> bool:
    return bool(
        out and path.resolve().is_relative_to(out) and path.is_file() and is_converted(path)
    )


def is_converted(path: Path) -> bool:
    with path.open("rb") as file:
        return CONVERTED_NOTICE.encode() in file.read(512)


def vary(
    tasks: Sequence[Task],
    out: Path,
    targets: Sequence[str] = (),
    speeds: tuple[float, float] | None = None,
    shifts: tuple[float, float] | None = None,
    seed: int = 0,
) -> list[Task]:
    """A copy of the tasks for each of several targets, each with its draws from the ranges.

    A draw follows from the seed and the output's place, so adding files changes no other file's.
    """
    varied = [
        replace(task, out=out / safe_name(to) / task.out.relative_to(out), options={"to": to})
        for task in tasks
        for to in targets
    ] or list(tasks)
    for number, task in enumerate(varied):
        place = os.fsencode(task.out.relative_to(out).as_posix())
        first, second = np.random.default_rng([seed, zlib.crc32(place)]).random(2).tolist()
        drawn = {}
        if speeds:
            drawn["speed"] = round(speeds[0] * (speeds[1] / speeds[0]) ** first, 3)
        if shifts:
            drawn["pitch_shift"] = round(shifts[0] + (shifts[1] - shifts[0]) * second, 2)
        varied[number] = replace(task, options=task.options | drawn)
    return varied


def check_tasks(
    tasks: Sequence[Task], also_read: Sequence[Path], save_mel: bool, labels: bool = False
) -> None:
    suffixes = [
        suffix for suffix, is_asked in ((".npy", save_mel), (".TextGrid", labels)) if is_asked
    ]
    written = [task.out for task in tasks]
    written += [path.with_suffix(suffix) for path in written for suffix in suffixes]
    read = [*also_read, *(task.source for task in tasks)]
    read += [task.codes or task.source.with_suffix(".npy") for task in tasks]
    read += [path for task in tasks if labels for path in labels_beside(task.source)]
    refuse_overwriting(written, read)
