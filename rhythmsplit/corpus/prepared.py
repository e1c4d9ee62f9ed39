"""The feature folders that the AutoPST and SpeechSplit repositories prepare. They hold no audio."""

from pathlib import Path

import numpy as np

from rhythmsplit.config import DataSettings
from rhythmsplit.corpus.source import Corpus, Source, is_junk
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.utils.pickles import load_data_pickle

FOLDER_WORDS = {"cep": "cepstrum", "mfcc": "cepstrum", "mel": "mel", "sp": "mel"}


def is_autopst(path: Path) -> bool:
    return path.suffix == ".meta" or (path.is_dir() and any(path.glob("[!.]*.meta")))


def is_speechsplit(path: Path) -> bool:
    return (path / "spmel").is_dir() and (path / "raptf0").is_dir()


def read_autopst(path: Path, settings: DataSettings) -> Corpus:
    root = path if path.is_dir() else path.parent
    named = Path(settings.meta_file) if settings.meta_file else path
    metas = [named] if named != root else sorted(root.glob("[!.]*.meta"))
    if len(metas) > 1:  # The authors keep their demo's test_vctk.meta beside the training list.
        metas = [meta for meta in metas if not meta.name.startswith("test")] or metas
    if len(metas) != 1:
        raise RhythmSplitError(f"{root}: {len(metas)} .meta lists. Name one with data.meta_file.")
    entries = _entries(metas[0])
    given = {
        "mel": settings.feat_dir_1,
        "cepstrum": settings.feat_dir_2,
        "code": settings.feat_dir_3,
    }
    folders = {
        kind: Path(folder).absolute()
        if folder
        else _feature_folder(root, kind, entries[0][1], number)
        for number, (kind, folder) in enumerate(given.items(), start=1)
    }
    statistics = [("mfcc_stats", str(file)) for file in root.glob("mfcc_stats.pkl")]
    sources = []
    for speaker, file in entries:
        arrays = [(kind, str(folder / file)) for kind, folder in folders.items()]
        sources.append(
            Source(arrays[0][1], speaker, Path(file).stem, arrays=(*arrays, *statistics))
        )
    return Corpus(sources)


def _feature_folder(root: Path, kind: str, sample: str, number: int) -> Path:
    """The authors name theirs `*-sp-mel`, `*-cep-mel` and `*-teacher`."""
    matching = []
    for folder in root.iterdir():
        name = folder.name.lower()
        holds = next((own for word, own in FOLDER_WORDS.items() if word in name), "code")
        if holds == kind and not is_junk(name) and (folder / sample).is_file():
            matching.append(folder)
    if len(matching) != 1:
        raise RhythmSplitError(
            f"{root}: cannot tell which folder holds the {kind} arrays. Set data.feat_dir_{number}."
        )
    return matching[0]


def read_speechsplit(root: Path) -> Corpus:
    listing = root / "train.pkl" if (root / "train.pkl").is_file() else root / "spmel" / "train.pkl"
    corpus = Corpus([])
    for speaker, file in _entries(listing):
        mel, f0 = str(root / "spmel" / file), str(root / "raptf0" / file)
        arrays = ("speechsplit_mel", mel), ("speechsplit_f0", f0)
        corpus.sources.append(Source(mel, speaker, Path(file).stem, arrays=arrays))
    return corpus


def _entries(path: Path) -> list[tuple[str, str]]:
    return [(speaker, file) for speaker, _, files in read_speakers(path) for file in files]


def read_speakers(path: Path) -> list[tuple[str, np.ndarray, list[str]]]:
    """The name, vector and files of each [name, speaker vector, file, ...] that has a file."""
    speakers = load_data_pickle(path)
    well_formed = isinstance(speakers, list) and all(
        isinstance(entry, list)
        and len(entry) >= 2
        and isinstance(entry[1], np.ndarray | list)
        and all(isinstance(text, str) for text in [entry[0], *entry[2:]])
        for entry in speakers
    )
    if not (well_formed and any(entry[2:] for entry in speakers)):
        raise RhythmSplitError(
            f"{path}: not a list of [name, speaker vector, file, ...]. "
            f"Make it again with the authors' script."
        )
    return [
        (name, np.asarray(vector, np.float32), [file.replace("\\", "/") for file in files])
        for name, vector, *files in speakers
        if files
    ]
