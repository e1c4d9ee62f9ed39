"""Label files as tiers: TextGrids, Audacity's and TIMIT's labels, subtitles, and our own JSON."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.praat import read_textgrid
from rhythmsplit.labels.praat import textgrid as textgrid
from rhythmsplit.labels.tiers import Interval, Tier, Tiers, cut, is_points
from rhythmsplit.utils.files import read_text, stamp

TIMIT_RATE = 16_000
TIMIT_TIERS = {".phn": "phones", ".wrd": "words"}
SUBTITLES = (".srt", ".vtt")
LABEL_SUFFIXES = (".textgrid", ".labels.txt", *TIMIT_TIERS, *SUBTITLES)
# Lists and transcripts have these suffixes too, so how the file begins decides.
BEGINNINGS = {
    ".txt": re.compile(r"\s*-?\d+[.,][\dEe+-]+\t-?\d+[.,][\dEe+-]+\s"),
    ".json": re.compile(r'\s*{\s*"version": \d+,\s*"audio": '),
}
BESIDE = (".TextGrid", ".textgrid", ".labels.txt", ".phn", ".PHN", *BEGINNINGS, ".wrd", ".WRD")
CUE = re.compile(r"^ *([\d:.,]+) *--> *([\d:.,]+).*((?:\n.*\S.*)*)", re.MULTILINE)
ROUNDING_S = 1.5e-3  # Times that were rounded apart may overlap by this much.


def is_label_file(path: Path) -> bool:
    if path.name.lower().endswith(LABEL_SUFFIXES):
        return True
    with suppress(RhythmSplitError):
        beginning = BEGINNINGS.get(path.suffix.lower())
        return bool(beginning and beginning.match(read_text(path)))
    return False


def labels_beside(audio: Path) -> list[Path]:
    """The best first."""
    return list(_labels_beside(audio, *(stamp(str(audio.with_suffix(one))) for one in BESIDE)))


@lru_cache(maxsize=8)  # Each span of a recording asks.
def _labels_beside(audio: Path, *stamps: str) -> list[Path]:
    paths = [audio.with_suffix(one) for one, exists in zip(BESIDE, stamps, strict=True) if exists]
    return list({path.name.lower(): path for path in paths if is_label_file(path)}.values())


def phones_beside(audio: Path) -> Path | None:
    """The first label file beside a recording that may hold phones."""
    return next((path for path in labels_beside(audio) if path.suffix.lower() != ".wrd"), None)


def find_labels(labels: Path, place: Path, tier: str | None) -> Path | None:
    """`labels` if it is a file, else the one in that folder for the recording at `place`."""
    if labels.is_file():
        return labels
    found = labels_beside(labels / place)
    # TIMIT keeps each tier in a file of its own.
    named = (path for path in found if tier and TIMIT_TIERS.get(path.suffix.lower()) == tier)
    return next(named, found[0] if found else None)


def read_tiers(path: Path, span_s: tuple[float, float | None] | None = None) -> Tiers:
    """A file's tiers, or what they have within a span, timed from its start.

    TIMIT's files give `phones` or `words`, Audacity's `labels`, and subtitles `subtitles`.
    """
    if not path.is_file():
        raise RhythmSplitError(f"{path}: no such label file. Check the path.")
    tiers = _read(path.absolute(), path, stamp(str(path)))
    if span_s is None:
        return {name: list(tier) for name, tier in tiers.items()}
    start_s, end_s = span_s
    return {name: cut(tier, start_s, end_s or 1e9, -start_s) for name, tier in tiers.items()}


@lru_cache(maxsize=8)
def _read(_place: Path, path: Path, _stamp: str) -> Tiers:
    suffix = path.suffix.lower()
    try:
        if suffix == ".textgrid" or "ooTextFile" in (text := read_text(path))[:100]:
            tiers = read_textgrid(path)
        elif suffix in SUBTITLES:
            tiers = {"subtitles": sorted(map(_cue, CUE.findall(text)))}
        elif suffix == ".json":
            own = json.loads(text)
            names = "phones", "syllables", *sorted({"phone_names", "words"} & own.keys())
            tiers = {key: [Interval(**one) for one in own[key]] for key in names}
        else:
            tiers = _from_lines(text, TIMIT_TIERS.get(suffix))
    except (ValueError, KeyError, TypeError, AttributeError):
        tiers = {}
    if not any(tiers.values()):
        raise RhythmSplitError(
            f"{path}: not a TextGrid with intervals, subtitles, or 'start end label' lines. "
            "Export it again."
        )
    for tier in tiers.values():
        _check_times(path, tier)
    return tiers


def _check_times(path: Path, tier: Tier) -> None:
    for start_s, end_s, label in tier:
        if not -1e6 < start_s <= end_s < 1e6:
            raise RhythmSplitError(
                f"{path}: {label!r} runs from {start_s:g} to {end_s:g} s. Correct its times."
            )
    for first, second in pairwise(tier) if path.suffix.lower() != ".wrd" else ():
        if second.start_s < first.end_s - ROUNDING_S:  # TIMIT's words do share their sounds.
            raise RhythmSplitError(
                f"{path}: {second.label!r} at {second.start_s:g} s overlaps {first.label!r}, which "
                f"ends at {first.end_s:g} s. Correct their times."
            )


def _cue(parts: tuple[str, str, str]) -> Interval:
    start_s, end_s = (
        sum(float(one) * 60**n for n, one in enumerate(time.replace(",", ".").split(":")[::-1]))
        for time in parts[:2]
    )
    return Interval(start_s, end_s, " ".join(parts[2].split()))


def _from_lines(text: str, timit_tier: str | None) -> Tiers:
    rate, found = TIMIT_RATE if timit_tier else 1, []
    for line in text.split("\n"):
        if line.strip() and not line.startswith("\\"):  # Audacity's line of frequencies
            start, end, *label = line.split(maxsplit=2)
            start_s, end_s = (float(time.replace(",", ".")) / rate for time in (start, end))
            found.append(Interval(start_s, end_s, "".join(label).strip()))
    points = sorted(one for one in found if one.start_s == one.end_s)
    spans = sorted(one for one in found if one.start_s != one.end_s)
    tiers = {timit_tier or "labels": spans or points}
    return tiers | {"points": points} if spans and points else tiers


def find_tier(tiers: Tiers, name: str) -> Tier | None:
    """By its name, in any case, and in the singular or the plural."""
    plain = {key.strip().lower().removesuffix("s"): tier for key, tier in reversed(tiers.items())}
    return tiers.get(name, plain.get(name.lower().removesuffix("s")))


def by_speaker(tiers: Tiers) -> dict[str, Tiers]:
    """The Montreal aligner names tiers `anna - phones`. Any other file has one speaker, ""."""
    speakers: dict[str, Tiers] = {}
    for key, tier in tiers.items():
        speaker, _, name = key.rpartition(" - ")
        speakers.setdefault(speaker, {})[name] = tier
    named = {key: own for key, own in speakers.items() if find_tier(own, "phones") is not None}
    return named or {"": tiers}


def choose_tier(tiers: Tiers, name: str | None, path: Path | str) -> Tier:
    """The tier called `name`; by default the one called `phones`, or else the finest."""
    if name is not None:
        if (tier := find_tier(tiers, name)) is None:
            raise RhythmSplitError(
                f"{path}: it has no tier {name!r}. Choose from: {', '.join(tiers)}."
            )
        return tier
    own, *others = by_speaker(tiers).values()
    if others:
        raise RhythmSplitError(
            f"{path}: it has several speakers. Give --tier one of: {', '.join(tiers)}."
        )
    return find_tier(own, "phones") or max(
        own.values(), key=lambda tier: (not is_points(tier), len(tier))
    )
