"""Corpora that their folders describe: one folder a voice, VCTK, LibriSpeech, ARCTIC, TIMIT."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypeAlias

from rhythmsplit.corpus.source import Source, stem
from rhythmsplit.corpus.transcripts import MICROPHONE
from rhythmsplit.corpus.transcripts import add_transcripts as add_transcripts

Parts: TypeAlias = tuple[str, ...]

VCTK_FOLDERS = ("wav48_silence_trimmed", "wav48")
ARCTIC_FOLDER = re.compile(r"cmu_us_(.+)_arctic")
TIMIT_PLACE = re.compile(r"dr[1-8]/[fm][a-z]{3}\d", re.IGNORECASE)
MAX_STYLES = 16


def recognise(
    root: Path, files: list[Parts]
) -> Literal["vctk", "arctic", "timit", "librispeech", "folders"]:
    sample = [(*root.parts[-2:], *parts) for parts in files[:: len(files) // 200 + 1]]
    if any(_is_vctk(parts) for parts in sample):
        return "vctk"
    if any(_arctic_speaker(parts) for parts in sample):
        return "arctic"
    if all(map(_is_timit, sample)) and sample:
        return "timit"
    if 2 * sum(map(_is_librispeech, sample)) > len(sample):
        return "librispeech"
    return "folders"


def _is_vctk(parts: Parts) -> bool:
    return len(parts) >= 3 and parts[-3] in VCTK_FOLDERS


def _arctic_speaker(parts: Parts) -> str:
    match = ARCTIC_FOLDER.fullmatch(parts[-3]) if len(parts) >= 3 and parts[-2] == "wav" else None
    return match[1] if match else ""


def _is_timit(parts: Parts) -> bool:
    return len(parts) >= 3 and bool(TIMIT_PLACE.fullmatch("/".join(parts[-3:-1])))


def _is_librispeech(parts: Parts) -> bool:
    return len(parts) >= 3 and re.split("[-_]", parts[-1])[:2] == list(parts[-3:-1])


# Each known layout's speaker and name for a file, from the parts of its whole path.
NAMES: dict[str, Callable[[Parts], tuple[str, str]]] = {
    "vctk": lambda parts: (parts[-2], MICROPHONE.sub("", stem(parts[-1]))),
    "arctic": lambda parts: (_arctic_speaker(parts), stem(parts[-1])),
    "timit": lambda parts: (parts[-2], parts[-1].split(".")[0]),
    "librispeech": lambda parts: (parts[-3], stem(parts[-1])),
}


def read_known_layout(root: Path, files: list[Parts], layout: str) -> list[Source]:
    """The first file of each name: VCTK's mic1 and not mic2, TIMIT's SA1.WAV and not its copy."""
    whole = [(*root.parts, *parts) for parts in files]
    if layout == "vctk":
        whole = list(filter(_is_vctk, whole)) or whole
    sources: dict[tuple[str, str], Source] = {}
    for parts in whole:
        key = NAMES[layout](parts)
        sources.setdefault(key, Source(os.path.join(*parts), *key))
    return [source for source in sources.values() if source.speaker]


def read_voice_folders(
    root: Path, files: list[Parts], styles: bool | Literal["auto"]
) -> list[Source]:
    """`<speaker>/**/<file>`. Files directly in `root` are one more voice, named after it."""
    below: dict[str, set[str]] = defaultdict(set)
    for parts in files:
        if len(parts) > 2:
            below[parts[0]].add(parts[1])
    styled = {
        speaker
        for speaker, names in below.items()
        if styles is True or (styles == "auto" and _look_like_styles(names))
    }
    top = str(root)
    return [
        Source(
            os.path.join(top, *parts),
            speaker=parts[0] if len(parts) > 1 else root.name,
            name=stem("-".join(parts[1:] or parts)),
            style=parts[1] if len(parts) > 2 and parts[0] in styled else "",
        )
        for parts in files
    ]


def _look_like_styles(names: set[str]) -> bool:
    """A few words, unlike the numbers of chapters and sessions."""
    return 2 <= len(names) <= MAX_STYLES and not any(re.search(r"\d", name) for name in names)
