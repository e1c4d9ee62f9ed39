"""Where the test sets are. `benchmarks.sets` makes them."""

import os
from pathlib import Path

from rhythmsplit.corpus.source import find_audio

SPEECH = Path(os.environ.get("RHYTHMSPLIT_TEST_DATA", "../shared"), "speech")
TRAIN, TEST = SPEECH / "arctic/train", SPEECH / "arctic/test"


def recordings_in(folder: Path) -> list[Path]:
    return sorted(folder.joinpath(*parts) for parts in find_audio(folder))


def clips_of(corpus: Path) -> dict[str, list[Path]]:
    """By speaker."""
    if not corpus.is_dir():
        raise SystemExit(
            f"{corpus}: no such test set. Make it with benchmarks.sets, and set "
            "RHYTHMSPLIT_TEST_DATA to that command's --out."
        )
    return {path.name: recordings_in(path) for path in sorted(corpus.iterdir()) if path.is_dir()}
