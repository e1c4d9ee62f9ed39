"""The feature store: one `.npy` per utterance and kind, and a journal of their origins."""

import hashlib
import json
import os
import re
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from rhythmsplit.audio.frames import HOP, SAMPLE_RATE
from rhythmsplit.errors import DamagedError
from rhythmsplit.utils.files import atomic_path, read_versioned_json, write_json, write_text

STORE_VERSION = 1
MOST_NAME_BYTES = 150
UNSAFE = re.compile(r'^[. ]|[. ]$|[\x00-\x1f/\\:*?"<>|%\udc80-\udcff]')


class Piece(TypedDict):
    """One utterance: a whole recording, or the part of a long one between two pauses."""

    name: str
    start: int  # samples into the source's span
    end: int
    frames: int
    digest: str
    silent: bool
    clipped: bool
    absent: list[str]  # kinds that this piece goes without on purpose


class Record(TypedDict):
    """What the store knows of one source."""

    id: str
    stamp: str  # size and time of the file: quick to compare
    content: str  # a hash of the file, compared only when the stamp differs
    cut: str  # the span and the splitting length that made the pieces
    rate: int
    pieces: list[Piece]
    kinds: dict[str, str]  # each stored kind's recipe


@lru_cache(maxsize=4096)
def safe_name(label: str) -> str:
    """`label` as one path component on any system. Different labels stay different."""
    name = UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", label) or "%"
    if len(encoded := name.encode()) <= MOST_NAME_BYTES:
        return name
    return f"{encoded[:120].decode(errors='ignore')}%{hashlib.sha256(encoded).hexdigest()[:16]}"


class FeatureStore:
    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        self._root = str(root)
        self._formats: dict[str, tuple[np.dtype, tuple[int, ...]]] = {}
        self._header: dict[str, Any] = {
            "version": STORE_VERSION,
            "sample_rate": SAMPLE_RATE,
            "hop": HOP,
            "recipes": {},
        }
        if (self.root / "store.json").exists():
            cure = f"Delete {self.root} to have it made again."
            self._header |= read_versioned_json(
                self.root / "store.json", STORE_VERSION, "feature store", cure
            )

    def path(self, kind: str, speaker: str, name: str) -> str:
        return f"{self._root}/{kind}/{safe_name(speaker)}/{safe_name(name)}.npy"

    def names(self, kind: str, speaker: str) -> set[str]:
        """The file names that one speaker has of one kind."""
        try:
            return set(os.listdir(f"{self._root}/{kind}/{safe_name(speaker)}"))
        except FileNotFoundError:
            return set()

    def save(self, kind: str, speaker: str, name: str, array: np.ndarray) -> None:
        assert np.isfinite(array).all(), f"NaN reached the {kind} of {speaker}/{name}"
        with (
            atomic_path(Path(self.path(kind, speaker, name))) as scratch,
            scratch.open("wb") as file,
        ):
            np.save(file, np.ascontiguousarray(array))

    def format_of(self, kind: str, speaker: str, name: str) -> tuple[np.dtype, tuple[int, ...]]:
        """The dtype and the shape of one frame, which all arrays of a kind share."""
        if kind not in self._formats:
            path = self.path(kind, speaker, name)
            try:
                array = np.load(path, mmap_mode="r", allow_pickle=False)
            except (OSError, ValueError, EOFError):
                raise _damaged(path) from None
            self._formats[kind] = array.dtype, array.shape[1:]
        return self._formats[kind]

    def load(
        self, kind: str, speaker: str, name: str, frames: int, span: slice = slice(None)
    ) -> np.ndarray:
        """Read `span` of an array of `frames` frames, and none of the rest of its file."""
        dtype, shape = self.format_of(kind, speaker, name)
        start, stop, _ = span.indices(frames)
        array = np.empty((stop - start, *shape), dtype)
        frame_bytes = array.strides[0]
        path = self.path(kind, speaker, name)
        try:
            with open(path, "rb", buffering=0) as file:
                head = file.read(10)
                offset = 10 + int.from_bytes(head[8:], "little")
                if (
                    head[:6] != b"\x93NUMPY"
                    or os.fstat(file.fileno()).st_size != offset + frames * frame_bytes
                ):
                    raise _damaged(path)
                file.seek(offset + start * frame_bytes)
                file.readinto(array.data.cast("B"))
        except OSError:
            raise _damaged(path) from None
        return array

    def note_recipe(self, recipe: str, settings: dict[str, Any]) -> None:
        """Keep the settings behind a recipe's short name, for whoever reads the store."""
        if recipe not in self._header["recipes"]:
            self._header["recipes"][recipe] = settings
            write_json(self.root / "store.json", self._header)

    def records(self) -> dict[str, Record]:
        """The latest record of each source. A line that a crash cut short is passed over."""
        records: dict[str, Record] = {}
        # Records share their keys and equal recipes, or a large corpus's would fill the memory.
        decode = json.JSONDecoder(
            object_pairs_hook=lambda pairs: {sys.intern(key): value for key, value in pairs}
        ).decode
        recipes: dict[str, dict[str, str]] = {}
        for journal in filter(Path.exists, [self.root / "index.jsonl", *self._journals()]):
            with journal.open(encoding="utf-8", errors="replace") as lines:
                for line in lines:
                    try:
                        record = decode(line)
                    except ValueError:
                        continue
                    if isinstance(record, dict) and record.keys() >= Record.__required_keys__:
                        record["kinds"] = recipes.setdefault(str(record["kinds"]), record["kinds"])
                        records[record["id"]] = record  # type: ignore[assignment]
        return records

    def append(self, record: Record, rank: int = 0) -> None:
        with (self.root / f"journal-{rank}.jsonl").open("ab", buffering=0) as file:
            file.write(f"\n{json.dumps(record)}\n".encode())

    def compact(self) -> None:
        """Fold the journals into the index. No other process may be extracting."""
        if journals := self._journals():
            lines = (json.dumps(record) + "\n" for record in self.records().values())
            write_text(self.root / "index.jsonl", "".join(lines))
            for journal in journals:
                journal.unlink()

    def _journals(self) -> list[Path]:
        return sorted(self.root.glob("journal-*.jsonl"))


def _damaged(path: str) -> DamagedError:
    return DamagedError(
        f"{path}: the feature file is missing, damaged or of another width. "
        f"Delete it and run again."
    )
