"""Examples for the labeller's word layers: where words meet, and where a pause was cut out."""

import numpy as np

from rhythmsplit.analysis.labeller import STEP, band_powers, inputs_of
from rhythmsplit.audio.frames import HOP
from rhythmsplit.data.needs import Drawn, Item
from rhythmsplit.features.waves import FULL_SCALE
from rhythmsplit.models.labeller.disturbances import in_another_room
from rhythmsplit.models.labeller.examples import EXAMPLE_STEPS, HALVES, SILENCE, Phones
from rhythmsplit.models.labeller.targets import MARK_SAMPLES, WORD_FLAG

EDGE_WIDTH = 1.8  # a deviation, in steps
CUT_SHARE, ROOM_SHARE = 0.7, 0.3
LOG_TEMPO_RANGE = (-0.25, 0.2)


def add_word_example(item: Item, drawn: Drawn) -> None:
    rng, marks = drawn.rng, drawn.read_whole("marks").ravel()
    phones = Phones.of(marks)
    is_cut = (phones.labels == SILENCE) & (rng.random() < CUT_SHARE)
    is_cut[[0, -1]] = False
    stretch = np.exp(rng.uniform(*LOG_TEMPO_RANGE))
    phones = phones.stretched(np.where(is_cut, 1e-4, stretch), drawn.span.start * HOP)
    centres = np.interp(HALVES, phones.steps, phones.edges).astype(int)
    first = max(0, centres[0] - STEP)
    wave = drawn.read_whole("wave").ravel()[first : centres[-1] + STEP] / np.float32(FULL_SCALE)
    powers = band_powers(wave, (centres - first).clip(0, len(wave)))
    if rng.random() < ROOM_SHARE:
        powers = in_another_room(powers, False, rng)
    edges = np.interp(np.flatnonzero(marks & WORD_FLAG) * MARK_SAMPLES, phones.edges, phones.steps)
    events = np.stack([_peaks(edges), _peaks(phones.steps[:-1][is_cut])], axis=1)
    item["extras"] = {"inputs": inputs_of(powers), "events": events}


def _peaks(places: np.ndarray) -> np.ndarray:
    distances = np.abs(np.arange(EXAMPLE_STEPS)[:, None] - places).min(axis=1, initial=np.inf)
    return np.exp(-0.5 * (distances / EDGE_WIDTH).clip(max=8) ** 2).astype(np.float32)
