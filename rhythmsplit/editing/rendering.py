"""From changes to sound, at the recording's own rate."""

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import FRAME_S, smooth
from rhythmsplit.audio.level import level_db, limit_peaks, set_loudness
from rhythmsplit.audio.pitch import fill_unvoiced
from rhythmsplit.conversion.planning.plan import Plan
from rhythmsplit.conversion.renderers.own_timbre import FADE_S, OverlapAddRenderer, quiet_room_tone
from rhythmsplit.editing.changes import TICK_S, Changes
from rhythmsplit.editing.places import length_of
from rhythmsplit.rhythm.timing import Timing

UNTOUCHED_S = 0.05  # Further than this before the first change, the samples are the recording's.
HUM_HARMONICS, LOW_PASS_ORDER = 5, 8


def render(
    analysis: Analysis, changes: Changes, hum: bool, low_pass_hz: float | None
) -> np.ndarray:
    """Pauses go in last, since a plan's frames would round their lengths."""
    own, rate = analysis.original
    ticks_s, stretched_s = changes.ticks_s, changes.stretched_s
    length = max(1, round(np.interp(length_of(analysis), ticks_s, stretched_s) * rate))
    frames_s = np.arange(length / rate // FRAME_S + 3) * FRAME_S
    read_s = np.interp(
        frames_s, np.r_[stretched_s, stretched_s[-1] + 1], np.r_[ticks_s, ticks_s[-1] + 1]
    )
    timing = Timing(read_s / FRAME_S, np.zeros(len(read_s), bool))
    plan = Plan.following(timing, analysis.f0 * 2 ** (changes.semitones / 12))
    wave = own
    moments_s = np.r_[
        ticks_s[:-1][~np.isclose(changes.stretch, 1)],
        FRAME_S * np.flatnonzero(~np.isclose(changes.semitones, 0)) + FRAME_S,
    ]
    if len(moments_s):
        wave = OverlapAddRenderer(None).retimed(analysis, plan, own, rate)
        wave = np.pad(wave, (0, length))[:length]
        kept = min(length, max(0, round((moments_s.min() - UNTOUCHED_S + FADE_S) * rate)))
        wave[:kept] = own[:kept]
    if hum or low_pass_hz:
        wave = _hum(wave, rate, plan.f0_hz) if hum else _low_passed(wave, rate, low_pass_hz or 0)
        wave = set_loudness(wave, analysis.loudness_db, rate)
    if changes.gain_db.any():
        gain_db = np.interp(np.arange(length) / rate, stretched_s[1:] - TICK_S / 2, changes.gain_db)
        wave = wave * 10 ** (gain_db / 20).astype(np.float32)
    places = np.flatnonzero(changes.pauses_s)
    for tick in places[::-1]:
        pause = quiet_room_tone(analysis, rate, round((changes.pauses_s[tick] + 2 * FADE_S) * rate))
        wave = _with_pause(
            wave,
            min(length, round(stretched_s[tick] * rate)),
            pause * (not (hum or low_pass_hz)),
            rate,
        )
    return limit_peaks(wave, rate, 1.0)


def _with_pause(wave: np.ndarray, at: int, pause: np.ndarray, rate: int) -> np.ndarray:
    """`pause` is longer by a fade at either end."""
    fade = round(FADE_S * rate)
    padded = np.pad(wave, fade)
    angle = np.linspace(0, np.pi / 2, fade, dtype=np.float32)
    pause[:fade] = np.sin(angle) * pause[:fade] + np.cos(angle) * padded[at : at + fade]
    pause[-fade:] = np.cos(angle) * pause[-fade:] + np.sin(angle) * padded[at + fade :][:fade]
    return np.r_[padded[:at], pause, padded[at + 2 * fade :]][fade:-fade]


def _hum(wave: np.ndarray, rate: int, f0_hz: np.ndarray) -> np.ndarray:
    """A few harmonics on the contour, as loud as the voiced speech is."""
    places, level = np.arange(len(wave)) / (rate * FRAME_S), level_db(wave, rate)
    count = min(len(level), len(f0_hz))
    amplitude = smooth(10 ** (level[:count] / 20) * (f0_hz[:count] > 0), 3)
    amplitude, hz = (
        np.interp(places, np.arange(len(one)), one) for one in (amplitude, fill_unvoiced(f0_hz))
    )
    phase = 2 * np.pi * hz.cumsum() / rate
    tone = sum(
        np.sin(n * phase) / n**1.5 * (n * hz < rate / 2) for n in range(1, HUM_HARMONICS + 1)
    )
    return (amplitude * tone).astype(np.float32)


def _low_passed(wave: np.ndarray, rate: int, cutoff_hz: float) -> np.ndarray:
    from scipy import signal  # slow to import

    sections = signal.butter(
        LOW_PASS_ORDER // 2, min(cutoff_hz, 0.45 * rate), fs=rate, output="sos"
    )
    return signal.sosfiltfilt(sections, wave, padlen=0).astype(np.float32)
