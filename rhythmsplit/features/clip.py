"""One stretch of speech whose features are each computed once, when first asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rhythmsplit.audio import world
from rhythmsplit.audio.frames import SAMPLE_RATE, count_frames, resample
from rhythmsplit.audio.level import level_db
from rhythmsplit.config import F0_RANGE_HZ


class Clip:
    """A 16 kHz wave. `known` supplies features that need not, or cannot, come from it."""

    f0_range_hz = F0_RANGE_HZ  # Set it before asking for the F0.
    original: tuple[np.ndarray, int] | None = None  # the same stretch as recorded, and its rate
    phones: Any = None  # kept here by `rhythm.segmenters.phones_of`

    def __init__(self, wave: np.ndarray, **known: np.ndarray) -> None:
        self.wave, self.known = wave, known
        self.num_frames = count_frames(len(wave)) if len(wave) else len(next(iter(known.values())))

    def _once(self, kind: str, make: Callable[[], Any]) -> np.ndarray:
        # Not functools.cached_property: before Python 3.12 its lock would serialise the threads.
        if kind not in self.known:
            self.known[kind] = make()
        return self.known[kind]

    def wave_at(self, rate: int) -> np.ndarray:
        """With whatever the original has above 8 kHz."""
        if rate == SAMPLE_RATE:
            return self.wave
        return resample(*(self.original or (self.wave, SAMPLE_RATE)), rate)

    @property
    def mel(self) -> np.ndarray:
        from rhythmsplit.audio import mel  # slow to import, and the default model can do without

        return self._once("mel", lambda: mel.mel_spectrogram(self.wave))

    @property
    def cepstrum(self) -> np.ndarray:
        from rhythmsplit.audio import mel

        return self._once("cepstrum", lambda: mel.cepstrum(self.mel))

    @property
    def f0(self) -> np.ndarray:
        return self._once("f0", lambda: world.extract_f0(self.wave, self.f0_range_hz))

    @property
    def envelope(self) -> np.ndarray:
        return self._once("envelope", lambda: world.extract_envelope(self.wave, self.f0))

    @property
    def aperiodicity(self) -> np.ndarray:
        return self._once("aperiodicity", lambda: world.extract_aperiodicity(self.wave, self.f0))

    @property
    def level(self) -> np.ndarray:
        return self._once("level", lambda: level_db(self.wave))

    @property
    def world(self) -> world.WorldFrames:
        return world.WorldFrames(self.f0, self.envelope, self.aperiodicity)
