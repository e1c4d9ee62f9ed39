"""The features that a model of the waveform trains on, at its own sample rate."""

import numpy as np
from scipy import fft, ndimage

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.excitation import locked_pulse_train
from rhythmsplit.audio.frames import SAMPLE_RATE, frames_to_samples
from rhythmsplit.audio.writer import to_int16
from rhythmsplit.features.makers import Maker

FULL_SCALE = 32768
EMPTY_BELOW_PEAK_DB = 75.0
CLIFF_DB, CLIFF_HZ = 25.0, 1000.0
ROLL_OFF = 0.94  # of the bandwidth: where a resampler's filter begins


def kind_at(kind: str, rate: int) -> str:
    """One store may hold a kind at several rates."""
    return kind if rate == SAMPLE_RATE else f"{kind}_{rate}"


def samples_of(clip: Analysis, rate: int) -> np.ndarray:
    """(frames, hop)."""
    length = frames_to_samples(clip.num_frames, rate)
    wave = clip.wave_at(rate)[:length]
    return np.pad(wave, (0, length - len(wave))).reshape(clip.num_frames, -1)


def bandwidth_hz(frames: np.ndarray, rate: int, min_hz: float = SAMPLE_RATE / 2) -> float:
    """Where (frames, hop) samples end in frequency, whatever rate their file claimed.

    It is never below `min_hz`: what lies under that is the voice, however it was recorded.
    """
    power = np.abs(fft.rfft(frames * np.hanning(frames.shape[1]) ** 2)) ** 2
    peaks_db = 10 * np.log10(ndimage.uniform_filter1d(power, 3).max(axis=0) + 1e-20)
    hz = fft.rfftfreq(frames.shape[1], 1 / rate)
    above_db = np.maximum.accumulate(peaks_db[::-1])[::-1]
    before_db = np.interp(hz - CLIFF_HZ, hz, above_db)
    is_empty = (above_db < above_db[0] - EMPTY_BELOW_PEAK_DB) | (above_db < before_db - CLIFF_DB)
    ends_hz = hz[is_empty & (hz > min_hz)]
    return max(min_hz, ROLL_OFF * ends_hz[0] if len(ends_hz) else rate / 2)


def wave_maker(rate: int = SAMPLE_RATE) -> Maker:
    return Maker(
        kind_at("wave", rate),
        {"wave": rate},
        lambda clip, *_: to_int16(samples_of(clip, rate)),
        uses_original=rate != SAMPLE_RATE,
    )


def synthesis_makers(rate: int) -> list[Maker]:
    """The wave, pulses locked to its own, and its bandwidth."""

    def pulses(clip: Analysis, *_: object) -> np.ndarray:
        train = locked_pulse_train(samples_of(clip, rate).ravel(), clip.f0, rate)
        return train.reshape(clip.num_frames, -1).astype(np.float16)

    def bandwidth(clip: Analysis, *_: object) -> np.ndarray:
        return np.full(clip.num_frames, bandwidth_hz(samples_of(clip, rate), rate), np.float32)

    is_wide = rate != SAMPLE_RATE
    return [
        wave_maker(rate),
        Maker(
            kind_at("pulses", rate), {"pulses": rate}, pulses, uses_f0=True, uses_original=is_wide
        ),
        Maker(kind_at("bandwidth", rate), {"bandwidth": rate}, bandwidth, uses_original=is_wide),
    ]
