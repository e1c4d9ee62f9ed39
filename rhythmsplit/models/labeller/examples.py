"""The labeller's training examples: labelled speech at other tempi, from other throats and rooms.

A spectrum can be taken at any sample, so stretching a phone needs no synthesis.
"""

from dataclasses import dataclass, replace

import numpy as np

from rhythmsplit.analysis.labeller import MEMBERS, STEP, band_powers, inputs_of
from rhythmsplit.audio.frames import HOP, SAMPLE_RATE
from rhythmsplit.data.needs import Drawn, Item
from rhythmsplit.features.waves import FULL_SCALE
from rhythmsplit.models.labeller.disturbances import (
    in_another_room,
    in_another_throat,
    noise,
    with_other_formants,
)
from rhythmsplit.models.labeller.targets import ALLOWED, LABELS, MARK_SAMPLES, NUCLEUS_FLAG

EXAMPLE_STEPS = 192
HALVES = np.arange(2 * EXAMPLE_STEPS) / 2 - 0.25  # where its spectra lie, in steps
BOUNDARY_WIDTH, NUCLEUS_WIDTH = 0.7, 2.0  # deviations, in steps
NUCLEUS_DELAY = 7  # steps into a long vowel. A short one has it in its middle.
UNCHANGED_SHARE, NOISE_SHARE, WORDS_SHARE, HIATUS_SHARE = 0.25, 0.02, 0.2, 0.15
CLASS_OF_LABEL = (ALLOWED @ MEMBERS).argmax(axis=1)
VOWEL, SONORANT, OBSTRUENT = range(3)
SILENCE, IGNORED = LABELS.index("SIL"), -1


@dataclass(frozen=True)
class Phones:
    edges: np.ndarray  # (phones + 1,) in the recording's samples
    steps: np.ndarray  # the same in the example's steps
    labels: np.ndarray  # (phones,) indices of LABELS
    has_nucleus: np.ndarray

    @classmethod
    def of(cls, marks: np.ndarray) -> "Phones":
        starts = np.flatnonzero(marks)
        edges, marks = np.r_[0, starts[1:], len(marks)] * MARK_SAMPLES, marks[starts]
        return cls(edges, edges / STEP, marks % NUCLEUS_FLAG - 1, marks & NUCLEUS_FLAG > 0)

    @property
    def classes(self) -> np.ndarray:
        return CLASS_OF_LABEL[self.labels]

    def at(self, steps: np.ndarray) -> np.ndarray:
        """The indices of the phones there."""
        return np.searchsorted(self.steps[1:-1], steps)

    def stretched(self, stretches: np.ndarray, sample: int) -> "Phones":
        """With the example around that sample of the recording."""
        steps = np.r_[0, np.cumsum(np.diff(self.edges) * stretches)] / STEP
        start = np.interp(sample, self.edges, steps) - EXAMPLE_STEPS / 2
        return replace(self, steps=steps - max(0, min(start, steps[-1] - EXAMPLE_STEPS)))

    def halved(self, indices: np.ndarray) -> "Phones":
        """With those phones as two vowels each."""
        edges = np.insert(
            self.edges, indices + 1, (self.edges[indices] + self.edges[indices + 1]) / 2
        )
        labels = np.insert(self.labels, indices + 1, LABELS.index("vowel"))
        return Phones(edges, edges / STEP, labels, np.insert(self.has_nucleus, indices + 1, True))

    def only(self, is_kept: np.ndarray) -> "Phones":
        """With silence in place of the others."""
        labels = np.where(is_kept, self.labels, SILENCE)
        return replace(self, labels=labels, has_nucleus=self.has_nucleus & is_kept)

    def targets(self) -> dict[str, np.ndarray]:
        grid, is_silent = np.arange(EXAMPLE_STEPS), self.labels == SILENCE
        boundaries = self.steps[1:-1][~(is_silent[:-1] & is_silent[1:])]
        nuclei = self.steps[:-1] + np.minimum(np.diff(self.steps) / 2, NUCLEUS_DELAY)
        humps = _humps(boundaries, BOUNDARY_WIDTH), _humps(nuclei[self.has_nucleus], NUCLEUS_WIDTH)
        labels = np.where(grid <= self.steps[-1], self.labels[self.at(grid)], IGNORED)
        return {"labels": labels, "events": np.stack(humps, axis=1)}


