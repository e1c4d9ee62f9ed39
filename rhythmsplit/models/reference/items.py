"""What the base model hears of a recording, and the references and changes that it trains with."""

from collections.abc import Callable
from functools import cache

import numpy as np

from rhythmsplit.audio import world
from rhythmsplit.audio.level import loudness_db
from rhythmsplit.data.needs import Drawn, Item
from rhythmsplit.models.default.model import prepare_item
from rhythmsplit.models.reference.settings import BaseSettings
from rhythmsplit.models.synthesis.synthesiser import MIDDLE_F0_HZ
from rhythmsplit.rhythm.pitch_model import PitchProfile

LOUDNESS_DB = -23.0  # Every recording is brought to this, since its gain is no part of the voice.
REFERENCE_RANGE_DB = 30.0  # Quieter frames hold more of the room than of the voice.
REFERENCE_MARGIN = 8  # frames either side of a crop, which would give its envelope away
MASKING_RATE, MASKING_DB = 0.5, (3.0, 25.0)
NUM_WARPS, MAX_WARP_OCTAVES = 33, 0.2
EQUALISER_COEFFICIENTS = 8


def pitch_input(f0_hz: np.ndarray, pitch: PitchProfile) -> np.ndarray:
    """(frames, 3): F0 as a score within the voice, the voicing flag, and that score's log F0."""
    score, voiced = pitch.decoder_input(f0_hz).T
    log_f0 = pitch.level + pitch.deviation * score - np.log(MIDDLE_F0_HZ)
    return np.array([score, voiced, 2 * log_f0], np.float32).T


def room_of(level: np.ndarray) -> np.ndarray:
    """In dB: how far the pauses lie below the speech, and how fast a sound can die in a frame."""
    floor_db, fall_db = (
        np.quantile(level, 0.05),
        np.quantile(np.diff(level, append=level[-1]), 0.03),
    )
    return np.array([min(70, loudness_db(level) - floor_db), min(20, -fall_db)], np.float32)


def at_usual_loudness(envelope: np.ndarray, level: np.ndarray) -> np.ndarray:
    shift = np.zeros(world.ENVELOPE_SIZE, np.float32)
    shift[0] = (LOUDNESS_DB - loudness_db(level)) * np.log(10) / 10 / world.envelope_basis()[0, 0]
    return envelope + shift


def is_loud(level: np.ndarray) -> np.ndarray:
    return level > loudness_db(level) - REFERENCE_RANGE_DB


@cache
def warps() -> np.ndarray:
    """(NUM_WARPS, 60, 60) matrices that move an envelope's formants. The middle one leaves them."""
    basis = world.envelope_basis().astype(np.float64)
    bins = np.arange(basis.shape[1])
    # The top of the band stays, since there is nothing above it to move down.
    places = [
        np.interp(bins, (0, 0.7 * bins[-1] * ratio, bins[-1]), (0, 0.7 * bins[-1], bins[-1]))
        for ratio in 2 ** np.linspace(-MAX_WARP_OCTAVES, MAX_WARP_OCTAVES, NUM_WARPS)
    ]
    moved = np.array([[np.interp(place, bins, row) for row in basis] for place in places])
    return (moved @ np.linalg.pinv(basis)).astype(np.float32)


def prepare_with_reference(settings: BaseSettings, item: Item, drawn: Drawn) -> None:
    prepare_item(settings, item, drawn)
    extras, rng, level = item["extras"], drawn.rng, drawn.read_whole("level")
    f0_hz = extras["f0"]
    if drawn.is_training and rng.random() < MASKING_RATE:
        # In noise, the F0 tracker misses the quieter voiced frames. The decoder must find them.
        f0_hz = f0_hz * (extras["level"] > loudness_db(level) - rng.uniform(*MASKING_DB))
    extras["pitch"] = pitch_input(f0_hz, drawn.pitch)
    extras["room"] = room_of(level)
    extras["envelope"] = at_usual_loudness(extras["envelope"], level)
    if "wave" in extras:
        extras["wave"] = extras["wave"] * np.float32(
            10 ** ((LOUDNESS_DB - loudness_db(level)) / 20)
        )
    extras |= _draw_reference(settings.reference_frames, drawn)
    is_new = drawn.is_training and rng.random() < settings.new_voice_rate
    extras["warp"] = rng.integers(NUM_WARPS) if is_new else NUM_WARPS // 2
    extras["equaliser"] = is_new * rng.normal(0, 0.3, EQUALISER_COEFFICIENTS).astype(np.float32)


def _draw_reference(count: int, drawn: Drawn) -> dict[str, np.ndarray]:
    """Loud frames from around the crop and from the neighbouring utterances, never of the crop."""
    readers = drawn.read_whole, *drawn.read_neighbours
    pools = [np.flatnonzero(is_loud(read("level"))) for read in readers]
    start, stop = drawn.span.start - REFERENCE_MARGIN, drawn.span.stop + REFERENCE_MARGIN
    outside = pools[0][(pools[0] < start) | (pools[0] >= stop)]
    if len(outside) or drawn.read_neighbours:
        pools[0] = outside
    total = sum(map(len, pools))
    chosen = np.resize(drawn.rng.permutation(total), count)
    parts = []
    for read, pool in zip(readers, pools, strict=True):
        parts.append(_frames(read, pool[chosen[(chosen >= 0) & (chosen < len(pool))]], drawn.pitch))
        chosen -= len(pool)
    return {f"reference_{name}": np.concatenate([one[name] for one in parts]) for name in parts[0]}


def _frames(
    read: Callable[[str], np.ndarray], at: np.ndarray, pitch: PitchProfile
) -> dict[str, np.ndarray]:
    return {
        "codes": read("code")[at],
        "envelope": at_usual_loudness(read("envelope")[at], read("level")),
        "aperiodicity": read("aperiodicity")[at],
        "pitch": pitch_input(read("f0"), pitch)[at],
    }
