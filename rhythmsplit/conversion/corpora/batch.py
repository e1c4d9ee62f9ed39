"""Converting many files at once, and carrying on past a bad input."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from rhythmsplit.analysis.segment_files import write_retimed
from rhythmsplit.analysis.segments import Segments
from rhythmsplit.analysis.teachers import load_array
from rhythmsplit.audio.writer import write_wav
from rhythmsplit.conversion.corpora.outputs import Journal
from rhythmsplit.conversion.corpora.tasks import Task
from rhythmsplit.conversion.job import Job
from rhythmsplit.conversion.result import CONVERTED_NOTICE
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.files import labels_beside
from rhythmsplit.utils.files import atomic_path
from rhythmsplit.utils.parallel import map_with_progress

log = logging.getLogger(__name__)


def convert_tasks(
    jobs: Mapping[str | None, Job],
    tasks: Sequence[Task],
    save_mel: bool = False,
    labels: bool = False,
    journal: Journal | None = None,
) -> list[str]:
    """For each task, why it failed, or "". `jobs` are by the tasks' own `to`."""
    said: set[str] = set()  # A note that holds for many files is given once.
    pending = [n for n, task in enumerate(tasks) if not (journal and journal.has(task))]
    if len(pending) < len(tasks):
        log.info("%d of %d files are already converted.", len(tasks) - len(pending), len(tasks))

    def attempt(number: int) -> str:
        task = tasks[number]
        try:
            job = jobs[task.options.get("to")].with_options(**task.options)
            _convert_file(job, task, save_mel, labels, said)
        except RhythmSplitError as error:
            return str(error).replace("the audio:", f"{task.source}:", 1)
        if journal:
            journal.add(task)
        return ""

    for line in dict.fromkeys(note for job in jobs.values() for note in job.notes):
        log.info("%s", line)
    for line in dict.fromkeys(warning for job in jobs.values() for warning in job.warnings):
        log.warning("%s", line)
    outcomes = dict(zip(pending, map_with_progress(attempt, pending, "Converting"), strict=True))
    return [outcomes.get(number, "") for number in range(len(tasks))]


def _convert_file(job: Job, task: Task, save_mel: bool, labels: bool, said: set[str]) -> None:
    parts = job.stream(
        task.listed.audio() if task.listed else task.source,
        load_array(task.codes) if task.codes else None,
    )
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
        beside = [] if task.span_s else labels_beside(task.source)  # Those time the whole file.
        own = [*beside, *([Path(given)] if given else [])]
        if own and not times_s:
            log.warning("%s: this model times itself, so its labels cannot follow.", task.source)
        source_times_s = np.concatenate(times_s) if times_s else None
        grid = task.out.with_suffix(".TextGrid")
        write_retimed(grid, Segments.joined(segments), sum(lengths_s), source_times_s, own)
