"""What a batch keeps beside its audio: a journal of what is done, and a manifest."""

import json
import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import soundfile

from rhythmsplit.conversion.corpora.tasks import Task
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.utils.files import refuse_overwriting, short_hash, stamp, write_text

MANIFEST, JOURNAL = "manifest.jsonl", ".converted.jsonl"


class Journal:
    """An output is done if the same input and `recipe` made it, and it is as it was left."""

    def __init__(self, folder: Path, recipe: str, suffixes: Sequence[str] = ()) -> None:
        self.path, self.recipe, self.suffixes = folder / JOURNAL, recipe, suffixes
        self.done: set[str] = set()
        self._writing = threading.Lock()
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError):  # A crash may have cut the last line short.
                self.done.add(str(json.loads(line)))

    def _entry(self, task: Task) -> str:
        files = [task.source, task.codes or "", task.out, *map(task.out.with_suffix, self.suffixes)]
        made = [self.recipe, task.span_s, task.options, [stamp(str(file)) for file in files]]
        place = os.path.relpath(task.out, self.path.parent)
        return f"{place} {short_hash([os.path.abspath(task.source), made])}"

    def has(self, task: Task) -> bool:
        return self._entry(task) in self.done

    def add(self, task: Task) -> None:
        with self._writing, self.path.open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps(self._entry(task))}")


def check_manifest(folder: Path, inputs: Sequence[Path]) -> None:
    path = folder / MANIFEST
    refuse_overwriting([path], inputs)
    if path.exists() and not (folder / JOURNAL).exists():
        raise RhythmSplitError(f"{path}: no conversion wrote this list. Choose another --out.")


def write_manifest(folder: Path, tasks: Sequence[Task], shared: Mapping[str, Any]) -> None:
    """A list of the outputs that `--data` takes. `shared` is what all of them got."""
    rows = (_row(task, folder, {**shared, **task.options}) for task in tasks)
    write_text(
        folder / MANIFEST, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    )


def _row(task: Task, folder: Path, got: dict[str, Any]) -> dict[str, Any]:
    row: dict[str, Any] = {"path": task.out.relative_to(folder).as_posix()}
    ours = {"source": Path(os.path.relpath(task.source, folder)).as_posix(), **got}
    if task.span_s:
        ours |= dict(zip(("source_start_s", "source_end_s"), task.span_s, strict=True))
    if listed := task.listed:
        labels = {name: getattr(listed, name) for name in ("speaker", "style", "text", "split")}
        row |= {"id": listed.name} | {name: label for name, label in labels.items() if label}
        if listed.loss_weight != 1:
            row["loss_weight"] = listed.loss_weight
        if "duration" in (columns := listed.columns or {}):
            ours["duration"] = round(soundfile.info(task.out).duration, 4)
        row |= {f"source_{name}" if name in ours else name: columns[name] for name in columns}
    return row | ours
