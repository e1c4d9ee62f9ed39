"""Turning a plan into sound with WORLD."""

from dataclasses import replace

import numpy as np

from rhythmsplit.audio import world
from rhythmsplit.audio.frames import HOP, interpolate_cubic, nearest, smooth
from rhythmsplit.audio.level import SILENCE_DB
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.conversion.prosody import Plan
from rhythmsplit.conversion.result import Speech
from rhythmsplit.conversion.timbre import Timbre

INSERTED_PAUSE_GAIN = 1e-3


def render(analysis: Analysis, plan: Plan, timbre: Timbre | None, remove: str = "") -> Speech:
    """Speak the source's content as planned: in `timbre`, or with the source's own envelope."""
    timing, f0_hz, clip = plan.timing, plan.f0_hz, analysis.clip
    if remove == "pitch" and f0_hz.any():
        f0_hz = np.median(f0_hz[f0_hz > 0]) * (f0_hz > 0)
    if timbre:
        codes = interpolate_cubic(analysis.codes, timing.positions)
        if not analysis.timed.speech.all():
            codes[timing.inserted] = analysis.codes[~analysis.timed.speech].mean(axis=0)
        frames = timbre.decode(codes, f0_hz, remove)
    else:
        frames = replace(clip.world.at(timing.positions), f0_hz=f0_hz)
    wave = world.synthesise(frames)[: max(1, (len(timing) - 1) * HOP + len(clip.wave) % HOP)]
    # Digital silence stays silent, where the decoder would fill it with its voice's room.
    silent = nearest(clip.level < min(SILENCE_DB, analysis.loudness_db - 40), timing.positions)
    gain = np.where(silent, 0, np.where(timing.inserted, INSERTED_PAUSE_GAIN, 1))
    wave *= np.interp(np.arange(len(wave)) / HOP, np.arange(len(gain)), smooth(gain, 3))
    return Speech(wave, timing.retimed(analysis.segments), f0_hz)
