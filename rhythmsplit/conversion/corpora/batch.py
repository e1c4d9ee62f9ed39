"""Converting many files at once, resuming, and carrying on past a bad input."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from rhythmsplit.analysis.segment_files import write_retimed
from rhythmsplit.analysis.segments import Segments
from rhythmsplit.analysis.teachers import load_array
from rhythmsplit.audio.writer import write_wav
from rhythmsplit.conversion.corpora.manifest import manifest_row
from rhythmsplit.conversion.corpora.tasks import Task
from rhythmsplit.conversion.job import Job
from rhythmsplit.conversion.result import CONVERTED_NOTICE
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.files import labels_beside, read_tiers
from rhythmsplit.utils.files import short_hash, stamp
from rhythmsplit.utils.outputs import OutputFolder
from rhythmsplit.utils.parallel import map_with_progress

log = logging.getLogger(__name__)
MEL, LABELS = ".npy", ".TextGrid"


@dataclass
class Batch:
    folder: OutputFolder
    suffixes: Sequence[str] = ()  # of what is written beside each output: MEL, LABELS
    recipe: str = ""  # all that decides an output, beside its own task
    recorded: Mapping[str, Any] = field(default_factory=dict)  # in each row of the manifest
    is_named: bool = False  # whether --out is the one output itself
    said: set[str] = field(default_factory=set)  # A note that holds for many files is given once.

    def pending(self, tasks: Sequence[Task], was_done: Callable[[Task], bool]) -> list[Task]:
        """The tasks still to do, once it is known that they replace nothing of the user's."""
        self.folder.spare(path for task in tasks for path in self._inputs(task))
        self.folder.spare(task.source.with_suffix(MEL) for task in tasks)
        pending = [task for task in tasks if not (self._is_done(task) or was_done(task))]
        self.folder.claim([task.out for task in pending], is_named=self.is_named)
        self.folder.claim(task.out.with_suffix(one) for task in pending for one in self.suffixes)
        if len(pending) < len(tasks):
            log.info("%d of %d files are already converted.", len(tasks) - len(pending), len(tasks))
        return pending

    def convert(self, jobs: Mapping[str | None, Job], tasks: Sequence[Task]) -> list[str]:
        """A line for each task that failed. `jobs` are by the tasks' own `to`."""

        def attempt(task: Task) -> str:
            try:
                self._convert(jobs[task.options.get("to")].with_options(**task.options), task)
            except RhythmSplitError as error:
                return str(error).replace("the audio:", f"{task.source}:", 1)
            return ""

        for line in dict.fromkeys(note for job in jobs.values() for note in job.notes):
            log.info("%s", line)
        for line in dict.fromkeys(warning for job in jobs.values() for warning in job.warnings):
            log.warning("%s", line)
        by_recording = sorted(tasks, key=lambda task: task.source)  # It is then read only once.
        return list(filter(None, map_with_progress(attempt, by_recording, "Converting")))

    def _inputs(self, task: Task) -> list[Path]:
        labels = labels_beside(task.source) if LABELS in self.suffixes else []
        return [task.source, *filter(None, [task.codes]), *labels]

    def _recipe_of(self, task: Task) -> str:
        inputs = [(os.path.abspath(path), stamp(str(path))) for path in self._inputs(task)]
        listed = repr(task.listed and replace(task.listed, path=""))
        return short_hash([self.recipe, task.options, inputs, listed])

    def _is_done(self, task: Task) -> bool:
        recipe, paths = self._recipe_of(task), [task.out, *map(task.out.with_suffix, self.suffixes)]
        entries = (self.folder.entry(path) or {} for path in paths)
        return not self.is_named and all(entry.get("recipe") == recipe for entry in entries)

    def _convert(self, job: Job, task: Task) -> None:
        options, recipe, own_labels = job.request.options, self._recipe_of(task), []
        if LABELS in self.suffixes:
            own_labels = [read_tiers(Path(options.timing_from))] if options.timing_from else []
            own_labels += [read_tiers(path, task.span_s) for path in labels_beside(task.source)]
        parts = job.stream(
            task.listed.audio() if task.listed else task.source,
            load_array(task.codes) if task.codes else None,
        )
        first = next(parts)
        for note in set(first.notes) - self.said:
            log.info("%s: %s", task.source, note)
        self.said.update(first.notes)
        mels, segments, times_s, lengths_s = [], [], [], []
        row: dict[str, Any] = {}

        def blocks() -> Iterator[np.ndarray]:
            for part in chain([first], parts):
                for warning in part.warnings:
                    log.warning("%s: %s", task.source, warning)
                if MEL in self.suffixes:
                    mels.append(part.mel[: len(part.f0_hz)])
                segments.append(part.segments)
                lengths_s.append(part.length_s)
                if part.source_times_s is not None:
                    times_s.append(part.source_times_s)
                yield part.wave

        def save_audio(path: Path) -> None:
            write_wav(path, blocks(), CONVERTED_NOTICE, first.sample_rate)
            asked = {**self.recorded, **task.options}
            row.update(manifest_row(task, self.folder.root, asked, options, sum(lengths_s)))

        def save_mel(path: Path) -> None:
            np.save(path, np.concatenate(mels).astype(np.float32))

        def save_labels(path: Path) -> None:
            if own_labels and not times_s:
                log.warning(
                    "%s: this model times itself, so its labels cannot follow.", task.source
                )
            source_times_s = np.concatenate(times_s) if times_s else None
            write_retimed(
                path, Segments.joined(segments), sum(lengths_s), source_times_s, own_labels
            )

        self.folder.write(task.out, save_audio, is_named=self.is_named, recipe=recipe, row=row)
        for suffix, save in ((MEL, save_mel), (LABELS, save_labels)):
            path = task.out.with_suffix(suffix)
            if not self.folder.remove(path) and suffix not in self.suffixes:
                log.warning("%s: it is kept, but may not fit the new audio beside it.", path)
            if suffix in self.suffixes:
                self.folder.write(path, save, recipe=recipe)
