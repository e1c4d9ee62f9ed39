"""What a model asks of the loader, beyond the mel, cepstra and codes that every item has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rhythmsplit.rhythm.pitch_model import PitchProfile

Item: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Drawn:
    """What a model's `prepare` may use while it finishes an item."""

    rng: np.random.Generator
    is_training: bool
    pitch: PitchProfile  # of the item's speaker
    span: slice  # the crop
    read_whole: Callable[[str], np.ndarray]  # a stored kind, uncropped
    # Likewise for the speaker's utterances just before and after, where there are any.
    read_neighbours: tuple[Callable[[str], np.ndarray], ...] = ()


@dataclass(frozen=True)
class Needs:
    kinds: tuple[str, ...] = ()  # stored kinds to put in `extras`
    codes: bool = True  # Without them `cd_real` has no channels.
    half_codes: bool = False  # Leave them in float16, as stored, which halves a batch's size.
    segmented_rate: float = 1.0  # In the other items, each frame is a segment of its own.
    num_cepstra: int = 14
    speaker_size: int = 0  # the width of `spk_emb`; 0 for the number of voices
    crop_range: tuple[int, int] | None = None  # a random crop length, within `max_len_pad`
    varied_crops: bool = False  # Crop long utterances to between a third and all of `max_len_pad`.
    perturbed_rate: float = 0.0  # how often to take the perturbed codes, where they exist
    reduction: int = 1  # Batches are padded to a multiple of this.
    prepare: Callable[[Item, Drawn], None] | None = None  # runs in the loader; must pickle