def add_example(item: Item, drawn: Drawn) -> None:
    """The loader's crop only says where the example lies."""
    rng, phones = drawn.rng, Phones.of(drawn.read_whole("marks").ravel())
    is_changed = drawn.is_training and rng.random() >= UNCHANGED_SHARE
    halved = np.zeros(0, int)
    if is_changed and rng.random() < HIATUS_SHARE:
        halved = np.flatnonzero((phones.classes == VOWEL) & (rng.random(len(phones.labels)) < 0.4))
    phones, seconds = phones.halved(halved), halved + np.arange(len(halved)) + 1
    stretches = _stretches(phones.classes, rng) if is_changed else np.ones(len(phones.labels))
    stretches[np.r_[seconds - 1, seconds]] *= rng.uniform(2, 4)
    phones = phones.stretched(stretches, drawn.span.start * HOP)
    owners, centres = phones.at(HALVES), np.interp(HALVES, phones.steps, phones.edges)
    for second in np.intersect1d(seconds, np.r_[owners, owners + 1]):
        centres[np.isin(owners, (second - 1, second))] = phones.edges[second]
    # Crawling over the wave would turn its pulses into a slow tremor.
    centres += rng.normal(0, 50, len(centres)) * (1 - 1 / stretches[owners].clip(1)) ** 2
    first = max(0, int(centres.min()) - SAMPLE_RATE // 4)
    wave = drawn.read_whole("wave").ravel()[first : int(centres.max()) + STEP]
    wave, centres = wave / np.float32(FULL_SCALE), centres - first
    if not is_changed:
        inputs = inputs_of(band_powers(wave, centres.astype(int).clip(0, len(wave))))
    elif rng.random() < NOISE_SHARE:
        inputs, phones = inputs_of(noise(rng, len(HALVES))), phones.only(np.array(False))
    else:
        is_voiced = np.isin(phones.classes[owners], (VOWEL, SONORANT))
        powers = in_another_throat(wave, centres, is_voiced, rng)
        for second in np.intersect1d(seconds, owners):
            powers = with_other_formants(powers, owners == second, rng)
        if is_cut := rng.random() < WORDS_SHARE:
            phones, gain = _single_words(phones, rng)
            powers = powers * gain[:, None]
        powers = in_another_room(powers, is_cut, rng)
        inputs = inputs_of(powers, 10 ** rng.uniform(-1.2, 0.3))
    item["extras"] = {"inputs": inputs, **phones.targets()}


def _single_words(phones: Phones, rng: np.random.Generator) -> tuple[Phones, np.ndarray]:
    """Stretches that fade out in a vowel, as few English phrases do; and the gain for that."""
    vowels, is_kept = np.flatnonzero(phones.classes == VOWEL), np.zeros(len(phones.labels), bool)
    gain_db, (first, end) = np.full(len(HALVES), -90.0), phones.at(np.array([0, EXAMPLE_STEPS]))
    while (first := first + rng.integers(1, 5)) < end and (vowels >= first).any():
        last = rng.choice(vowels[vowels >= first][:3])
        start, stop = phones.steps[[first, last + 1]]
        fade = min(rng.uniform(2, 10), (stop - phones.steps[last]) / 2)
        places = (
            start - 0.5,
            start + rng.uniform(0, 1.5),
            stop - fade,
            stop,
            stop + rng.uniform(2, 9),
        )
        levels_db = -90, 0, 0, -rng.uniform(14, 28), -90
        gain_db = np.maximum(gain_db, np.interp(HALVES, np.sort(places), levels_db))
        is_kept[first : last + 1], first = True, last + 3
    return phones.only(is_kept), 10 ** (gain_db / 10)


def _humps(places: np.ndarray, width: float) -> np.ndarray:
    near = places[np.abs(places - EXAMPLE_STEPS / 2) < EXAMPLE_STEPS]
    distances = (np.arange(EXAMPLE_STEPS)[:, None] - near) / width
    return (
        (np.exp(-0.5 * distances.clip(-8, 8) ** 2).sum(axis=1) / (width * np.sqrt(2 * np.pi)))
        .clip(0, 1)
        .astype(np.float32)
    )


def _stretches(classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each phone's. Vowels take most of a change of tempo, and a few are held."""
    log_tempo = rng.uniform(-0.3, 0.25) if rng.random() < 0.6 else rng.uniform(0, 1.0)
    stretches = np.exp(
        log_tempo * np.array([1, 0.8, 0.55, 1])[classes] + rng.normal(0, 0.15, len(classes))
    )
    is_held = rng.random(len(classes)) < np.array([0.04, 0.01, 0.005, 0.1])[classes]
    stretches[is_held] *= np.exp(rng.uniform(0, np.array([2.8, 1.2, 1, 1.5])[classes[is_held]]))
    return stretches
