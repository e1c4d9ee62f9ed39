"""The glottal source of the learned synthesiser: a band-limited pulse train on an F0 contour."""

import numpy as np
from scipy import ndimage

from rhythmsplit.audio.frames import FRAME_S, HOP, SAMPLE_RATE
from rhythmsplit.audio.pitch import fill_unvoiced

LOCKING_PERIODS = 3


def _f0_per_sample(f0_hz: np.ndarray, rate: int) -> np.ndarray:
    hop = round(rate * FRAME_S)
    return np.interp(np.arange(len(f0_hz) * hop) / hop, np.arange(len(f0_hz)), fill_unvoiced(f0_hz))


def _pulses(cycles: np.ndarray, f0_hz: np.ndarray, rate: int) -> np.ndarray:
    """Equal harmonics up to half the rate, with the spectral density of unit noise at 16 kHz."""
    angle = (2 * np.pi * (cycles - np.round(cycles))).astype(np.float32)
    angle[np.abs(angle) < 1e-6] = 1e-6
    count = (rate / 2 / f0_hz - 1).astype(np.float32)
    whole = np.floor(count)
    summed = np.sin((whole + 0.5) * angle) / (2 * np.sin(angle / 2)) - 0.5
    # A harmonic that appeared at once as F0 fell would click, so the top one fades in.
    summed += (count - whole) * np.cos((whole + 1) * angle)
    return summed * np.sqrt(4 * f0_hz / SAMPLE_RATE, dtype=np.float32)


def pulse_train(f0_hz: np.ndarray, rate: int) -> np.ndarray:
    """(frames * hop,) pulses on a (frames,) contour. They run on through its unvoiced frames."""
    fine_hz = _f0_per_sample(f0_hz, rate)
    return _pulses(np.cumsum(fine_hz / rate), fine_hz, rate)


def locked_pulse_train(wave: np.ndarray, f0_hz: np.ndarray, rate: int) -> np.ndarray:
    """As `pulse_train`, with each pulse where `wave`, of frames * hop samples, has its own.

    A loss against the recording then compares harmonic with harmonic, and pulse with pulse.
    """
    return _pulses(_locked_cycles(wave, f0_hz, rate), _f0_per_sample(f0_hz, rate), rate)


def glottal_closures(wave: np.ndarray, f0_hz: np.ndarray, delay: float = 0.0) -> np.ndarray:
    """The fractional samples of a 16 kHz wave that lie `delay` periods after each closure."""
    padded = np.pad(wave, (0, len(f0_hz) * HOP - len(wave)))
    # Half the rate is precise enough, at half the cost.
    cycles = _locked_cycles(padded[::2] + padded[1::2], f0_hz, SAMPLE_RATE // 2)
    cycles = np.maximum.accumulate(cycles) - delay
    whole = np.arange(np.floor(cycles[0]) + 1, cycles[-1])
    return 2 * np.interp(whole, cycles, np.arange(len(cycles))) + 0.5


def _locked_cycles(wave: np.ndarray, f0_hz: np.ndarray, rate: int) -> np.ndarray:
    """(samples,) glottal cycles so far: a whole number at each closure."""
    cycles = np.cumsum(_f0_per_sample(f0_hz, rate) / rate)
    # Averaging over whole cycles, however long each is, leaves only the fundamental.
    angle = (-2 * np.pi * (cycles - np.floor(cycles))).astype(np.float32)
    fundamental = wave * (np.cos(angle) + 1j * np.sin(angle))
    grid = np.arange(0, cycles[-1] + 0.25, 0.125)
    slow = np.diff(
        np.interp(grid - 0.0625, cycles, np.cumsum(fundamental, dtype=complex)), append=0
    )[:-1]
    for periods in (1, LOCKING_PERIODS - 1):
        slow = ndimage.uniform_filter1d(slow, 8 * periods)
    cycles += np.interp(cycles, grid[:-1], np.unwrap(np.angle(slow))) / (2 * np.pi)
    # The glottis closes at one phase of the fundamental, which depends on the voice and the
    # microphone. The rise of the energy marks it.
    voiced = np.repeat(f0_hz > 0, len(wave) // len(f0_hz))
    step = round(rate / 4000)
    energy = ndimage.uniform_filter1d(np.abs(np.diff(wave, prepend=0)), step) * voiced
    by_phase = np.bincount((32 * cycles).astype(int) % 32, energy, 32)
    closure = (np.argmax(np.roll(by_phase, -1) - np.roll(by_phase, 2)) + 0.5) / 32
    return cycles - closure
