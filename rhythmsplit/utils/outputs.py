"""The one writer of `--out`. A command replaces only what it wrote and nobody has changed since."""

import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.legacy.outputs import written_by_release_2
from rhythmsplit.utils.files import atomic_path, digest

RECORD, LOCK = ".written.jsonl", ".written.lock"
Entry = dict[str, Any]  # `path`, `digest`, `command`, and whatever the command noted


class Records:
    """What the records in a file's folder, and in those above it, say of that file."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[Entry]]] = {}

    def of_folder(self, folder: Path) -> dict[str, list[Entry]]:
        """Each path's entries, oldest first."""
        if (folder := folder.resolve()) not in self._folders:
            record = folder / RECORD
            entries: dict[str, list[Entry]] = {}
            for line in record.read_bytes().splitlines() if os.path.isfile(record) else ():
                with suppress(ValueError):  # A crash may have cut the last line short.
                    entries.setdefault((entry := json.loads(line))["path"], []).append(entry)
            self._folders[folder] = entries
        return self._folders[folder]

    def history(self, path: Path) -> list[Entry]:
        path = path.parent.resolve() / path.name
        return [
            entry
            for folder in path.parents
            for entry in self.of_folder(folder).get(path.relative_to(folder).as_posix(), ())
        ]

    def current(self, path: Path, command: str) -> Entry | None:
        """The entry for what the file holds now, if that command wrote it."""
        own = {one["digest"]: one for one in self.history(path) if one["command"] == command}
        return own.get(digest(path)) if own else None


class OutputFolder:
    """One command's way to write under `root`.

    Args:
        root: the folder, which holds the record.
        command: whose files they are.
        overwrite: replace other files too, though never an input.
    """

    def __init__(self, root: Path, command: str, overwrite: bool = False) -> None:
        self.root, self.command, self.overwrite = root, command, overwrite
        self.records, self._noting = Records(), threading.Lock()
        self._inputs: set[tuple[int, int] | None] = set()

    @classmethod
    def around(cls, file: Path, command: str, overwrite: bool = False) -> "OutputFolder":
        """For one named file: the nearest folder whose record has it, or else its own."""
        records = Records()
        for folder in file.parents:
            if file.relative_to(folder).as_posix() in records.of_folder(folder):
                return cls(folder, command, overwrite)
        return cls(file.parent, command, overwrite)

    @contextmanager
    def locked(self) -> Iterator["OutputFolder"]:
        """Hold the folder. The system frees the lock when its process ends, however it ends."""
        if self.root.is_file():
            raise RhythmSplitError(
                f"{self.root}: a file is in the way of the output folder. Choose another --out."
            )
        is_new = not self.root.exists()
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.root / LOCK).acquire(blocking=False)
        except Timeout:
            raise RhythmSplitError(
                f"{self.root}: another command is writing there. "
                "Wait for it, or choose another --out."
            ) from None
        try:
            with lock:
                self.records = Records()
                for path, notes in written_by_release_2(self.root, self.command):
                    if not self.records.history(path):
                        self.note(path, digest(path), **notes)
                yield self
        finally:
            if is_new and os.listdir(self.root) in ([], [LOCK]):
                (self.root / LOCK).unlink(missing_ok=True)
                self.root.rmdir()

    def entry(self, path: Path) -> Entry | None:
        """What was noted of a file that this command wrote, if it is unchanged."""
        return self.records.current(path, self.command)

    def entries(self) -> list[Entry]:
        """Those of all such files, by path."""
        places = sorted(self.records.of_folder(self.root))
        return [entry for place in places if (entry := self.entry(self.root / place))]

    def spare(self, inputs: Iterable[Path]) -> None:
        """These are never replaced, under their own names or through any link."""
        self._inputs |= set(map(_identity, set(inputs))) - {None}

    def claim(self, paths: Iterable[Path], *, is_named: bool = False) -> None:
        """Refuse to replace any of these that is not ours. One that the user named may be."""
        for path in paths:
            if _identity(path) in self._inputs:
                raise RhythmSplitError(
                    f"{path}: writing it would overwrite an input. Choose another --out."
                )
            if os.path.isdir(path):
                raise RhythmSplitError(f"{path}: a folder is in the way. Choose another --out.")
            if os.path.lexists(path) and not (self.overwrite or is_named or self.entry(path)):
                commands = {entry["command"] for entry in self.records.history(path)}
                cause = "it was changed after we wrote it"
                if self.command not in commands:
                    cause = f"it is not ours: no `{self.command}` wrote it"
                raise RhythmSplitError(
                    f"{path}: {cause}. Choose another --out, or add --overwrite to replace it."
                )

    def write(
        self, path: Path, save: Callable[[Path], object], *, is_named: bool = False, **notes: Any
    ) -> None:
        """`save` writes to a scratch path, which becomes `path` once the record has it."""
        with atomic_path(path) as scratch:
            save(scratch)
            self.claim([path], is_named=is_named)  # It may have been edited in the meantime.
            if not is_named or self.records.history(path):
                self.note(path, digest(scratch), **notes)

    def note(self, path: Path, content: str, **notes: Any) -> None:
        """Record that `path` is ours while it has the digest `content`."""
        place = path.relative_to(self.root).as_posix()
        entry = {"path": place, "digest": content, "command": self.command, **notes}
        with self._noting:
            history = self.records.of_folder(self.root).setdefault(place, [])
            if history[-1:] != [entry]:
                with (self.root / RECORD).open("a", encoding="utf-8") as file:
                    file.write(f"\n{json.dumps(entry)}")
                history.append(entry)

    def remove(self, path: Path) -> bool:
        """Delete a file if it is ours and no input. Returns whether the path is free."""
        if self.entry(path) and _identity(path) not in self._inputs:
            path.unlink()
        return not os.path.exists(path)


def _identity(path: Path) -> tuple[int, int] | None:
    return ((status := path.stat()).st_dev, status.st_ino) if os.path.isfile(path) else None
