"""The one place that recognises a corpus."""

import logging
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from rhythmsplit.audio.reader import AUDIO_SUFFIXES
from rhythmsplit.config import DataSettings
from rhythmsplit.corpus import folders, listed, prepared
from rhythmsplit.corpus.source import Corpus, Source, find_audio
from rhythmsplit.corpus.transcripts import add_transcripts
from rhythmsplit.errors import RhythmSplitError

log = logging.getLogger(__name__)


def find_corpus(
    path: str | Path, settings: DataSettings | None = None, *, with_text: bool = False
) -> Corpus:
    """List the recordings of a folder or a list. Transcripts are looked up only `with_text`."""
    settings = settings or DataSettings()
    root = Path(os.path.abspath(os.path.expanduser(path)))
    if not os.path.exists(root):
        raise RhythmSplitError(f"{path}: no such folder or list. Check the path.")
    if root.is_file() and root.suffix.lower() in AUDIO_SUFFIXES:
        raise RhythmSplitError(
            f"{path}: one recording, not a corpus. Give the folder that holds it."
        )
    layout = settings.layout if settings.layout != "auto" else described_layout(root)
    readers = {
        "autopst": lambda root: prepared.read_autopst(root, settings),
        "speechsplit": prepared.read_speechsplit,
        "kaldi": listed.read_kaldi,
        "lhotse": listed.read_lhotse,
        "ljspeech": listed.read_ljspeech,
        "commonvoice": listed.read_common_voice,
        "list": listed.read_list,
    }
    corpus = readers[layout](root) if layout in readers else _read_tree(root, layout, settings)
    corpus.layout = corpus.layout or layout
    if not corpus.sources:
        advice = "Give a folder of <voice>/<recording> files (WAV, FLAC, MP3, ...)."
        corpus.problems.append(f"{path}: no audio found ({corpus.layout} layout). {advice}")
        raise RhythmSplitError(corpus.problems[0])
    if with_text:
        corpus.sources = add_transcripts(root, corpus.sources)
    corpus.sources = _with_unique_names(corpus.sources)
    counts = len(corpus.sources), len({source.speaker for source in corpus.sources})
    log.info("%s: %s layout, %d recordings, %d voices", path, corpus.layout, *counts)
    return corpus


def find_corpora(settings: DataSettings, *, with_text: bool = False) -> Corpus:
    """Every configured corpus as one. A speaker name that two of them share is one voice."""
    joined = Corpus([])
    for index, entry in enumerate(settings.corpora):
        layout = entry.layout if entry.layout != "auto" else settings.layout
        corpus = find_corpus(entry.path, replace(settings, layout=layout), with_text=with_text)
        joined.problems += corpus.problems
        joined.sources += [
            replace(source, corpus=index, loss_weight=source.loss_weight * entry.loss_weight)
            if index or entry.loss_weight != 1
            else source
            for source in corpus.sources
        ]
    joined.sources = _with_unique_names(joined.sources)
    return joined


def described_layout(root: Path) -> str:
    """The layout that a list or a marker file gives away, else "auto"."""
    if prepared.is_autopst(root):
        return "autopst"
    if prepared.is_speechsplit(root):
        return "speechsplit"
    if root.name == "wav.scp" or (root / "wav.scp").is_file():
        return "kaldi"
    if listed.is_lhotse(root):
        return "lhotse"
    if listed.is_ljspeech(root):
        return "ljspeech"
    if listed.common_voice_table(root):
        return "commonvoice"
    return "list" if root.is_file() or listed.list_in(root) else "auto"


def _read_tree(root: Path, layout: str, settings: DataSettings) -> Corpus:
    files = find_audio(root) if root.is_dir() else []
    if layout == "auto":
        layout = folders.recognise(root, files)
    if layout == "folders":
        return Corpus(folders.read_voice_folders(root, files, settings.styles), layout)
    return Corpus(folders.read_known_layout(root, files, layout), layout)


def _with_unique_names(sources: list[Source]) -> list[Source]:
    """Number the names that repeat, such as those of `a.wav` and `a.flac`, on any file system."""
    taken: set[str] = set()
    numbers: Counter[str] = Counter()
    unique = []
    for source in sources:
        renamed = source
        while renamed.id.casefold() in taken:
            numbers[source.id] += 1
            renamed = replace(source, name=f"{source.name}-{numbers[source.id] + 1}")
        taken.add(renamed.id.casefold())
        unique.append(renamed)
    return unique
