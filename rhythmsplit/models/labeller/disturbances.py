"""Other throats, rooms and lines, imitated on the labeller's (spectra, bands) powers."""

from functools import cache

import numpy as np
import soxr
from scipy import ndimage

from rhythmsplit.analysis.labeller import BANDS, STEP, band_powers
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.audio.perturb import add_reverb

FORMANT_BANDS = 28  # up to 3.5 kHz
NOISES, HUMS, NOISE_SPECTRA = 40, 10, 1536


def _curve(rng: np.random.Generator, deviation_db: float, knots: int, length: int) -> np.ndarray:
    """A smooth random gain."""
    return 10 ** (
        np.interp(
            np.linspace(0, knots - 1, length), range(knots), rng.normal(0, deviation_db, knots)
        )
        / 10
    )


@cache
def _steady_noises() -> np.ndarray:
    """(noises, spectra, bands): mostly white, and some mains hum."""
    rng, count = np.random.default_rng(0), NOISE_SPECTRA
    waves = rng.standard_normal((NOISES, count * STEP // 2))
    for wave in waves[:HUMS]:
        cycles = np.arange(len(wave)) * rng.choice([50, 60]) / SAMPLE_RATE
        wave[:] = 0.003 * wave + np.abs(cycles % 1 - rng.uniform(0.3, 0.5)) ** rng.uniform(1, 3)
    return np.stack([band_powers(wave, np.arange(count) * (STEP // 2)) for wave in waves])


def noise(rng: np.random.Generator, count: int) -> np.ndarray:
    """Band powers of a noise of any colour, with a mean of 1."""
    steady = _steady_noises()[rng.integers(NOISES)]
    powers = steady[rng.integers(len(steady) - count) :][:count].copy()
    powers *= _curve(rng, 4, 6, BANDS) * 10 ** (
        -rng.uniform(0, 4) * np.linspace(0, 1, BANDS) ** rng.uniform(0.3, 1)
    )
    return powers / powers.mean() * _curve(rng, rng.choice([0, 0, 3]), 10, count)[:, None]


def in_another_throat(
    wave: np.ndarray, centres: np.ndarray, is_voiced: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The powers around those samples, with any reverberation, which needs the wave."""
    # Playing faster gives a child's formants and pitch.
    speed = np.exp(rng.uniform(-0.15, 0.15) if rng.random() < 0.85 else rng.uniform(0.1, 0.35))
    wave = soxr.resample(wave, round(100 * speed), 100, "LQ")
    if rng.random() < 0.25:
        wave = add_reverb(wave, rng.uniform(0.1, 0.6), rng)
    powers = band_powers(wave, (centres / speed).astype(int).clip(0, len(wave)))
    if rng.random() < 0.05:  # A whisper is noise in place of pulses, with little below 500 Hz.
        whisper = ndimage.uniform_filter(powers, 3) * rng.gamma(2.5, 0.4, powers.shape)
        whisper *= 0.3 * np.minimum(1, (np.arange(BANDS) + 1) / rng.uniform(9, 16)) ** 4
        voiced = ndimage.uniform_filter1d(is_voiced.astype(float), 5)[:, None]
        powers = voiced * whisper + (1 - voiced) * powers * np.minimum(1, np.arange(BANDS) / 8) ** 3
    return np.abs(powers)


def with_other_formants(
    powers: np.ndarray, where: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Another vowel in those spectra, as loud and on the same pitch."""
    gain, own = np.ones(BANDS), powers[where].sum(axis=0) + 1e-20
    gain[:FORMANT_BANDS] = _curve(rng, rng.uniform(2.5, 8), 14, FORMANT_BANDS)
    share = ndimage.uniform_filter1d(where.astype(float), rng.integers(1, 9))
    return powers * (gain * own.sum() / (gain @ own)) ** share[:, None]


def in_another_room(powers: np.ndarray, has_gaps: bool, rng: np.random.Generator) -> np.ndarray:
    """`has_gaps` of digital silence, which noise then always fills."""
    powers = (
        powers * _curve(rng, 5, 7, BANDS) * _curve(rng, rng.uniform(0, 3), 16, len(powers))[:, None]
    )
    if rng.random() < 0.15:  # a softer passage
        gain_db = np.repeat(rng.permutation([0, rng.uniform(-30, 0)]), len(powers) // 2)
        powers = powers * 10 ** (ndimage.uniform_filter1d(gain_db, 60)[:, None] / 10)
    if has_gaps or rng.random() < 0.6:
        level = powers.mean() * 10 ** (-rng.uniform(3, 40) / 10)
        powers = powers + level * noise(rng, len(powers))
    if rng.random() < 0.15:  # rumble or hum, which must not pass for voicing
        low = noise(rng, len(powers)) * 10 ** -(np.arange(BANDS) * rng.uniform(0.3, 1.5)).clip(0, 9)
        powers = powers + low / low.mean() * powers.mean() * 10 ** (-rng.uniform(0, 30) / 10)
    if rng.random() < 0.25:  # a telephone line, a low sample rate or an old tape
        low, high, bands = rng.uniform(-3, 5), rng.uniform(26, 38), np.arange(BANDS)
        powers = powers * 10 ** -(
            (low - bands).clip(0) * 0.7 + (bands - high).clip(0) * rng.uniform(0.3, 3)
        )
    start = rng.integers(BANDS)
    powers[:, start : start + rng.integers(4)] *= 0.05
    return powers
