"""Finding what a recording says, wherever its layout keeps that."""

import logging
import os
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from rhythmsplit.corpus.listed import keyed_lines
from rhythmsplit.corpus.source import Source, stem
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.utils.files import read_text

log = logging.getLogger(__name__)

# A start and an end, as TIMIT, HTK and Audacity write them: with a decimal mark, or in samples.
TIMED_LABEL = re.compile(r"\s*(?:\d+[.,]\d+\s+\d+[.,]\d+|0\s+\d+|\d+\s+\d{4,})(?:\s+(.*))?")
MICROPHONE = re.compile(r"_mic[12]$")  # VCTK's
PAUSE_LABELS = ("sil", "sp", "pau", "h#")


def add_transcripts(root: Path, sources: list[Source]) -> list[Source]:
    """Fill in each source's text from wherever these layouts keep it."""
    table = root / "transcripts.tsv"
    rows = [line.split("\t", 1) for line in read_text(table).split("\n")] if table.is_file() else []
    listed = {
        stem(os.path.join(root, row[0].replace("\\", "/"))): row[1] for row in rows if row[1:]
    }
    _shared_transcripts.cache_clear()

    def text_of(source: Source) -> str:
        if source.text or source.is_span:  # What lies beside a recording says all of it.
            return source.text
        return listed.get(stem(source.path)) or _nearby_text(source)

    return [replace(source, text=text_of(source).strip()) for source in sources]


def _nearby_text(source: Source) -> str:
    audio = Path(source.path)
    own_files = list(map(audio.with_suffix, (".normalized.txt", ".txt", ".TXT", ".lab")))
    name = MICROPHONE.sub("", audio.stem)
    own_files.append(audio.parent.parent.parent / f"txt/{audio.parent.name}/{name}.txt")  # VCTK
    for file in filter(os.path.isfile, own_files):
        try:
            return _words(read_text(file))
        except RhythmSplitError as error:
            log.warning("No transcript from %s", error)
    return _shared_transcripts(audio.parent).get(audio.stem, "")


def _words(text: str) -> str:
    """A transcript's text, or the labels of timed lines."""
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("\\")]
    timed = [match for line in lines if (match := TIMED_LABEL.fullmatch(line))]
    if len(timed) == len(lines):
        lines = [match[1] for match in timed if match[1] and match[1].strip() not in PAUSE_LABELS]
    return " ".join(" ".join(lines).split())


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
