"""A corpus's means and deviations, from an even sample of its training utterances."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from rhythmsplit.corpus.manifest import Utterance
from rhythmsplit.features.store import FeatureStore
from rhythmsplit.rhythm.pitch_model import PitchProfile

T = TypeVar("T")

SAMPLE_SIZE = 400
SAMPLE_SIZE_PER_VOICE = 100


def spread_out(items: Sequence[T], max_count: int) -> list[T]:
    """At most `max_count` of the items, evenly spaced."""
    return [
        items[n]
        for n in np.linspace(0, len(items), min(max_count, len(items)), endpoint=False, dtype=int)
    ]


def by_speaker(utterances: Sequence[Utterance]) -> dict[str, list[Utterance]]:
    groups: dict[str, list[Utterance]] = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker].append(utterance)
    return groups


def load(store: FeatureStore, kind: str, utterance: Utterance) -> np.ndarray:
    return store.load(kind, utterance.speaker, utterance.name, utterance.frames).astype(np.float32)


def mean_and_deviation(
    store: FeatureStore, kind: str, utterances: Sequence[Utterance]
) -> np.ndarray:
    """(2, channels)."""
    frames = np.concatenate([load(store, kind, u) for u in spread_out(utterances, SAMPLE_SIZE)])
    moments = (
        frames.mean(axis=0, dtype=np.float64),
        np.maximum(frames.std(axis=0, dtype=np.float64), 1e-4),
    )
    return np.array(moments, np.float32)


def pitch_profiles(store: FeatureStore, utterances: Sequence[Utterance]) -> dict[str, PitchProfile]:
    return {
        speaker: PitchProfile.fit(
            [load(store, "f0", u) for u in spread_out(own, SAMPLE_SIZE_PER_VOICE)]
        )
        for speaker, own in by_speaker(utterances).items()
    }
