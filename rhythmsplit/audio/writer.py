"""Writing 16-bit audio that neither clips nor wraps round."""

import errno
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
    kind = "FLAC" if path.suffix.lower() == ".flac" else "WAV"
    try:
        with (
            atomic_path(path) as scratch,
            scratch.open("w+b") as file,
            soundfile.SoundFile(file.fileno(), "w", rate, 1, "PCM_16", None, kind, False) as sound,
        ):
            if comment:
                sound.software, sound.comment = "RhythmSplit", comment
            for block in blocks:
                sound.write(to_int16(block))
    except (soundfile.LibsndfileError, AssertionError) as error:  # A short write is an assertion.
        if isinstance(error, AssertionError) and error.args:
            raise
        raise OSError(errno.EIO, "cannot be written whole", str(path)) from None


def flac_bytes(wave: np.ndarray, rate: int = SAMPLE_RATE) -> bytes:
    """A wave as a FLAC file, which every browser plays."""
    buffer = io.BytesIO()
    soundfile.write(buffer, to_int16(wave), rate, format="FLAC")
    return buffer.getvalue()
