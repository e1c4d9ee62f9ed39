"""A batch's manifest: a list of the outputs that are there, which every command reads."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rhythmsplit.conversion.corpora.tasks import Task
from rhythmsplit.conversion.options import Options
from rhythmsplit.utils.files import write_text
from rhythmsplit.utils.outputs import OutputFolder

MANIFEST = "manifest.jsonl"
Row = dict[str, Any]


def manifest_row(
    task: Task, folder: Path, asked: Mapping[str, Any], options: Options, length_s: float
) -> Row:
    """`asked` is what the row records of the options. It gives amounts as they were applied."""
    applied = {"speed": options.applied_speed, "pitch_shift": options.applied_pitch_shift}
    row: Row = {"path": task.out.relative_to(folder).as_posix()}
    ours = {"source": Path(os.path.relpath(task.source, folder)).as_posix(), **asked}
    ours |= {name: round(amount, 6) for name, amount in applied.items() if name in asked}
    if task.span_s:
        ours |= dict(zip(("source_start_s", "source_end_s"), task.span_s, strict=True))
    if listed := task.listed:
        labels = {name: getattr(listed, name) for name in ("speaker", "style", "text", "split")}
        row |= {"id": listed.name} | {name: label for name, label in labels.items() if label}
        if listed.loss_weight != 1:
            row["loss_weight"] = listed.loss_weight
        if "duration" in (columns := listed.columns or {}):
            ours["duration"] = round(length_s, 4)
        for name, value in columns.items():
            row[f"source_{name}" if name in ours or name.lower() == "offset" else name] = value
    return row | ours


def write_manifest(folder: OutputFolder, tasks: Sequence[Task]) -> None:
    """Of every output that is as we wrote it: earlier commands' first, then these tasks'."""
    order = {task.out: number for number, task in enumerate(tasks)}
    rows = [dict(entry["row"]) for entry in folder.entries() if "row" in entry]
    rows.sort(key=lambda row: order.get(folder.root / row["path"], -1))
    _tell_apart(rows)
    lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    if rows:
        folder.write(folder.root / MANIFEST, lambda path: write_text(path, lines))
    else:
        folder.remove(folder.root / MANIFEST)


def _tell_apart(rows: list[Row]) -> None:
    """Where a speaker's ids repeat, each takes its target's name, and if need be a number."""

    def key_of(row: Row) -> tuple[str, str]:
        path = Path(row["path"])
        return row.get("speaker", path.parent.name), row.get("id", path.stem)

    counts = Counter(map(key_of, rows))
    for row in [row for row in rows if counts[key_of(row)] > 1]:
        name = "-".join(filter(None, [key_of(row)[1], "_".join(row.get("to", "").split())]))
        row["id"], number = name, 0
        while counts[key_of(row)]:
            number += 1
            row["id"] = f"{name}-{number}"
        counts[key_of(row)] = 1
