"""Opening audio files: soundfile for what it knows, PyAV for what phones and browsers record."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import soundfile

from rhythmsplit.errors import AudioError, first_line

BLOCK_SAMPLES = 1 << 18
UNKNOWN_WAV_SIZE = 0x7FFF_0000  # Programs that write to a pipe claim at least this many bytes.
UNKNOWN_LENGTH = 1 << 62  # What libsndfile reports when the header has no length.
MAX_TAG_BYTES = 1024  # after the last of an MP3's or an Ogg's sound
MAX_MISSING_S = 0.25  # A container rounds its length to its packets.
# Only these, and from a file object: a playlist in disguise cannot name other files or URLs.
PYAV_FORMATS = "mov,matroska,aac,mp3,ogg"


@dataclass(frozen=True)
class Decoded:
    """A recording's header, and its float32 (samples, channels) blocks, not yet read."""

    rate: int
    channels: int
    length_s: float | None
    blocks: Iterator[np.ndarray]


class _Stream(soundfile.SoundFile):
    """soundfile seeks after each read, which fails on a FLAC with no length and glitches MP3."""

    def seekable(self) -> bool:
        return False


def decode(file: BinaryIO, name: str) -> Decoded:
    """Open `file` by its content, whatever its extension says."""
    size = file.seek(0, os.SEEK_END)
    if not size:
        raise AudioError(f"{name}: the file is empty. Record or copy it again.")
    try:
        if mp3 := _mp3_without_length(file, name):
            return mp3
        if _goes_past_its_header(file, size):
            return _with_pyav(file, name, "it is joined or streamed, and longer than it says")
        file.seek(0)
        sound = _Stream(file)
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(". ")
        return _with_pyav(file, name, f"not audio, damaged, or of an unsupported depth ({cause})")
    if _is_cut_short(sound, file):
        raise _truncated(name)
    length_s = sound.frames / sound.samplerate if sound.frames < UNKNOWN_LENGTH else None
    return Decoded(
        sound.samplerate, sound.channels, length_s, _soundfile_blocks(sound, name, length_s)
    )


def _mp3_without_length(file: BinaryIO, name: str) -> Decoded | None:
    """libsndfile guesses such a file's length from its first frame's bit rate, and stops there.

    So it is given a silent first frame at the lowest rate, which makes the guess too long.
    """
    file.seek(0)
    tag = file.read(10)
    tag_size = sum(byte << 7 * n for n, byte in enumerate(tag[:5:-1]))
    start = file.seek(10 + tag_size if tag.startswith(b"ID3") else 0)
    first = file.read(48)
    if not re.match(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]..", first, re.DOTALL):
        return None
    if re.search(rb"Xing|Info", first):
        return None
    file.seek(0)
    with _Stream(file) as sound:
        rate = sound.samplerate
    samples, bit_rate = (1152, 32_000) if rate >= 32_000 else (576, 8_000)
    header = bytes([0xFF, first[1] | 1, 0x10 | first[2] & 0x0C, first[3]])
    file.seek(start)
    sound = _Stream(io.BytesIO(header.ljust(samples * bit_rate // 8 // rate, b"\0") + file.read()))
    sound.read(samples)
    return Decoded(rate, sound.channels, None, _soundfile_blocks(sound, name, None))


def _goes_past_its_header(file: BinaryIO, size: int) -> bool:
    """libsndfile stops where an MP3's header or an Ogg's first stream says that it ends."""
    file.seek(0)
    with _Stream(file) as sound:
        if sound.format not in ("MP3", "OGG"):
            return False
        # Seeking in an Ogg jumps about the file, so only reading shows where a stream ends.
        # Asked for more than is left, it would decode the rest of an MP3 and throw that away.
        left = sound.frames
        while left and len(block := sound.read(min(left, BLOCK_SAMPLES), dtype="float32")):
            left -= len(block)
        return size - file.tell() > MAX_TAG_BYTES


def _truncated(name: str) -> AudioError:
    return AudioError(
        f"{name}: the file is truncated or damaged: it holds less than its header says. "
        "Copy or export it again."
    )


def _is_cut_short(sound: soundfile.SoundFile, file: BinaryIO) -> bool:
    """libsndfile 1.2 reads half a file as if it were whole, and says so at most in its log."""
    if sound.format == "NIST":
        place = file.tell()
        file.seek(0)
        count = re.search(rb"sample_count -i (\d+)", file.read(1024))
        file.seek(place)
        return count is not None and sound.frames < int(count[1])
    field = {"W64": "riff", "RF64": "Riff size", "AU": "Data Size"}.get(sound.format, "data|SSND")
    sizes = re.search(rf"(?:{field}) *: (\d+) \(should be (\d+)\)", sound.extra_info)
    return sizes is not None and int(sizes[2]) + 16 < int(sizes[1]) < UNKNOWN_WAV_SIZE


def _soundfile_blocks(
    sound: soundfile.SoundFile, name: str, length_s: float | None
) -> Iterator[np.ndarray]:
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
        if length_s and total < 0.9 * length_s * sound.samplerate:
            raise _truncated(name)


def _with_pyav(file: BinaryIO, name: str, why: str) -> Decoded:
    """`why` is what kept libsndfile from it."""
    try:
        import av
    except ImportError:
        raise AudioError(
            f"{name}: {why}. Export a WAV, or install the 'codecs' extra, which reads M4A, WebM "
            "and joined files."
        ) from None
    file.seek(0)
    try:
        options = {"format_whitelist": PYAV_FORMATS, "protocol_whitelist": "none"}
        container = av.open(file, "r", container_options=options, metadata_errors="ignore")
    except av.FFmpegError:
        raise AudioError(
            f"{name}: {why}. Export it as 16-bit WAV, FLAC, MP3, Ogg or M4A."
        ) from None
    if not container.streams.audio:
        raise AudioError(f"{name}: the file has no sound track. Choose a recording with audio.")
    stream = container.streams.audio[0]
    rate = stream.rate
    layout = stream.layout
    may_be_joined = container.format.name in ("mp3", "ogg")
    is_timed = container.format.name not in ("mp3", "ogg", "aac")
    whole_s = (container.duration or 0) / av.time_base if is_timed else 0
    is_alone = len(container.streams) == 1  # A video may outlast its sound.

    def blocks() -> Iterator[np.ndarray]:
        to_float = av.AudioResampler(format="fltp", layout=layout, rate=rate)
        # Where two files were joined, the second one's tags come as a packet that is no sound.
        passed_over = (av.InvalidDataError,) if may_be_joined else ()
        reached_s = 0.0
        with container:
            try:
                for packet in container.demux():
                    end = (packet.pts or 0) + (packet.duration or 0)
                    reached_s = max(reached_s, float(end * (packet.time_base or 0)))
                    if packet.stream is not stream:
                        continue
                    with suppress(*passed_over):
                        for frame in stream.decode(packet):
                            yield from (part.to_ndarray().T for part in to_float.resample(frame))
            except (av.FFmpegError, ValueError) as error:
                raise AudioError(
                    f"{name}: the file is damaged, or joins unlike parts ({first_line(error)}). "
                    "Export it again."
                ) from None
        if reached_s < whole_s - MAX_MISSING_S:
            raise _truncated(name)

    return Decoded(rate, stream.channels, whole_s if whole_s and is_alone else None, blocks())
