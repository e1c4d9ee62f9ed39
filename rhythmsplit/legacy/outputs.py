"""Knowing release 0.2.0's files in an `--out`, although it kept no record of their content."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rhythmsplit.utils.files import short_hash, stamp

JOURNAL = ".converted.jsonl"
ARGUMENTS = (
    "out to reference from_voice aspects speed pitch_shift seed duration timing timing_from tier "
    "strength output_rate labels style from_style reference_mode reference_voice loudness remove "
    "save_mel codes layout model device precision settings vocoder vocoder_config plugin inputs"
)
DEFAULTS = {"reference_mode": "auto", "loudness": "auto", "remove": ""}
RESULTS = ("results.json", "summary.csv", "cases.csv", "table.csv", "figure.p*", "report.html")
SEGMENTED = re.compile(rb'Matplotlib|"measures": |\d\t(u\d+ )?pause\n|,speech_rate,')
MANIFEST_ROW = re.compile(r'^{"path": .*"source": .*}$', re.MULTILINE)


def written_by_release_2(folder: Path, command: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each file that is no newer than what that command wrote last, with any row of a manifest."""
    if command == "convert" and (folder / JOURNAL).is_file():
        yield from _converted(folder)
    elif command == "segment" and _begins(folder / "clips.csv", "path,speaker,style,speech_rate"):
        found = _until(folder / "clips.csv", [*folder.rglob("*.*")])
        found += [folder / "speakers.csv"] * _soon_after(folder / "clips.csv", "speakers.csv")
        yield from ((path, {}) for path in found if _is_segmented(path))
    elif command in ("evaluate", "reproduce") and not (folder / ".written.jsonl").exists():
        results, report = folder / "results.json", folder / "report.html"
        key = "cases" if command == "evaluate" else "experiment"
        if _begins(results, f'{{\n "version": 1,\n "{key}"') and report.is_file():
            patterns = (
                *RESULTS,
                "converted/*/*/*.wav",
                "audio/*.wav",
                "lists/*.jsonl",
                "imposed/*/*/*.wav",
            )
            found = [path for pattern in patterns for path in folder.glob(pattern)]
            yield from ((path, {}) for path in _until(report, found))


def _begins(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes().startswith(text.encode())


def _until(last: Path, paths: Sequence[Path]) -> list[Path]:
    end_ns = last.stat().st_mtime_ns
    return [path for path in paths if path.is_file() and path.stat().st_mtime_ns <= end_ns]


def _soon_after(first: Path, name: str) -> bool:
    path = first.with_name(name)
    return path.is_file() and abs(path.stat().st_mtime - first.stat().st_mtime) < 60


def _is_segmented(path: Path) -> bool:
    if path.suffix == ".TextGrid":
        # Its boundaries lay 3 ms past a grid of 5 ms, where no hand would put one.
        phones = path.read_bytes().partition(b'"phones"')[2]
        starts = re.findall(rb"xmin = ([\d.]+)", phones)
        return bool(starts) and all(re.fullmatch(rb"0|\d+\.\d\d[38]", one) for one in starts)
    is_format = path.suffix in (".csv", ".txt", ".json", ".png", ".pdf", ".svg")
    return is_format and bool(SEGMENTED.search(path.read_bytes()))


def _converted(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    manifest, rows = folder / "manifest.jsonl", {}
    lines = manifest.read_text("utf-8", "replace") if manifest.is_file() else ""
    if lines and len(MANIFEST_ROW.findall(lines)) == lines.count("\n"):
        rows = {row["path"]: row for row in map(json.loads, MANIFEST_ROW.findall(lines))}
        yield manifest, {}
    for place in {entry.rpartition(" ")[0] for entry in _journal(folder)}:
        beside = [(folder / place).with_suffix(suffix) for suffix in (".wav", ".npy", ".TextGrid")]
        for path in _until(folder / JOURNAL, beside):
            # A label file from before its audio is stale, or the user's own.
            if path == beside[0]:
                yield path, {"row": rows.get(place, {"path": place})}
            elif beside[0].is_file() and beside[0].stat().st_mtime_ns <= path.stat().st_mtime_ns:
                yield path, {}


def _journal(folder: Path) -> set[str]:
    entries, path = set(), folder / JOURNAL
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError):
            entries.add(str(json.loads(line)))
    return entries


def finished_by_release_2(
    folder: Path, arguments: Mapping[str, Any], stamps: list[str]
) -> Callable[[Any], bool]:
    """Tells whether that release's journal has a task as done, with these arguments."""
    journal = _journal(folder)
    given = {name: arguments[name] for name in ARGUMENTS.split()}
    given |= {name: default for name, default in DEFAULTS.items() if given[name] is None}
    recipe = repr(["0.2.0", given, stamps])
    suffixes = [".npy"] * arguments["save_mel"] + [".TextGrid"] * arguments["labels"]

    def is_finished(task: Any) -> bool:
        files = [task.source, task.codes or "", task.out, *map(task.out.with_suffix, suffixes)]
        made = [recipe, task.span_s, task.options, [stamp(str(file)) for file in files]]
        key = short_hash([os.path.abspath(task.source), made])
        return f"{os.path.relpath(task.out, folder)} {key}" in journal

    return is_finished
