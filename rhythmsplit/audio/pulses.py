"""Glottal pulses: finding them, making a train of them, and moving them to retime a recording.

The recording is cut at marks: one at each glottal pulse, and a few milliseconds apart elsewhere.
The output plays on from mark to mark, and jumps only when it has drifted from where it should be,
to the mark that best continues the wave. Spacing the marks differently changes the pitch."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from rhythmsplit.audio.frames import FRAME_S, HOP, SAMPLE_RATE, nearest, runs
from rhythmsplit.audio.pitch import fill_unvoiced
from rhythmsplit.utils.native import compiled

LOCKING_PERIODS = 3
UNVOICED_SPACING_S = (0.003, 0.007)  # at random, so that repeats share no period
MARK_DELAY = 0.2  # periods after the closure, so that a grain is centred on its ringing
DRIFT_S, REACH_S = 0.012, 0.024  # A drift of the first costs as much as the worst splice.
PITCH_DRIFT_S = 0.004
MATCH_S, FINE_LAG_S = 0.008, 0.0005
BURST_RISE_DB, BURST_COST = 12.0, 6.0
SINC_TAPS, SINC_PHASES = 8, 64  # taps either side


def _f0_per_sample(f0_hz: np.ndarray, rate: int) -> np.ndarray:
    hop = round(rate * FRAME_S)
    return np.interp(np.arange(len(f0_hz) * hop) / hop, np.arange(len(f0_hz)), fill_unvoiced(f0_hz))


def _pulses(cycles: np.ndarray, f0_hz: np.ndarray, rate: int) -> np.ndarray:
    """Equal harmonics up to half the rate, with the spectral density of unit noise at 16 kHz."""
    angle = (2 * np.pi * (cycles - np.round(cycles))).astype(np.float32)
    angle[np.abs(angle) < 1e-6] = 1e-6
    count = (rate / 2 / f0_hz - 1).astype(np.float32)
    whole = np.floor(count)
    summed = np.sin((whole + 0.5) * angle) / (2 * np.sin(angle / 2)) - 0.5
    # A harmonic that appeared at once as F0 fell would click, so the top one fades in.
    summed += (count - whole) * np.cos((whole + 1) * angle)
    return summed * np.sqrt(4 * f0_hz / SAMPLE_RATE, dtype=np.float32)


def pulse_train(f0_hz: np.ndarray, rate: int) -> np.ndarray:
    """(frames * hop,) pulses on a (frames,) contour. They run on through its unvoiced frames."""
    fine_hz = _f0_per_sample(f0_hz, rate)
    return _pulses(np.cumsum(fine_hz / rate), fine_hz, rate)


def locked_pulse_train(wave: np.ndarray, f0_hz: np.ndarray, rate: int) -> np.ndarray:
    """As `pulse_train`, with each pulse where `wave`, of frames * hop samples, has its own.

    A loss against the recording then compares harmonic with harmonic, and pulse with pulse.
    """
    return _pulses(_locked_cycles(wave, f0_hz, rate), _f0_per_sample(f0_hz, rate), rate)


def glottal_closures(wave: np.ndarray, f0_hz: np.ndarray, delay: float = 0.0) -> np.ndarray:
    """The fractional samples of a 16 kHz wave that lie `delay` periods after each closure."""
    padded = np.pad(wave, (0, len(f0_hz) * HOP - len(wave)))
    # Half the rate is precise enough, at half the cost.
    cycles = _locked_cycles(padded[::2] + padded[1::2], f0_hz, SAMPLE_RATE // 2)
    cycles = np.maximum.accumulate(cycles) - delay
    whole = np.arange(np.floor(cycles[0]) + 1, cycles[-1])
    return 2 * np.interp(whole, cycles, np.arange(len(cycles))) + 0.5


def _locked_cycles(wave: np.ndarray, f0_hz: np.ndarray, rate: int) -> np.ndarray:
    """(samples,) glottal cycles so far: a whole number at each closure."""
    cycles = np.cumsum(_f0_per_sample(f0_hz, rate) / rate)
    # Averaging over whole cycles, however long each is, leaves only the fundamental.
    angle = (-2 * np.pi * (cycles - np.floor(cycles))).astype(np.float32)
    fundamental = wave * (np.cos(angle) + 1j * np.sin(angle))
    grid = np.arange(0, cycles[-1] + 0.25, 0.125)
    slow = np.diff(
        np.interp(grid - 0.0625, cycles, np.cumsum(fundamental, dtype=complex)), append=0
    )[:-1]
    for periods in (1, LOCKING_PERIODS - 1):
        slow = ndimage.uniform_filter1d(slow, 8 * periods)
    cycles += np.interp(cycles, grid[:-1], np.unwrap(np.angle(slow))) / (2 * np.pi)
    # The glottis closes at one phase of the fundamental, which depends on the voice and the
    # microphone. The rise of the energy marks it.
    voiced = np.repeat(f0_hz > 0, len(wave) // len(f0_hz))
    step = round(rate / 4000)
    energy = ndimage.uniform_filter1d(np.abs(np.diff(wave, prepend=0)), step) * voiced
    by_phase = np.bincount((32 * cycles).astype(int) % 32, energy, 32)
    closure = (np.argmax(np.roll(by_phase, -1) - np.roll(by_phase, 2)) + 0.5) / 32
    return cycles - closure


@dataclass(frozen=True)
class Marks:
    times_s: np.ndarray  # (marks,) rising, from 0 to the recording's end
    is_pulse: np.ndarray  # (marks,) whether the stretch up to the next mark is one period
    bursts_before: np.ndarray  # (marks,) how many bursts begin before it

    @classmethod
    def of(cls, wave: np.ndarray, f0_hz: np.ndarray) -> "Marks":
        """From a 16 kHz wave and its (frames,) F0."""
        length_s, rng = len(wave) / SAMPLE_RATE, np.random.default_rng(0)
        voiced = f0_hz > 0
        pulses_s = glottal_closures(wave, f0_hz, MARK_DELAY) / SAMPLE_RATE
        pulses_s = pulses_s[nearest(voiced, pulses_s / FRAME_S) & (pulses_s < length_s - 0.001)]
        low, high = UNVOICED_SPACING_S
        others_s = rng.uniform(low, high, round(length_s / low)).cumsum()
        others_s = others_s[~nearest(voiced, others_s / FRAME_S) & (others_s < length_s - low)]
        bounded = np.r_[-1, pulses_s, length_s + 1]
        after = np.searchsorted(bounded, others_s)
        clear = np.minimum(bounded[after] - others_s, others_s - bounded[after - 1]) > low
        times_s = np.unique(np.r_[0, pulses_s, others_s[clear], length_s])
        is_pulse = np.isin(times_s, pulses_s)
        is_pulse[:-1] &= is_pulse[1:]
        return cls(times_s, is_pulse, np.searchsorted(_bursts_s(wave), times_s))


def _bursts_s(wave: np.ndarray) -> np.ndarray:
    """Where the high frequencies leap above all of the last 20 ms, which no glottal pulse does."""
    step, memory = 32, 10
    blocks = np.diff(wave, prepend=0)[: len(wave) // step * step].reshape(-1, step)
    power = np.einsum("bs,bs->b", blocks, blocks)
    padded = np.pad(power, (memory + 1, 0), constant_values=np.inf)
    before = np.max([padded[n : n + len(power)] for n in range(memory)], axis=0)
    leaps = power > 10 ** (BURST_RISE_DB / 10) * (before + 1e-5 * power.max())
    starts = runs(leaps)[:-1]
    return (starts[leaps[starts]] + 0.5) * step / SAMPLE_RATE


def overlap_add(
    wave: np.ndarray,
    rate: int,
    marks: Marks,
    positions: np.ndarray,
    pitch_ratio: np.ndarray,
    length: int,
) -> np.ndarray:
    """`length` samples. Output frame n reads the frame `positions[n]`, `pitch_ratio[n]` higher."""
    hop = rate * FRAME_S
    wanted = hop * np.r_[positions, positions[-1] + 1]
    ratio = np.r_[pitch_ratio, pitch_ratio[-1]]
    places = marks.times_s * rate
    keeps_pitch = np.allclose(ratio, 1, rtol=1e-4)
    if keeps_pitch:  # Whole samples need no interpolation.
        places, ratio = places.round(), np.ones_like(ratio)
    margin = round(0.1 * rate)
    padded = np.pad(wave.astype(np.float32), margin)
    grains = _walk(
        padded, margin, rate, places, marks.is_pulse, marks.bursts_before, wanted, ratio, length
    )
    return _add(padded, margin, *grains, _sinc_table(), length)


def _sinc_table() -> np.ndarray:
    distance = np.arange(1 - SINC_TAPS, SINC_TAPS + 1) - np.linspace(0, 1, SINC_PHASES + 1)[:, None]
    return (np.sinc(distance) * np.cos(np.pi * distance / (2 * SINC_TAPS + 1)) ** 2).astype(
        np.float32
    )


@compiled()
def _at(values: np.ndarray, place: float) -> float:
    left = min(int(place), len(values) - 2)
    return values[left] + (place - left) * (values[left + 1] - values[left])


@compiled(fastmath=True)
def _mismatch(wave: np.ndarray, first: int, second: int, half: int, floor: float) -> float:
    """0 for equal stretches, about 1 for unrelated ones, and less for any that are very quiet."""
    a, b = wave[first - half : first + half], wave[second - half : second + half]
    difference, total = np.float32(0), np.float32(0)
    for n in range(len(a)):
        difference += (a[n] - b[n]) ** 2
        total += a[n] ** 2 + b[n] ** 2
    return float(difference / (total + floor * len(a)))


@compiled()
def _walk(
    wave: np.ndarray,
    margin: int,
    rate: int,
    places: np.ndarray,
    is_pulse: np.ndarray,
    bursts_before: np.ndarray,
    wanted: np.ndarray,
    ratio: np.ndarray,
    length: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each grain's place in the output and in the source, and the source's spacing before it."""
    hop, half, lag = rate * FRAME_S, round(MATCH_S * rate), round(FINE_LAG_S * rate)
    floor, last = 1e-4 * np.mean(wave**2) + 1e-20, len(places) - 2
    mark = min(last, np.searchsorted(places, max(0.0, wanted[0] - hop)))
    times, sources, spacings = [0.0], [places[mark]], [1.0]
    while times[-1] < length:
        spacing = max(1.0, places[mark + 1] - sources[-1])
        change = _at(ratio, (times[-1] + spacing / 2) / hop) if is_pulse[mark] else 1.0
        time = times[-1] + max(1.0, spacing / change)
        goal, natural = min(max(0.0, _at(wanted, time / hop)), places[last]), mark + 1
        drift = rate * (DRIFT_S if abs(change - 1) < 0.01 else PITCH_DRIFT_S)
        here = margin + round(places[natural])
        best, best_cost = natural, ((places[natural] - goal) / drift) ** 2
        if natural > last:
            best_cost = np.inf
        first = np.searchsorted(places, goal - rate * REACH_S)
        for other in range(min(first, last), last + 1):
            if other > first and places[other] > goal + rate * REACH_S:
                break
            cost = ((places[other] - goal) / drift) ** 2
            # The marks at both ends fade in or out, so a burst beside them would be harmed too.
            low, high = max(0, min(other, natural) - 1), min(last, max(other, natural)) + 1
            if bursts_before[high] > bursts_before[low]:
                cost += BURST_COST
            if not is_pulse[other]:
                cost += (0.618 * (other + len(times) ** 2)) % 1  # Erratic choices leave no period.
            if other != natural and cost < best_cost:
                cost += _mismatch(wave, here, margin + round(places[other]), half, floor)
                if cost < best_cost:
                    best, best_cost = other, cost
        source = places[best]
        if best != natural and is_pulse[best] and change == 1:
            there, least = margin + round(source), np.inf
            for shift in range(-lag, lag + 1):
                cost = _mismatch(wave, here, there + shift, half, floor)
                if cost < least:
                    source, least = places[best] + shift, cost
        mark = best
        times.append(time)
        sources.append(source)
        spacings.append(spacing)
    return np.array(times), np.array(sources), np.array(spacings)


