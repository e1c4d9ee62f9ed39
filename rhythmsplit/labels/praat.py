"""Praat's TextGrids, PitchTiers and DurationTiers, in the long and the short text form."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from praatio.utilities import textgrid_io

from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.tiers import Interval, Tiers
from rhythmsplit.utils.files import read_text

# As for Praat, only quoted text and free-standing numbers count. Libraries go by the lines instead.
TOKEN = re.compile(r'("(?:[^"]|"")*")|(?<![^\s=])([-+]?\.?\d\S*)|\[[^\]]*\]|!.*')
SAVE_AS_TEXT = "Open it in Praat, and choose Save > Save as text file."


def read_textgrid(path: Path) -> Tiers:
    content = path.read_bytes()
    if content.startswith(b"ooBinaryFile"):
        raise RhythmSplitError(f"{path}: it is in Praat's binary form. {SAVE_AS_TEXT}")
    try:
        text = read_text(path)
    except RhythmSplitError:
        raise RhythmSplitError(
            f"{path}: it is in Latin-1 or another old encoding. In Praat, choose UTF-8 under "
            f"Settings > Text writing settings. {SAVE_AS_TEXT}"
        ) from None
    if "chronological" in text[:100]:
        raise RhythmSplitError(f"{path}: it is in Praat's chronological form. {SAVE_AS_TEXT}")
    try:
        return _parse(text)
    except (StopIteration, ValueError):
        raise RhythmSplitError(
            f"{path}: not a whole TextGrid: it is cut short, or does not hold what it declares. "
            "Copy or save it again."
        ) from None


def _tokens(text: str) -> list[str]:
    return [string or number for string, number in TOKEN.findall(text) if string or number]


def _parse(text: str) -> Tiers:
    tokens = iter(_tokens(text))

    def number() -> float:
        return float(next(tokens))

    def string() -> str:
        if not (token := next(tokens)).startswith('"'):
            raise ValueError(token)
        return token[1:-1].replace('""', '"')

    tiers: Tiers = {}
    _, _, _, _, num_tiers = string(), string(), number(), number(), int(next(tokens))
    for _ in range(num_tiers):
        kind, name, _, _, size = string(), string(), number(), number(), int(next(tokens))
        while name in tiers:  # Praat lets names repeat.
            name += "'"
        tiers[name] = []
        for _ in range(size):
            start_s = number()
            end_s = number() if kind == "IntervalTier" else start_s
            tiers[name].append(Interval(start_s, end_s, string().strip()))
    if next(tokens, None):
        raise ValueError("more entries than it declares")
    return tiers


def textgrid(tiers: Mapping[str, Sequence[tuple[float, float, str]]], end_s: float = 0.0) -> str:
    """Praat's long text format, from each tier's (start, end, text). Blanks fill the gaps."""
    end_s = round(float(max(end_s, *(one[1] for tier in tiers.values() for one in tier))), 6)
    described = []
    for name, intervals in tiers.items():
        entries, reached_s = [], 0.0
        rows = [(round(float(a), 6), round(float(b), 6), text) for a, b, text in intervals]
        for start_s, stop_s, text in rows:  # Praat allows no overlap, and TIMIT has some.
            if stop_s > max(start_s, reached_s):
                entries.append((max(start_s, reached_s), stop_s, text))
                reached_s = stop_s
        is_points = bool(rows) and not entries
        described.append(
            {
                "class": "TextTier" if is_points else "IntervalTier",
                "name": name,
                "xmin": 0,
                "xmax": end_s,
                "entries": [row[1:] for row in rows] if is_points else entries,
            }
        )
    grid = {"xmin": 0, "xmax": end_s, "tiers": described}
    return textgrid_io.getTextgridAsStr(grid, "long_textgrid", includeBlankSpaces=True)


def read_points(path: Path, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """The times and values of a "PitchTier" or a "DurationTier"."""
    if not path.is_file():
        raise RhythmSplitError(f"{path}: no such {kind}. Check the path.")
    tokens = _tokens(read_text(path))
    with suppress(ValueError, IndexError):
        times_s, values = np.array(tokens[5:], float).reshape(int(tokens[4]), 2).T
        is_usable = len(values) and np.isfinite([times_s, values]).all() and (values > 0).all()
        if tokens[1] == f'"{kind}"' and is_usable:
            return np.sort(times_s), values[np.argsort(times_s)]
    raise RhythmSplitError(f"{path}: not a whole {kind} with points above 0. {SAVE_AS_TEXT}")


def points_tier(kind: str, times_s: np.ndarray, values: np.ndarray, end_s: float) -> str:
    """Praat's short text format."""
    numbers = [0, end_s, len(values), *np.c_[times_s, values].ravel()]
    lines = ['File type = "ooTextFile"', f'Object class = "{kind}"', ""]
    return "\n".join([*lines, *(f"{number:.10g}" for number in numbers), ""])
