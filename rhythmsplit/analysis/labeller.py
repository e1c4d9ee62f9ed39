"""The labeller: a small network, run in NumPy so that segmenting need not import torch."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.lib.stride_tricks import sliding_window_view
from safetensors import SafetensorError
from scipy import fft, special

from rhythmsplit.audio.frames import SAMPLE_RATE, interpolate
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.pretrained import locate
from rhythmsplit.utils.files import stamp

STEP = 160  # samples: 10 ms. Each step hears two short spectra, 5 ms apart.
STEP_S = STEP / SAMPLE_RATE
WINDOW, FFT_SIZE, BANDS = 200, 256, 40
FLOOR = 1e-7  # of the loud moments' power
SILENCE = 1e-7  # Under this power nothing counts as loud.
DILATIONS = (1, 2, 4, 8, 16, 1, 2, 4)
WORD_STRIDE, WORD_DILATIONS = 2, (1, 2, 4, 8, 1, 3)  # Its word layers take every other step.

# What it tells apart: ARPAbet's phones, a stop's closure, and silence.
SOUNDS = {
    "vowel": "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW",
    "sonorant": "L M N NG R W Y",
    "obstruent": "B CH D DH F G HH JH K P S SH T TH V Z ZH CL",
    "pause": "SIL",
}
PHONES = " ".join(SOUNDS.values()).split()
MEMBERS = np.array([[phone in own.split() for own in SOUNDS.values()] for phone in PHONES])


def _filters() -> np.ndarray:
    mels = np.log1p(fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE) / 700) - np.log1p(60 / 700)
    places = mels[:, None] / mels[-1] * (BANDS + 1)
    return np.maximum(0, 1 - np.abs(places - np.arange(1, BANDS + 1))).astype(np.float32)


FILTERS, TAPER = _filters(), np.hanning(WINDOW).astype(np.float32)


def band_powers(wave: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(centres, bands), around those samples of a 16 kHz wave."""
    padded = np.pad((wave - wave.mean()).astype(np.float32), WINDOW // 2)
    spectra = fft.rfft(sliding_window_view(padded, WINDOW)[centres] * TAPER, FFT_SIZE)
    return (spectra.real**2 + spectra.imag**2) @ FILTERS


def inputs_of(powers: np.ndarray, gain: float = 1.0) -> np.ndarray:
    """(steps, 2 * bands) log powers against the loud moments, from (2 * steps, bands)."""
    loud = max(SILENCE, float(np.quantile(powers.mean(axis=1), 0.98)))
    return (
        ((np.log(gain * powers / loud + FLOOR) + 7) / 4).reshape(-1, 2 * BANDS).astype(np.float32)
    )


class Probabilities(NamedTuple):
    """Step n is centred on n * 10 ms."""

    phones: np.ndarray  # (steps, phones)
    boundary: np.ndarray  # (steps,) each boundary adds 1 to the steps around it
    nucleus: np.ndarray  # (steps,) and each syllable, early in its vowel
    hidden: np.ndarray  # (steps, channels) the last layer's input


class Labeller:
    """Residual convolutions of three taps. `models.labeller` trains the same in torch."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights = {name: np.ascontiguousarray(weights[name].T, np.float32) for name in weights}

    def __call__(self, wave: np.ndarray) -> Probabilities:
        """Of a 16 kHz wave."""
        halves = np.arange(2 * (len(wave) // STEP + 1)) * (STEP // 2) - STEP // 4
        inputs = inputs_of(band_powers(wave, halves.clip(0, len(wave))))
        hidden = self._residual("layers", self._layer("input", _taps(inputs, 1)), DILATIONS)
        logits = self._layer("output", hidden)
        boundary, nucleus = special.expit(logits[:, :2]).T
        return Probabilities(special.softmax(logits[:, 2:], axis=1), boundary, nucleus, hidden)

    def word_odds(self, probabilities: Probabilities, times_s: np.ndarray) -> np.ndarray:
        """(2, times) log odds: that a word has an edge there, and that a pause belongs there."""
        hidden = self._layer("word_input", probabilities.hidden[::WORD_STRIDE])
        logits = self._layer("word_output", self._residual("word_layers", hidden, WORD_DILATIONS))
        return interpolate(logits, times_s / (WORD_STRIDE * STEP_S)).T

    def _residual(self, name: str, hidden: np.ndarray, dilations: tuple[int, ...]) -> np.ndarray:
        for index, dilation in enumerate(dilations):
            hidden += self._layer(f"{name}.{index}", _taps(_normalised(hidden), dilation)).clip(0)
        return _normalised(hidden)

    def _layer(self, name: str, values: np.ndarray) -> np.ndarray:
        return values @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]


def load_labeller(run: str | Path) -> Labeller:
    """The shipped `labeller`, or a run that trained one."""
    folder = locate(run)
    path = (folder / "model" if (folder / "model").is_dir() else folder) / "model.safetensors"
    return _load(path, stamp(str(path)))


@lru_cache(maxsize=4)
def _load(path: Path, _stamp: str) -> Labeller:
    try:
        arrays = safetensors.numpy.load_file(path)
        labeller = Labeller({name.removeprefix("weights."): arrays[name] for name in arrays})
        labeller(np.zeros(STEP))
    except (OSError, SafetensorError, KeyError, ValueError):
        raise RhythmSplitError(
            f"{path.parent}: no labeller here, or a damaged one. Give a run that trained one."
        ) from None
    return labeller


def _taps(values: np.ndarray, dilation: int) -> np.ndarray:
    taps = np.zeros((len(values), 3, values.shape[1]), np.float32)
    taps[dilation:, 0] = values[:-dilation]
    taps[:, 1] = values
    taps[:-dilation, 2] = values[dilation:]
    return taps.reshape(len(values), -1)


def _normalised(hidden: np.ndarray) -> np.ndarray:
    centred = hidden - hidden.mean(axis=1, keepdims=True)
    return centred / np.sqrt(np.square(centred).mean(axis=1, keepdims=True) + 1e-5)
