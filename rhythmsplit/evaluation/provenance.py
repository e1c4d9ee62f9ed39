"""What a result records of its data and its software, so that it can be made again."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

from rhythmsplit import __version__
from rhythmsplit.corpus.source import Source

LIBRARIES = ("torch", "numpy", "scipy", "librosa", "pyworld", "transformers")
SCORERS = ("jiwer", "resemblyzer", "distillmos")


def versions() -> dict[str, str]:
    found = {"rhythmsplit": __version__, "python": python_version()}
    for name in (*LIBRARIES, *SCORERS):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def describe_data(path: Path | None, sources: Sequence[Source]) -> dict[str, Any]:
    digest = hashlib.sha256()
    for source in sources:
        digest.update(source.id.encode(errors="replace"))
        digest.update(Path(source.path).read_bytes() if os.path.isfile(source.path) else b"")
    return {"path": path and str(path), "recordings": len(sources), "sha256": digest.hexdigest()}
