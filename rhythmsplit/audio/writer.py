"""Writing 16-bit audio that neither clips nor wraps round."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile

from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.utils.files import atomic_path


def to_int16(wave: np.ndarray) -> np.ndarray:
    assert np.isfinite(wave).all(), "NaN reached the audio writer"
    return np.clip(np.round(wave * 32768.0), -32768, 32767).astype(np.int16)


def write_wav(
    path: Path, blocks: Iterable[np.ndarray], comment: str = "", rate: int = SAMPLE_RATE
) -> None:
    """Write the blocks as one WAV or, by its suffix, FLAC, with `comment` in its metadata."""
    with (
        atomic_path(path) as scratch,
        scratch.open("w+b") as file,
        soundfile.SoundFile(
            file.fileno(),
            "w",
            rate,
            1,
            "PCM_16",
            format="FLAC" if path.suffix.lower() == ".flac" else "WAV",
            closefd=False,
        ) as sound,
    ):
        if comment:
            sound.software, sound.comment = "RhythmSplit", comment
        for block in blocks:
            sound.write(to_int16(block))


def flac_bytes(wave: np.ndarray, rate: int = SAMPLE_RATE) -> bytes:
    """A wave as a FLAC file, which every browser plays."""
    buffer = io.BytesIO()
    soundfile.write(buffer, to_int16(wave), rate, format="FLAC")
    return buffer.getvalue()
