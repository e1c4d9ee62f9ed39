"""Corpora that their folders describe: one folder a voice, VCTK, LibriSpeech and CMU ARCTIC."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, TypeAlias

from rhythmsplit.corpus.listed import keyed_lines
from rhythmsplit.corpus.source import Source, stem
from rhythmsplit.utils.files import read_text

Parts: TypeAlias = tuple[str, ...]

VCTK_FOLDERS = ("wav48_silence_trimmed", "wav48")
ARCTIC_FOLDER = re.compile(r"cmu_us_(.+)_arctic")
MICROPHONE = re.compile(r"_mic[12]$")
MOST_STYLES = 16


def recognise(
    root: Path, files: list[Parts]
) -> Literal["vctk", "arctic", "librispeech", "folders"]:
    sample = [(*root.parts[-2:], *parts) for parts in files[:: len(files) // 200 + 1]]
    if any(_is_vctk(parts) for parts in sample):
        return "vctk"
    if any(_arctic_speaker(parts) for parts in sample):
        return "arctic"
    if 2 * sum(map(_is_librispeech, sample)) > len(sample):
        return "librispeech"
    return "folders"


def _is_vctk(parts: Parts) -> bool:
    return len(parts) >= 3 and parts[-3] in VCTK_FOLDERS


def _arctic_speaker(parts: Parts) -> str:
    match = ARCTIC_FOLDER.fullmatch(parts[-3]) if len(parts) >= 3 and parts[-2] == "wav" else None
    return match[1] if match else ""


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


def add_transcripts(root: Path, sources: list[Source]) -> list[Source]:
    """Fill in each source's text from wherever these layouts keep it."""
    table = root / "transcripts.tsv"
    rows = [line.split("\t", 1) for line in read_text(table).split("\n")] if table.is_file() else []
    listed = {
        stem(os.path.join(root, row[0].replace("\\", "/"))): row[1] for row in rows if row[1:]
    }
    _shared_transcripts.cache_clear()
    return [
        replace(
            source,
            text=(source.text or listed.get(stem(source.path)) or _nearby_text(source)).strip(),
        )
        for source in sources
    ]


def _nearby_text(source: Source) -> str:
    audio = Path(source.path)
    own_files = [
        audio.with_suffix(".normalized.txt"),  # LibriTTS
        audio.with_suffix(".txt"),
        audio.with_suffix(".lab"),
        audio.parent.parent.parent
        / "txt"
        / audio.parent.name
        / f"{MICROPHONE.sub('', audio.stem)}.txt",  # VCTK
    ]
    for file in filter(os.path.isfile, own_files):
        return " ".join(read_text(file).split())
    return _shared_transcripts(audio.parent).get(audio.stem, "")


@lru_cache(maxsize=4)
def _shared_transcripts(folder: Path) -> dict[str, str]:
    """LibriSpeech's file for a chapter, or ARCTIC's for a speaker."""
    prompts = folder.parent / "etc" / "txt.done.data"
    if prompts.is_file():
        return dict(re.findall(r'\(\s*(\S+)\s+"(.*)"\s*\)', read_text(prompts)))
    return {
        name: text
        for file in folder.glob("*.trans.txt")
        for name, (_, text) in keyed_lines(file).items()
    }
