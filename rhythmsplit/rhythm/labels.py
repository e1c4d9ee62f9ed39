"""Label files: writing Praat TextGrids, Audacity labels and JSON, and reading boundaries back."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.rhythm.segments import Segment, Segments
from rhythmsplit.utils.files import read_text, write_json, write_text

LABELS_VERSION = 1


def fitted(segments: Segments, length_s: float) -> list[Segment]:
    """The segments rounded to microseconds, the last one ending where the recording does."""
    end_s = round(length_s, 6)
    rounded = (
        s._replace(start_s=round(s.start_s, 6), end_s=min(end_s, round(s.end_s, 6)))
        for s in segments
    )
    kept = [segment for segment in rounded if segment.start_s < segment.end_s] or [segments[0]]
    return [*kept[:-1], kept[-1]._replace(end_s=end_s)]


def write_labels(
    path: Path, segments: Segments, length_s: float, about: dict[str, str] | None = None
) -> None:
    """The suffix chooses the format. Only JSON has room for `about` and the statistics."""
    spans = fitted(segments, length_s)
    if path.suffix.lower() == ".json":
        listed = [
            {"start_s": s.start_s, "end_s": s.end_s, "unit": s.unit, "class": s.kind} for s in spans
        ]
        write_json(
            path,
            {
                "version": LABELS_VERSION,
                **(about or {}),
                "length_s": length_s,
                "statistics": segments.statistics(),
                "segments": listed,
            },
        )
    elif path.suffix.lower() == ".textgrid":
        classes = [
            (group[0].start_s, group[-1].end_s, kind)
            for kind, same in groupby(spans, lambda s: s.kind)
            for group in [list(same)]
        ]
        write_text(path, textgrid({"units": [s[:3] for s in spans], "classes": classes}))
    else:
        write_text(
            path, "".join(f"{s.start_s:.6f}\t{s.end_s:.6f}\t{s.unit} {s.kind}\n" for s in spans)
        )


def textgrid(tiers: dict[str, Sequence[tuple[float, float, str]]]) -> str:
    """Praat's long text format, from each tier's (start, end, text) intervals."""

    def quoted(text: str) -> str:
        return '"' + text.replace('"', '""') + '"'

    extent = ["xmin = 0", f"xmax = {max(intervals[-1][1] for intervals in tiers.values()):.6f}"]
    lines = [
        'File type = "ooTextFile"',
        'Object class = "TextGrid"',
        "",
        *extent,
        "tiers? <exists>",
        f"size = {len(tiers)}",
        "item []:",
    ]
    for number, (name, intervals) in enumerate(tiers.items(), start=1):
        body = [
            'class = "IntervalTier"',
            f"name = {quoted(name)}",
            *extent,
            f"intervals: size = {len(intervals)}",
        ]
        for index, (start_s, end_s, text) in enumerate(intervals, start=1):
            body += [
                f"intervals [{index}]:",
                f"    xmin = {start_s:.6f}",
                f"    xmax = {end_s:.6f}",
                f"    text = {quoted(text)}",
            ]
        lines += [f"    item [{number}]:", *(f"        {line}" for line in body)]
    return "\n".join(lines) + "\n"


def labels_beside(audio: Path) -> Path | None:
    names = (".TextGrid", ".textgrid", ".labels.txt", ".phn", ".PHN")
    return next((path for name in names if (path := audio.with_suffix(name)).is_file()), None)


def read_boundaries(path: Path) -> np.ndarray:
    """Inner boundaries in seconds, of Audacity labels, TIMIT phones or a TextGrid's finest tier."""
    text = read_text(path)
    try:
        if "ooTextFile" in text[:100]:
            spans = max(_interval_tiers(text), key=len)
        else:
            rows = [
                line.split()[:2] for line in text.split("\n") if line.strip() and line[0] != "\\"
            ]
            spans = np.array([[cell.replace(",", ".") for cell in row] for row in rows], float)
            spans /= 16_000 if path.suffix.lower() == ".phn" else 1
    except (ValueError, StopIteration):
        raise RhythmSplitError(
            f"{path}: not a TextGrid with intervals, nor 'start end label' lines. Export it again."
        ) from None
    return np.unique(spans.round(4))[1:-1]


def _interval_tiers(text: str) -> list[np.ndarray]:
    """Both of Praat's text formats are the same strings and numbers, with or without names."""
    values = iter(
        re.findall(r'"(?:[^"]|"")*"|(?<![\[\w])-?\d+\.?\d*(?:[eE][-+]?\d+)?(?![\]\w])', text)[5:]
    )
    tiers = []
    for kind in values:
        _, _, _, count = (next(values) for _ in range(4))
        rows = [
            [next(values) for _ in range(3 if "Interval" in kind else 2)] for _ in range(int(count))
        ]
        if "Interval" in kind:
            tiers.append(np.array([row[:2] for row in rows], float))
    return tiers
