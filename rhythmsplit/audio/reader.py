"""The one audio reader: a path, bytes or an array in, checked mono float32 out."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TypeAlias

import numpy as np
import soxr

from rhythmsplit.audio.decoders import BLOCK_SAMPLES, Decoded, decode
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.audio.level import within_full_scale
from rhythmsplit.errors import AudioError

Audio: TypeAlias = str | os.PathLike[str] | bytes | bytearray | np.ndarray | tuple[np.ndarray, int]
"""A path; a file's bytes (also as a uint8 array); or (samples, sample rate)."""

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".au", ".caf"}
    | {".sph", ".wv1", ".nist"}
    | {".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".mp4", ".aac", ".webm"}
)
MIN_LENGTH_S = 0.05
MAX_LENGTH_S = 12 * 3600
MAX_CHANNELS = 64
MIN_RATE, MAX_RATE = 4_000, 768_000
QUIET_CHANNEL_POWER = 1e-2  # relative to the strongest channel


class Recording:
    """A recording whose header has been checked. Its samples are read on demand, in blocks."""

    def __init__(self, audio: Audio, channel: int | None = None) -> None:
        """Without a `channel`, counted from 0, all are mixed."""
        self._audio, self._channel = audio, channel
        self.name = os.fspath(audio) if isinstance(audio, str | os.PathLike) else "the audio"
        with self._open() as decoded:
            self.rate, self.channels = decoded.rate, decoded.channels
            self.length_s = decoded.length_s
        if self.length_s is not None:
            self._check_length(self.length_s)
        if not 1 <= self.channels <= MAX_CHANNELS:
            raise AudioError(
                f"{self.name}: {self.channels} channels is past the limit of {MAX_CHANNELS}. "
                "Export the channel with the speech."
            )
        if channel is not None and not 0 <= channel < self.channels:
            raise AudioError(
                f"{self.name}: it has no channel {channel}. Give 0 to {self.channels - 1}."
            )
        if not MIN_RATE <= self.rate <= MAX_RATE:
            raise AudioError(
                f"{self.name}: "
                f"a sample rate of {self.rate} Hz is outside {MIN_RATE}-{MAX_RATE} Hz. "
                "Resample it to 16 kHz."
            )

    def blocks(self, rate: int = SAMPLE_RATE) -> Iterator[np.ndarray]:
        """Yield the recording as consecutive mono blocks at `rate`."""
        weights = self._channel_weights()
        stream = soxr.ResampleStream(self.rate, rate, 1) if rate != self.rate else None
        for block in self._checked_blocks():
            mono = block[:, 0] if self.channels == 1 else block @ weights
            yield stream.resample_chunk(np.ascontiguousarray(mono)) if stream else mono
        if stream:
            yield stream.resample_chunk(np.zeros(0, np.float32), last=True)

    def measured_length_s(self) -> float:
        """The header's length, or where it has none, that of the samples."""
        return self.length_s or sum(map(len, self._checked_blocks())) / self.rate

    def read(self, rate: int = SAMPLE_RATE) -> np.ndarray:
        """The whole recording, (samples,) float32, within [-1, 1]."""
        return within_full_scale(np.concatenate(list(self.blocks(rate))))

    def _check_length(self, length_s: float) -> None:
        if length_s == 0:
            raise AudioError(f"{self.name}: it holds no samples. Record or copy it again.")
        if length_s < MIN_LENGTH_S:
            raise AudioError(
                f"{self.name}: too short ({1000 * length_s:.3g} ms). "
                f"Give at least {MIN_LENGTH_S} s of audio."
            )
        if length_s > MAX_LENGTH_S:
            raise AudioError(
                f"{self.name}: longer than the limit of {MAX_LENGTH_S // 3600} hours. "
                "Split it into parts."
            )

    def _checked_blocks(self) -> Iterator[np.ndarray]:
        total = 0
        with self._open() as decoded:
            for block in decoded.blocks:
                if not np.isfinite(block).all():
                    raise AudioError(
                        f"{self.name}: it holds NaN or infinite samples. Export it again."
                    )
                total += len(block)
                if total > MAX_LENGTH_S * self.rate:
                    break
                yield block
        self._check_length(total / self.rate)

    def _channel_weights(self) -> np.ndarray:
        """Average the channels, turning over inverted ones. Quiet ones do not dilute the rest."""
        if self.channels == 1 or self._channel is not None:
            return np.eye(self.channels, dtype=np.float32)[self._channel or 0]
        products = np.zeros((self.channels, self.channels))
        for block in self._checked_blocks():
            centred = block - block.mean(axis=0, dtype=np.float64)
            products += centred.T @ centred
        power = np.diag(products)
        num_loud = np.sum(power >= QUIET_CHANNEL_POWER * power.max())
        strongest = np.argmax(power >= 0.99 * power.max())
        signs = np.where(products[strongest] < 0, -1.0, 1.0)
        return (signs / num_loud).astype(np.float32)

    @contextmanager
    def _open(self) -> Iterator[Decoded]:
        if isinstance(self._audio, tuple) and len(self._audio) == 2:
            yield _from_samples(*self._audio)
        else:
            with self._file() as file:
                yield decode(file, self.name)

    def _file(self) -> BinaryIO:
        audio = self._audio
        if isinstance(audio, str | os.PathLike):
            if not os.path.isfile(audio):
                raise AudioError(f"{self.name}: no such file. Check the path.")
            try:
                return open(audio, "rb")
            except OSError as error:
                raise AudioError(f"{self.name}: {error.strerror}. Check its permissions.") from None
        if isinstance(audio, bytes | bytearray):
            return io.BytesIO(audio)
        if isinstance(audio, np.ndarray) and audio.dtype == np.uint8:
            return io.BytesIO(audio.tobytes())
        raise AudioError(
            f"Cannot read audio from a bare {type(audio).__name__}. "
            "Pass a path, a file's bytes, or (samples, sample_rate)."
        )


def _from_samples(samples: np.ndarray, rate: int) -> Decoded:
    if np.ndim(samples) == 0:  # (rate, samples), the order that SciPy and Gradio use
        samples, rate = rate, samples  # type: ignore[assignment]
    samples = np.asarray(samples)
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu" or np.ndim(rate) or rate <= 0:
        raise AudioError(
            f"the audio: cannot use a {samples.dtype} array of shape {samples.shape} with that "
            "rate. Pass (samples,) or (samples, channels) numbers, and a rate in Hz."
        )
    if samples.ndim == 1:
        samples = samples[:, None]
    elif samples.shape[0] < samples.shape[1]:
        samples = samples.T

    def blocks() -> Iterator[np.ndarray]:
        full_scale = 1.0 if samples.dtype.kind == "f" else 2.0 ** (8 * samples.itemsize - 1)
        offset = 1.0 if samples.dtype.kind == "u" else 0.0
        for start in range(0, len(samples), BLOCK_SAMPLES):
            yield samples[start : start + BLOCK_SAMPLES].astype(np.float32) / full_scale - offset

    return Decoded(int(rate), samples.shape[1], len(samples) / rate, blocks())


def load_audio(audio: Audio, rate: int = SAMPLE_RATE) -> np.ndarray:
    """Read a path, bytes, a byte array or (samples, rate) as mono float32 in [-1, 1] at `rate`."""
    return Recording(audio).read(rate)
