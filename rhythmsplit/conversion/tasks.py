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
from rhythmsplit.config import DataSettings, Layout
from rhythmsplit.conversion.result import CONVERTED_NOTICE
from rhythmsplit.corpus.layouts import described_layout, find_corpus
from rhythmsplit.corpus.source import Source, distinct_names, find_audio
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.features.store import safe_name
from rhythmsplit.rhythm.tiers import labels_beside
from rhythmsplit.utils.files import refuse_overwriting

log = logging.getLogger(__name__)

LIST_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".txt", ".gz", ".scp", ".lst", ".list", ".psv")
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
        return (listed.start_s, listed.end_s) if listed and _is_span(listed) else None


def _is_span(source: Source) -> bool:
    return bool(source.start_s) or source.end_s is not None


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
    for path in inputs:
        if not os.path.exists(path) and len(inputs) == 1:
            raise RhythmSplitError(f"{path}: no such file or folder. Check the path.")

    def codes_at(place: Path) -> Path | None:
        return codes / place.with_suffix(".npy") if codes and codes.is_dir() else codes

    if out.suffix.lower() in FILE_SUFFIXES and not out.is_dir():
        if out.suffix.lower() not in (".wav", ".flac") or len(inputs) > 1 or _is_corpus(inputs[0]):
            raise RhythmSplitError(
                f"{out}: --out takes a .wav or .flac name for one file, or a folder. Change it."
                + " --labels writes a TextGrid beside it." * (out.suffix.lower() == ".textgrid")
            )
        return [Task(inputs[0], out, codes_at(Path(inputs[0].name)))]
    if out.is_file():
        raise RhythmSplitError(
            f"{out}: a file is in the way of the output folder. Choose another --out."
        )

    places: dict[tuple[Path, Source | None], Path] = {}
    for path in inputs:
        if not _is_corpus(path):
            places.setdefault((path, None), Path(path.name))
            continue
        name = (path.resolve().name if path.is_dir() else path.stem) * (len(inputs) > 1)
        for source, listed, place in _entries(
            path, out, layout, [] if problems is None else problems
        ):
            places.setdefault((source, listed), name / place)
    outputs = distinct_names(list(places.values()), ".wav")
    return [
        Task(source, out / name, codes_at(place), listed)
        for ((source, listed), place), name in zip(places.items(), outputs, strict=True)
    ]


def _is_corpus(path: Path) -> bool:
    return path.is_dir() or (path.is_file() and path.suffix.lower() in LIST_SUFFIXES)


def _entries(
    path: Path, out: Path, layout: Layout, problems: list[str]
) -> list[tuple[Path, Source | None, Path]]:
    """Each recording of a folder or a list, with what is known of it and its place under --out."""
    root = Path(os.path.abspath(path if path.is_dir() else path.parent))
    files = _files_in(path, out) if path.is_dir() else []
    if files and layout == "auto" and described_layout(root) not in ("kaldi", "lhotse"):
        labelled = _labelled(path)
        return [(path / file, labelled.get(root / file), file) for file in files]
    corpus = find_corpus(path, DataSettings(layout=layout), with_text=True)
    if corpus.sources[0].arrays:
        raise RhythmSplitError(f"{path}: a prepared folder has no audio. Give the recordings.")
    problems += corpus.problems
    entries: list[tuple[Path, Source | None, Path]] = []
    for source in corpus.sources:
        place = Path(safe_name(source.speaker), f"{safe_name(source.name)}.wav")
        if Path(source.path).is_relative_to(root) and not _is_span(source):
            place = Path(source.path).relative_to(root)
        entries.append((Path(source.path), source, place))
    return entries


def _files_in(folder: Path, out: Path) -> list[Path]:
    files, out = [Path(*parts) for parts in find_audio(folder)], out.resolve()
    if out == folder.resolve() or not out.is_relative_to(folder.resolve()):
        return files
    # Earlier results under --out are no inputs. Anything else there is, and is protected.
    return [
        file
        for file in files
        if not ((folder / file).resolve().is_relative_to(out) and is_converted(folder / file))
    ]


def _labelled(folder: Path) -> dict[Path, Source]:
    """What a corpus says of its whole recordings. A plain folder of audio says nothing."""
    try:
        corpus = find_corpus(folder, with_text=True)
    except RhythmSplitError as error:
        log.warning("No labels are carried over. %s", error)
        return {}
    if corpus.layout == "folders" and not any(one.text or one.style for one in corpus.sources):
        return {}
    return {Path(source.path): source for source in corpus.sources if not _is_span(source)}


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
