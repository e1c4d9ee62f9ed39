"""Converting files and folders: where each output goes, and carrying on past a bad input."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from rhythmsplit.audio.reader import AUDIO_SUFFIXES
from rhythmsplit.audio.writer import write_wav
from rhythmsplit.conversion.job import Job
from rhythmsplit.conversion.result import CONVERTED_NOTICE
from rhythmsplit.corpus.source import distinct_names, find_audio
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.features.teachers import load_array
from rhythmsplit.rhythm.labels import write_retimed
from rhythmsplit.rhythm.segments import Segments
from rhythmsplit.rhythm.tiers import labels_beside
from rhythmsplit.utils.files import atomic_path, refuse_overwriting
from rhythmsplit.utils.parallel import thread_map
from rhythmsplit.utils.progress import progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    source: Path
    out: Path
    codes: Path | None = None


def plan_tasks(inputs: Sequence[Path], out: Path, codes: Path | None = None) -> list[Task]:
    """One output a recording. A folder's tree is mirrored; several folders keep their names."""
    for path in inputs:
        if not os.path.exists(path) and len(inputs) == 1:
            raise RhythmSplitError(f"{path}: no such file or folder. Check the path.")
    if out.suffix.lower() in AUDIO_SUFFIXES and not out.is_dir():
        if out.suffix.lower() not in (".wav", ".flac") or len(inputs) > 1 or inputs[0].is_dir():
            raise RhythmSplitError(
                f"{out}: --out takes a .wav or .flac name for one file, or a folder. Change it."
            )
        return [
            Task(
                inputs[0],
                out,
                codes / f"{inputs[0].stem}.npy" if codes and codes.is_dir() else codes,
            )
        ]
    if out.is_file():
        raise RhythmSplitError(
            f"{out}: a file is in the way of the output folder. Choose another --out."
        )

    places: dict[Path, Path] = {}
    for path in inputs:
        if not path.is_dir():
            places.setdefault(path, Path(path.name))
            continue
        files = [Path(*parts) for parts in find_audio(path)]
        if out.resolve() != path.resolve() and out.resolve().is_relative_to(path.resolve()):
            # Earlier results under --out are no inputs. Anything else there is, and is protected.
            files = [
                file
                for file in files
                if not (
                    (path / file).resolve().is_relative_to(out.resolve())
                    and is_converted(path / file)
                )
            ]
        if not files:
            raise RhythmSplitError(
                f"{path}: no audio found. Give a folder of recordings (WAV, FLAC, MP3, ...)."
            )
        for file in files:
            places.setdefault(path / file, path.resolve().name / file if len(inputs) > 1 else file)
    outputs = distinct_names(list(places.values()), ".wav")
    return [
        Task(
            source,
            out / name,
            codes / place.with_suffix(".npy") if codes and codes.is_dir() else codes,
        )
        for (source, place), name in zip(places.items(), outputs, strict=True)
    ]


def is_converted(path: Path) -> bool:
    with path.open("rb") as file:
        return CONVERTED_NOTICE.encode() in file.read(512)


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


def convert_files(
    job: Job, tasks: Sequence[Task], save_mel: bool = False, labels: bool = False
) -> list[str]:
    """Convert each task, several at a time. Returns one line for each that failed."""
    said: set[str] = set()  # A note that holds for many files is given once.

    def attempt(task: Task) -> str:
        try:
            _convert_file(job, task, save_mel, labels, said)
        except RhythmSplitError as error:
            return str(error)
        return ""

    for line in job.notes:
        log.info("%s", line)
    for line in job.warnings:
        log.warning("%s", line)
    results = thread_map(attempt, tasks) if len(tasks) > 1 else map(attempt, tasks)
    return [
        line
        for line in progress(
            results, "Converting", total=len(tasks), unit="file", hidden=len(tasks) == 1
        )
        if line
    ]


def _convert_file(job: Job, task: Task, save_mel: bool, labels: bool, said: set[str]) -> None:
    parts = job.stream(task.source, load_array(task.codes) if task.codes else None)
    first = next(parts)
    for note in set(first.notes) - said:
        log.info("%s: %s", task.source, note)
    said.update(first.notes)
    mels, segments, times_s, lengths_s = [], [], [], []

    def blocks() -> Iterator[np.ndarray]:
        for part in chain([first], parts):
            for warning in part.warnings:
                log.warning("%s: %s", task.source, warning)
            if save_mel:
                mels.append(part.mel[: len(part.f0_hz)])
            segments.append(part.segments)
            lengths_s.append(part.length_s)
            if part.source_times_s is not None:
                times_s.append(part.source_times_s)
            yield part.wave

    write_wav(task.out, blocks(), CONVERTED_NOTICE, first.sample_rate)
    if save_mel:
        with atomic_path(task.out.with_suffix(".npy")) as scratch, scratch.open("wb") as file:
            np.save(file, np.concatenate(mels).astype(np.float32))
    if labels:
        given = job.request.options.timing_from
        own = [*labels_beside(task.source), *([Path(given)] if given else [])]
        if own and not times_s:
            log.warning("%s: this model times itself, so its labels cannot follow.", task.source)
        source_times_s = np.concatenate(times_s) if times_s else None
        grid = task.out.with_suffix(".TextGrid")
        write_retimed(grid, Segments.joined(segments), sum(lengths_s), source_times_s, own)