@compiled(fastmath=True)
def _add(
    wave: np.ndarray,
    margin: int,
    times: np.ndarray,
    sources: np.ndarray,
    spacings: np.ndarray,
    sinc: np.ndarray,
    length: int,
) -> np.ndarray:
    """Between two grains, one fades out as the other fades in, over a source period at most."""
    output = np.zeros(length, np.float32)
    for grain in range(1, len(times)):
        gap = times[grain] - times[grain - 1]
        fade = min(gap, spacings[grain])
        gain = np.sqrt(gap / fade)  # Fewer pulses a second would be quieter.
        for own in (grain - 1, grain):
            offset = sources[own] - times[own]
            whole = int(np.floor(offset))
            phase = round((offset - whole) * SINC_PHASES)
            for n in range(int(np.ceil(times[grain - 1])), min(length, int(np.ceil(times[grain])))):
                distance = abs(n - times[own]) / fade
                if distance < 1:
                    at, value = margin + n + whole, np.float32(0)
                    if phase:
                        for tap in range(2 * SINC_TAPS):
                            value += sinc[phase, tap] * wave[at + 1 - SINC_TAPS + tap]
                    else:
                        value = wave[at]
                    output[n] += gain * value * (1 - distance**2 * (3 - 2 * distance))
    return output
