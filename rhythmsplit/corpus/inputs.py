"""The one reader of a command's inputs: files, folders, lists and layouts in, items out."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rhythmsplit.config import DataSettings, Layout
from rhythmsplit.corpus.layouts import described_layout, find_corpus
from rhythmsplit.corpus.source import Corpus, Source, find_audio, is_junk
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.utils.files import safe_name

log = logging.getLogger(__name__)

LABEL_SUFFIXES = (".textgrid", ".phn", ".labels.txt")
LIST_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".txt", ".gz", ".scp", ".lst", ".list", ".psv")
# These say all that they hold. Their other files are second microphones, copies or the uncut whole.
COMPLETE_LAYOUTS = ("vctk", "timit", "kaldi", "lhotse")


@dataclass(frozen=True)
class Item:
    source: Source
    place: Path  # under the output folder, with the input's own suffix
    is_listed: bool = False  # Its corpus says more of it than where it lies.

    @property
    def is_labels(self) -> bool:
        return self.source.path.lower().endswith(LABEL_SUFFIXES)


def is_corpus(path: Path) -> bool:
    is_list = path.suffix.lower() in LIST_SUFFIXES and not path.name.endswith(LABEL_SUFFIXES)
    return path.is_dir() or (path.is_file() and is_list)


def find_items(
    inputs: Sequence[Path], layout: Layout = "auto", labels: bool = False
) -> tuple[list[Item], list[str]]:
    """Each item once, and a line for each entry of a list that is left out.

    A folder's tree is mirrored. With `labels`, it gives its label files in place of its audio.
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
            (_label_files(path), []) if labels and path.is_dir() else _recordings(path, layout)
        )
        name = path.resolve().name if path.is_dir() else path.stem
        items += [replace(one, place=name / one.place) if inputs[1:] else one for one in found]
        problems += left_out
    return list({item.source: item for item in items}.values()), problems


def _in_tree(folder: Path, place: Path) -> Item:
    speaker, *styles = place.parent.parts or [folder.resolve().name]
    return Item(Source(str(folder / place), speaker, place.stem, "/".join(styles)), place)


def _label_files(folder: Path) -> list[Item]:
    found = (path.relative_to(folder) for path in sorted(folder.rglob("*"), reverse=True))
    labels = (one for one in found if one.name.lower().endswith(LABEL_SUFFIXES))
    places = {one.with_suffix(""): one for one in labels if not any(map(is_junk, one.parts))}
    if not places:
        raise RhythmSplitError(
            f"{folder}: no audio or labels found. Give a folder of recordings or TextGrids."
        )
    return [_in_tree(folder, place) for place in sorted(places.values())]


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
