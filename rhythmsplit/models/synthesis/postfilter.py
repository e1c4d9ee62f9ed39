"""Giving a predicted envelope back the detail that regression blurs."""

from functools import cache

import numpy as np

from rhythmsplit.audio import world
from rhythmsplit.audio.frames import SAMPLE_RATE, sharpen

# Fine detail and high bands are blurred most. Broad shape and low bands carry the likeness.
COEFFICIENTS, COEFFICIENT_SHARES = (1, 7, 24), (0.0, 0.6, 2.6)
BANDS_HZ, BAND_SHARES = (1500, 3000), (0.6, 2.3)
SHARPENING = 0.85  # in time, of all but the level and the tilt


@cache
def _coding() -> np.ndarray:
    """(bins, 60), from a log spectrum to its coefficients."""
    return np.linalg.pinv(world.envelope_basis())


def widened(envelope: np.ndarray, f0_hz: np.ndarray, widening: float) -> np.ndarray:
    """A (frames, 60) envelope with more contrast, and the same mean power in every band."""
    basis, order = world.envelope_basis(), np.arange(world.ENVELOPE_SIZE)
    voiced = f0_hz > 0 if f0_hz.any() else slice(None)
    shares = np.interp(order, COEFFICIENTS, COEFFICIENT_SHARES)
    change = shares * (envelope - envelope[voiced].mean(axis=0))
    change += (order > 1) * (sharpen(envelope, SHARPENING) - envelope)
    bands = np.interp(np.linspace(0, SAMPLE_RATE / 2, basis.shape[1]), BANDS_HZ, BAND_SHARES)
    wider = envelope + (widening - 1) * change @ (basis * bands @ _coding())
    before, after = (np.exp(one[voiced] @ basis).mean(axis=0) for one in (envelope, wider))
    return wider + np.log(before / after) @ _coding()
