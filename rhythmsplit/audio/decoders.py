"""Opening audio files: soundfile for what it knows, PyAV for what phones and browsers record."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import soundfile

from rhythmsplit.errors import AudioError, first_line

BLOCK_SAMPLES = 1 << 18
UNKNOWN_WAV_SIZE = 0x7FFF_0000  # Programs that write to a pipe claim at least this many bytes.
UNKNOWN_LENGTH = 1 << 62  # What libsndfile reports when the header has no length.


@dataclass(frozen=True)
class Decoded:
    """A recording's header, and its float32 (samples, channels) blocks, not yet read."""

    rate: int
    channels: int
    length_s: float | None
    blocks: Iterator[np.ndarray]


def decode(file: BinaryIO, name: str) -> Decoded:
    """Open `file` by its content, whatever its extension says."""
    file.seek(0)
    head = file.read(4096)
    file.seek(0)
    if not head:
        raise AudioError(f"{name}: the file is empty. Record or copy it again.")
    if head[4:8] == b"ftyp":
        return _with_pyav(file, name, "mov")
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return _with_pyav(file, name, "matroska")
    if head[:2] in (b"\xff\xf1", b"\xff\xf9"):
        return _with_pyav(file, name, "aac")
    try:
        sound = soundfile.SoundFile(file)
    except soundfile.LibsndfileError as error:
        raise AudioError(f"{name}: {_why_unreadable(head, error)}") from None
    if _is_cut_short(sound.extra_info):
        raise _truncated(name)
    length_s = sound.frames / sound.samplerate if sound.frames < UNKNOWN_LENGTH else None
    return Decoded(sound.samplerate, sound.channels, length_s, _soundfile_blocks(sound, name))


def _truncated(name: str) -> AudioError:
    return AudioError(f"{name}: the file is truncated or damaged. Copy or export it again.")


def _is_cut_short(log: str) -> bool:
    """libsndfile reads a truncated file without complaint, and says so only in its log."""
    sizes = re.search(r"(?:data|SSND) *: (\d+) \(should be (\d+)\)", log)
    return sizes is not None and int(sizes[2]) + 16 < int(sizes[1]) < UNKNOWN_WAV_SIZE


def _why_unreadable(head: bytes, error: soundfile.LibsndfileError) -> str:
    start = head.find(b"fmt ")
    if head[8:12] == b"WAVE" and 0 <= start <= len(head) - 24:
        order = ">" if head.startswith(b"RIFX") else "<"
        (bits,) = struct.unpack_from(f"{order}H", head, start + 22)
        if bits > 32:
            return f"{bits}-bit integer samples are an unsupported depth. Export 8 to 32 bits."
        if head.startswith(b"RIFX") and head[start + 8 : start + 10] == b"\xff\xfe":
            return "big-endian extensible WAV is unsupported. Export a plain WAV or FLAC."
    cause = error.error_string.rstrip(". ")
    return f"not audio, or damaged ({cause}). Export it as WAV, FLAC, MP3, Ogg or M4A."


def _soundfile_blocks(sound: soundfile.SoundFile, name: str) -> Iterator[np.ndarray]:
    total = 0
    size = max(1, BLOCK_SAMPLES // sound.channels)
    with sound:
        try:
            while len(block := sound.read(size, dtype="float32", always_2d=True)):
                total += len(block)
                yield block
        except soundfile.LibsndfileError:
            raise _truncated(name) from None
        # An MP3 header may only estimate the length.
        if sound.frames < UNKNOWN_LENGTH and total < 0.9 * sound.frames:
            raise _truncated(name)


def _with_pyav(file: BinaryIO, name: str, container_format: str) -> Decoded:
    try:
        import av
    except ImportError:
        raise AudioError(
            f"{name}: M4A and WebM need PyAV. Install the 'codecs' extra, or export a WAV."
        ) from None
    try:
        # A fixed format and a file object: a playlist in disguise cannot name other files or URLs.
        container = av.open(file, mode="r", format=container_format)
    except av.FFmpegError:
        raise _truncated(name) from None
    if not container.streams.audio:
        raise AudioError(f"{name}: the file has no sound track. Choose a recording with audio.")
    stream = container.streams.audio[0]

    def blocks() -> Iterator[np.ndarray]:
        to_float = av.AudioResampler(format="fltp", layout=stream.layout, rate=stream.rate)
        with container:
            try:
                for frame in container.decode(stream):
                    for converted in to_float.resample(frame):
                        yield converted.to_ndarray().T
            except av.FFmpegError as error:
                raise AudioError(
                    f"{name}: the file is damaged ({first_line(error)}). Export it again."
                ) from None

    length_s = container.duration / av.time_base if container.duration else None
    return Decoded(stream.rate, stream.channels, length_s, blocks())
