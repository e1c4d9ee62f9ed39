"""The conversion network's inputs, and the references and made-up voices that it trains with."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from torch import Tensor

from rhythmsplit.audio import world
from rhythmsplit.audio.frames import loudness_db
from rhythmsplit.data.batches import Drawn, Example
from rhythmsplit.models.converter.network import DefaultSettings
from rhythmsplit.models.decoders import WorldTarget
from rhythmsplit.models.layers import without_autocast
from rhythmsplit.models.synthesis.synthesiser import MIDDLE_F0_HZ
from rhythmsplit.models.synthesis.training import add_excitation
from rhythmsplit.prosody.pitch import PitchProfile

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
    floor_db = np.quantile(level, 0.05)
    fall_db = np.quantile(np.diff(level, append=level[-1]), 0.03)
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


def prepare_item(settings: DefaultSettings, item: Example, drawn: Drawn) -> None:
    # Noise is drawn here, from the item's own seed, so no step depends on how a batch is divided.
    extras = item["extras"]
    if drawn.is_training:
        noise = drawn.rng.standard_normal((len(extras["f0"]), settings.bottleneck), np.float32)
        extras["content_noise"] = settings.noise * noise
        if settings.code_dropout and (channels := item["cd_real"].shape[1]) > settings.bottleneck:
            kept = drawn.rng.random(channels) >= settings.code_dropout
            extras["channel_gain"] = kept.astype(np.float32) / (1 - settings.code_dropout)
    if settings.synthesiser == "learned":
        add_excitation(item, drawn, settings.sample_rate)
    if settings.voice_size:
        _add_reference(settings, item, drawn)
    else:
        extras["pitch"] = pitch_input(extras["f0"], drawn.pitch)


def in_another_voice(
    target: WorldTarget, world_frames: Sequence[Tensor], pitch: Tensor, extras: dict[str, Tensor]
) -> tuple[Tensor, Tensor]:
    """Standardised frames and their pitch, moved by each item's `warp` and `equaliser`."""
    envelope, aperiodicity = world_frames
    with without_autocast(pitch.device):
        moved = target.standardise(
            envelope @ pitch.new_tensor(warps())[extras["warp"]], aperiodicity
        )
    count = EQUALISER_COEFFICIENTS
    moved[..., 1 : 1 + count] += extras["equaliser"][:, None, :count]
    octaves = MAX_WARP_OCTAVES * (extras["warp"] / (NUM_WARPS // 2) - 1)
    return moved, pitch + octaves[:, None, None] * pitch.new_tensor([0, 0, 2])


def _add_reference(settings: DefaultSettings, item: Example, drawn: Drawn) -> None:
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
