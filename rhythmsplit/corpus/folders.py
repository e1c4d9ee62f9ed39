"""Corpora that their folders describe: one folder a voice, VCTK, LibriSpeech, ARCTIC, TIMIT."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Literal, TypeAlias

from rhythmsplit.corpus.source import Source, stem
from rhythmsplit.corpus.transcripts import MICROPHONE
from rhythmsplit.corpus.transcripts import add_transcripts as add_transcripts

Parts: TypeAlias = tuple[str, ...]

VCTK_FOLDERS = ("wav48_silence_trimmed", "wav48")
ARCTIC_FOLDER = re.compile(r"cmu_us_(.+)_arctic")
TIMIT_PLACE = re.compile(r"dr[1-8]/[fm][a-z]{3}\d", re.IGNORECASE)
MOST_STYLES = 16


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


def read_vctk(root: Path, files: list[Parts]) -> list[Source]:
    whole = [(*root.parts, *parts) for parts in files]
    sources: dict[tuple[str, str], Source] = {}
    for parts in [parts for parts in whole if _is_vctk(parts)] or whole:
        key = parts[-2], MICROPHONE.sub("", stem(parts[-1]))
        sources.setdefault(key, Source(os.path.join(*parts), *key))  # mic1 sorts before mic2
    return list(sources.values())


def read_arctic(root: Path, files: list[Parts]) -> list[Source]:
    whole = [(*root.parts, *parts) for parts in files]
    return [
        Source(os.path.join(*parts), speaker, stem(parts[-1]))
        for parts in whole
        if (speaker := _arctic_speaker(parts))
    ]


def read_timit(root: Path, files: list[Parts]) -> list[Source]:
    sources: dict[tuple[str, str], Source] = {}
    for parts in [(*root.parts, *parts) for parts in files]:
        key = parts[-2], parts[-1].split(".")[0]  # Some copies have SA1.WAV.wav beside SA1.WAV.
        sources.setdefault(key, Source(os.path.join(*parts), *key))
    return list(sources.values())


def read_librispeech(root: Path, files: list[Parts]) -> list[Source]:
    whole = [(*root.parts, *parts) for parts in files]
    return [Source(os.path.join(*parts), parts[-3], stem(parts[-1])) for parts in whole]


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
    return 2 <= len(names) <= MOST_STYLES and not any(re.search(r"\d", name) for name in names)
