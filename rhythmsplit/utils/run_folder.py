"""What lives where in a run, and the lock that keeps it to one trainer."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rhythmsplit.config import Config
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.utils.files import PARTIAL_SUFFIX

_held: set[Path] = set()  # A process may take its own lock twice, so its threads are checked here.


class RunFolder:
    def __init__(self, root: str | Path, store: str | Path = "") -> None:
        self.root = Path(root).expanduser()
        self.store = Path(store).expanduser() if store else self.root / "features"
        self.config = self.root / "config.yaml"
        self.manifest = self.root / "manifest.jsonl"
        self.summary = self.root / "corpus.txt"
        self.checkpoints = self.root / "checkpoints"
        self.events = self.root / "events"
        self.pictures = self.root / "pictures"
        self.teacher = self.root / "teacher"
        self.vocoder = self.root / "vocoder"
        self.demo = self.root / "demo"
        self.model = self.root / "model"
        self.report = self.root / "report.html"

    @classmethod
    def of(cls, config: Config) -> "RunFolder":
        """`config.out`, else a folder under `runs/` named after the first corpus and the model."""
        corpora, model = config.data.corpora, str(config.model.get("name") or "default")
        name = Path(os.path.abspath(corpora[0].path)).stem if corpora else "demo"
        return cls(
            config.out or Path("runs", name if model == "default" else f"{name}-{model}"),
            config.features.store,
        )

    def require_new(self) -> None:
        if self.root.is_file() or any(
            path.exists() for path in (self.model, self.checkpoints, self.root / "model.json")
        ):
            raise RhythmSplitError(
                f"{self.root}: a run or a file is already there. Choose a new --out."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the run. The system frees the lock when its process ends, however it ends."""
        busy = RhythmSplitError(
            f"{self.root}: another trainer is using this run. Wait for it, or choose another --out."
        )
        self.root.mkdir(parents=True, exist_ok=True)
        if (key := self.root.resolve()) in _held:
            raise busy
        with (self.root / ".lock").open("a") as file:
            try:
                _lock(file.fileno())
            except (BlockingIOError, PermissionError):
                raise busy from None
            for folder in (self.root, self.checkpoints, self.pictures, self.model):
                for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                    leftover.unlink()
            _held.add(key)
            try:
                yield
            finally:
                _held.discard(key)


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        # Unlike flock, forked workers do not inherit this, so none can outlive the trainer with it.
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
