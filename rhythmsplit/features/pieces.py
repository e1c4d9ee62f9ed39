"""From a corpus's source to its clips: one, or several where a long recording pauses."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import fft

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.teachers import fit_codes, load_array
from rhythmsplit.audio.frames import HOP, SAMPLE_RATE, count_frames
from rhythmsplit.audio.level import is_silent
from rhythmsplit.audio.pauses import split_at_pauses
from rhythmsplit.audio.writer import to_int16
from rhythmsplit.corpus.source import Source, read_source
from rhythmsplit.errors import AudioError
from rhythmsplit.features.store import Piece
from rhythmsplit.utils.pickles import load_data_pickle

CLIPPED_LEVEL, CLIPPED_SHARE = 0.97, 1e-3
BLOCK = 1 << 20
# SpeechSplit's folders keep F0 only as a score within the utterance. Any scale restores the score.
NOMINAL_F0_HZ, NOMINAL_LOG_DEVIATION = 150.0, 0.2


def is_prepared(source: Source) -> bool:
    return any(what.endswith("mel") for what, _ in source.arrays)


def read_pieces(
    source: Source, split_length_s: float, with_original: bool = False
) -> tuple[int, Iterator[tuple[Piece, Analysis]]]:
    """The source's own sample rate, and its pieces."""
    if is_prepared(source):
        return SAMPLE_RATE, iter([_prepared_piece(source)])
    rate = source.rate
    original = read_source(source, rate) if with_original else None
    return rate, _audio_pieces(source, split_length_s, original, rate)


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


def _audio_pieces(
    source: Source, split_length_s: float, original: np.ndarray | None, rate: int
) -> Iterator[tuple[Piece, Analysis]]:
    wave, code_path = read_source(source), dict(source.arrays).get("code")
    codes = (
        fit_codes(load_array(code_path), count_frames(len(wave)), code_path) if code_path else None
    )
    blocks = (wave[start : start + BLOCK] for start in range(0, len(wave), BLOCK))
    for number, window in enumerate(split_at_pauses(blocks, split_length_s), start=1):
        clip = Analysis(window.wave, window=window)
        if codes is not None:
            clip.given_codes = codes[window.start // HOP :][: clip.num_frames]
        if original is not None:
            start, end = (round(n * rate / SAMPLE_RATE) for n in (window.start, window.end))
            clip.original = original[start:end], rate
        magnitude = np.abs(window.wave)
        piece = Piece(
            name=source.name if number == 1 and window.is_last else f"{source.name}~{number:03}",
            start=window.start,
            end=window.end,
            frames=clip.num_frames,
            digest=_digest(to_int16(window.wave)),
            silent=is_silent(window.wave),
            clipped=bool(np.mean(magnitude > CLIPPED_LEVEL) > CLIPPED_SHARE),
            absent=[],
        )
        yield piece, clip


def _prepared_piece(source: Source) -> tuple[Piece, Analysis]:
    from rhythmsplit.audio import mel

    paths = dict(source.arrays)
    statistics = paths.pop("mfcc_stats", None)
    arrays = {what: load_array(path) for what, path in paths.items()}
    if "speechsplit_mel" in arrays:
        score = arrays.pop("speechsplit_f0").reshape(-1)
        log_ratio = 4 * (2 * np.clip(score, 0, 1) - 1) * NOMINAL_LOG_DEVIATION
        arrays["f0"] = NOMINAL_F0_HZ * np.exp(log_ratio) * (score > 0)
        arrays["mel"] = arrays.pop("speechsplit_mel") - mel.SPEECHSPLIT_OFFSET
    if (
        arrays["mel"].shape[1:] != (mel.NUM_BANDS,)
        or len({len(array) for array in arrays.values()}) > 1
    ):
        raise AudioError(
            f"{source.path}: its arrays differ in length, or the mel is not (frames, 80). "
            f"Prepare it again."
        )
    # Their cepstra are stored standardised. Their statistics undo that, or the mel stands in.
    standardised, arrays["cepstrum"] = arrays.get("cepstrum"), fft.dct(arrays["mel"], norm="ortho")
    if standardised is not None and statistics:
        width = standardised.shape[1]
        mean, deviation = (
            np.ravel(values)[:width] for values in load_data_pickle(Path(statistics))[:2]
        )
        arrays["cepstrum"][:, :width] = standardised * deviation + mean
    arrays.setdefault("f0", np.zeros(len(arrays["mel"]), np.float32))
    arrays["level"] = 10 * np.log10(np.mean(mel.mel_to_amplitude(arrays["mel"]) ** 2, axis=1))
    frames, codes = len(arrays["mel"]), arrays.pop("code", None)
    parts: dict[str, Any] = arrays
    piece = Piece(
        name=source.name,
        start=0,
        end=frames * HOP,
        frames=frames,
        digest=_digest(arrays["mel"]),
        silent=False,
        clipped=False,
        absent=[],
    )
    return piece, Analysis(np.zeros(0, np.float32), given_codes=codes, **parts)
