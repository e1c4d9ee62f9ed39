"""What a batch converts, where each output goes, and what each is to get."""

import logging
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
from rhythmsplit.corpus.inputs import LIST_SUFFIXES, Item, find_items, is_corpus
from rhythmsplit.corpus.source import Source, distinct_names
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.legacy.outputs import JOURNAL
from rhythmsplit.utils.files import digest, safe_name
from rhythmsplit.utils.outputs import RECORD

log = logging.getLogger(__name__)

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
    items = _without_results(items, inputs, out)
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


def _without_results(items: list[Item], inputs: Sequence[Path], out: Path) -> list[Item]:
    """An earlier --out within an input folder holds no inputs, unless there are no others."""
    folders = [path for path in inputs if path.is_dir()]
    marks = [mark for one in folders for name in (RECORD, JOURNAL) for mark in one.rglob(name)]
    outs = {out.resolve(), *(mark.parent.resolve() for mark in marks)}
    outs -= {path.resolve() for path in inputs}

    def is_result(path: Path) -> bool:
        return not outs.isdisjoint(path.resolve().parents) and path.is_file() and is_converted(path)

    kept = [item for item in items if not is_result(Path(item.source.path))] or items
    if len(kept) < len(items):
        log.info("Leaving out %d files that an earlier conversion wrote.", len(items) - len(kept))
    return kept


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
    A file that is converted alone draws by its content.
    """
    varied = [
        replace(task, out=out / safe_name(to) / task.out.relative_to(out), options={"to": to})
        for task in tasks
        for to in targets
    ] or list(tasks)
    for number, task in enumerate(varied):
        place = task.out.relative_to(out).as_posix()
        key = os.fsencode(place if len(varied) > 1 else digest(task.source))
        first, second = np.random.default_rng([seed, zlib.crc32(key)]).random(2).tolist()
        drawn = {}
        if speeds:
            drawn["speed"] = round(speeds[0] * (speeds[1] / speeds[0]) ** first, 3)
        if shifts:
            drawn["pitch_shift"] = round(shifts[0] + (shifts[1] - shifts[0]) * second, 2)
        varied[number] = replace(task, options=task.options | drawn)
    return varied
