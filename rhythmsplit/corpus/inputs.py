"""The one reader of a command's inputs: files, folders, lists and layouts in, items out."""

import logging
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from rhythmsplit.config import DataSettings, Layout
from rhythmsplit.corpus.layouts import described_layout, find_corpus
from rhythmsplit.corpus.source import Corpus, Source, find_audio, is_junk
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.files import SUBTITLES, is_label_file, phones_beside
from rhythmsplit.utils.files import safe_name

log = logging.getLogger(__name__)


LIST_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".txt", ".gz", ".scp", ".lst", ".list", ".psv")
# These say all that they hold. Their other files are second microphones, copies or the uncut whole.
COMPLETE_LAYOUTS = ("vctk", "timit", "kaldi", "lhotse")


Labels = Literal["never", "without audio", "always"]


@dataclass(frozen=True)
class Item:
    source: Source
    place: Path  # under the output folder, with the input's own suffix
    is_listed: bool = False  # Its corpus says more of it than where it lies.

    @property
    def is_labels(self) -> bool:
        return is_label_file(Path(self.source.path))


def is_corpus(path: Path) -> bool:
    is_list = path.suffix.lower() in LIST_SUFFIXES and not is_label_file(path)
    return path.is_dir() or (path.is_file() and is_list)


def find_items(
    inputs: Sequence[Path], layout: Layout = "auto", labels: Labels = "never"
) -> tuple[list[Item], list[str]]:
    """Each item once, and a line for each entry of a list that is left out.

    A folder's tree is mirrored. `labels` says when a corpus gives its label files in its place.
    """
    items, problems = [], []
    for path in inputs:
        if not os.path.exists(path) and len(inputs) == 1:
            raise RhythmSplitError(f"{path}: no such file or folder. Check the path.")
        if not is_corpus(path):
            items.append(
                Item(Source(str(path), path.absolute().parent.name, path.stem), Path(path.name))
            )
            continue
        found, left_out = (
            _recordings(path, layout) if labels == "never" or _has_audio(path) else ([], [])
        )
        if labels == "always" or not found:
            found = _label_files(path, found)
        name = path.resolve().name if path.is_dir() else path.stem
        items += [replace(one, place=name / one.place) if inputs[1:] else one for one in found]
        problems += left_out
    return list({item.source: item for item in items}.values()), problems


def _in_tree(folder: Path, place: Path) -> Item:
    speaker, *styles = place.parent.parts or [folder.resolve().name]
    return Item(Source(str(folder / place), speaker, place.stem, "/".join(styles)), place)


def _has_audio(path: Path) -> bool:
    return not path.is_dir() or described_layout(path) != "auto" or bool(find_audio(path))


def _label_files(corpus: Path, recordings: list[Item]) -> list[Item]:
    """The recordings' label files, with their speakers and spans, and then a folder's others."""
    items = [
        replace(item, source=replace(item.source, path=str(labels)))
        for item in recordings
        if (labels := phones_beside(Path(item.source.path)))
    ]
    taken = {Path(item.source.path) for item in items}
    for file in sorted(corpus.rglob("*")):
        place = file.relative_to(corpus)
        if any(map(is_junk, place.parts)) or not is_label_file(file) or file in taken:
            continue
        audio = Path(re.sub(r"(\.labels)?\.\w+$", ".wav", str(file)))
        if str(phones_beside(audio) or file).lower() == str(file).lower() and _has_phones(file):
            items.append(_in_tree(corpus, place))
    if not items:
        raise RhythmSplitError(
            f"{corpus}: no audio or labels found. Give a folder of recordings or TextGrids."
        )
    return items


def _has_phones(labels: Path) -> bool:
    return labels.suffix.lower() not in (".wrd", *SUBTITLES)


def recordings_in(paths: Iterable[Path]) -> list[Source]:
    """Of one speaker, whatever their folders or lists say."""
    return [item.source for item in find_items(list(paths))[0]]


def _recordings(path: Path, layout: Layout) -> tuple[list[Item], list[str]]:
    folder = path if path.is_dir() else path.parent
    files = (
        [Path(*parts) for parts in find_audio(path)] if path.is_dir() and layout == "auto" else []
    )
    try:
        corpus = find_corpus(path, DataSettings(layout=layout), with_text=True)
    except RhythmSplitError as error:
        if not files or described_layout(path) in COMPLETE_LAYOUTS:
            raise
        log.warning("No labels are carried over. %s", error)
        corpus = Corpus([])
    if any(source.arrays for source in corpus.sources):
        raise RhythmSplitError(f"{path}: a prepared folder has no audio. Give the recordings.")
    is_listed = corpus.layout != "folders" or any(one.text or one.style for one in corpus.sources)
    root, items, taken = os.path.abspath(folder), [], set()
    for source in corpus.sources:
        place = Path(safe_name(source.speaker), f"{safe_name(source.name)}.wav")
        if Path(source.path).is_relative_to(root):
            taken.add(own := Path(source.path).relative_to(root))
            place = place if source.is_span else own
            source = replace(source, path=str(folder / own))
        items.append(Item(source, place, is_listed))
    others = [_in_tree(folder, file) for file in files if file not in taken]
    if others and corpus.layout in COMPLETE_LAYOUTS:
        log.info(
            "%s: %d files are no part of that layout. --layout folders takes all.",
            path,
            len(others),
        )
        others = []
    return items + others, corpus.problems
