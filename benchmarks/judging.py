"""Calling the independent judge, which comes with the test data."""

import json
import os
import subprocess
import sys
from pathlib import Path

SHARED = Path(os.environ.get("RHYTHMSPLIT_TEST_DATA", "../shared"))
SPEECH = SHARED / "speech"
TRAIN, TEST = SPEECH / "arctic/train", SPEECH / "arctic/test"


def judge(
    converted: Path, sources: Path, voices: Path, skip: list[str], language: str = "en"
) -> dict[str, float]:
    """The figures of `converted`, which holds <target>/<source>/<utterance>.wav."""
    command = [sys.executable, SHARED / "tools/judge.py", converted, "--sources", sources]
    command += ["--language", language]
    command += ["--voices", voices, "--skip", *(name for name in skip if name != "naturalness")]
    done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE)
    scores = json.loads(done.stdout)
    if "naturalness" not in skip:
        (scores["naturalness"],) = naturalness(converted)
    return scores


def naturalness(*folders: Path, every: int = 1) -> list[float]:
    """Each folder's predicted naturalness."""
    command = [sys.executable, SHARED / "tools/naturalness.py", *folders, "--every", every]
    done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE)
    return [json.loads(line)["naturalness"] for line in done.stdout.splitlines()]


def clips_of(corpus: Path) -> dict[str, list[Path]]:
    folders = sorted(folder for folder in corpus.iterdir() if folder.is_dir())
    return {folder.name: sorted(folder.glob("*.flac")) for folder in folders}
