"""Label files as tiers of intervals: Praat TextGrids, Audacity labels and TIMIT's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from praatio.utilities import errors, textgrid_io

from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.tiers import Interval, Tiers
from rhythmsplit.utils.files import read_text

TIMIT_RATE = 16_000
TIMIT_TIERS = {".phn": "phones", ".wrd": "words"}
SUFFIXES_BESIDE = (".TextGrid", ".textgrid", ".labels.txt", ".phn", ".PHN", ".wrd", ".WRD")


def labels_beside(audio: Path) -> list[Path]:
    paths = [audio.with_suffix(suffix) for suffix in SUFFIXES_BESIDE]
    return list({path.name.lower(): path for path in paths if path.is_file()}.values())


def find_labels(labels: Path, place: Path, tier: str | None) -> Path | None:
    """`labels` if it is a file, else the one in that folder for the recording at `place`."""
    if labels.is_file():
        return labels
    found = labels_beside(labels / place)
    # TIMIT keeps each tier in a file of its own.
    named = (path for path in found if TIMIT_TIERS.get(path.suffix.lower()) == tier)
    return next(named, found[0] if found else None)


def read_tiers(path: Path) -> Tiers:
    """A TextGrid's tiers; `phones` or `words` from TIMIT's files; `labels` from Audacity's."""
    text = read_text(path)
    try:
        tiers = _from_textgrid(text) if "ooTextFile" in text[:100] else _from_lines(text, path)
    except (ValueError, IndexError, errors.PraatioException):
        tiers = {}
    intervals = [interval for tier in tiers.values() for interval in tier]
    if not intervals:
        raise RhythmSplitError(
            f"{path}: not a TextGrid with intervals, nor 'start end label' lines. Export it again."
        )
    for start_s, end_s, label in intervals:
        if not 0 <= start_s <= end_s < 1e6:
            raise RhythmSplitError(
                f"{path}: {label!r} runs from {start_s:g} to {end_s:g} s. Correct its times."
            )
    return tiers


def _from_textgrid(text: str) -> Tiers:
    tiers: Tiers = {}
    for tier in textgrid_io.parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]:
        name = tier["name"]
        while name in tiers:  # Praat lets names repeat.
            name += "'"
        tiers[name] = [
            Interval(float(entry[0]), float(entry[-2]), entry[-1]) for entry in tier["entries"]
        ]
    return tiers


def _from_lines(text: str, path: Path) -> Tiers:
    name = TIMIT_TIERS.get(path.suffix.lower())
    intervals = []
    for line in text.split("\n"):
        if line.strip() and not line.startswith("\\"):  # Audacity's line of frequencies
            start, end, *label = line.split(maxsplit=2)
            times = (
                float(time.replace(",", ".")) / (TIMIT_RATE if name else 1) for time in (start, end)
            )
            intervals.append(Interval(next(times), next(times), "".join(label).strip()))
    return {name or "labels": sorted(intervals)}


def choose_tier(tiers: Tiers, name: str | None, path: Path | str) -> list[Interval]:
    """The tier called `name`; by default the one called `phones`, or else the finest."""
    if name is None:
        return tiers.get("phones") or max(tiers.values(), key=len)
    if name not in tiers:
        raise RhythmSplitError(f"{path}: it has no tier {name!r}. Choose from: {', '.join(tiers)}.")
    return tiers[name]


def textgrid(tiers: Mapping[str, Sequence[tuple[float, float, str]]]) -> str:
    """Praat's long text format, from each tier's (start, end, text). Blanks fill the gaps."""
    end_s = round(float(max(interval[1] for tier in tiers.values() for interval in tier)), 6)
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
