"""Rendering in the source's own timbre: from its own samples, or from its envelope by WORLD."""

from dataclasses import replace

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio import world
from rhythmsplit.audio.frames import HOP, SAMPLE_RATE, frames_to_samples, limit_peaks, nearest
from rhythmsplit.audio.pulses import overlap_add
from rhythmsplit.conversion.renderers.base import Renderer
from rhythmsplit.conversion.renderers.dynamics import follow_dynamics
from rhythmsplit.conversion.request import Request
from rhythmsplit.conversion.result import Rendered
from rhythmsplit.prosody.plan import Plan


class OverlapAddRenderer(Renderer):
    def render(self, analysis: Analysis, plan: Plan, request: Request) -> Rendered:
        timing, rate = plan.timing, plan.sample_rate
        if ((plan.f0_hz > 0) != nearest(analysis.f0 > 0, timing.positions))[~timing.inserted].any():
            # Moving samples can neither voice a sound nor whisper it.
            return ResynthesisRenderer(self.setup).render(analysis, plan, request)
        added = frames_to_samples(len(timing) - analysis.num_frames, rate)
        own = analysis.wave_at(rate)
        wave = retime_samples(analysis, plan, own, rate)
        if timing.inserted.any():
            wave = timing.insert_pauses(wave, rate, analysis)
        wave = wave[: max(1, len(own) + added)]
        wave = limit_peaks(wave * np.float32(10 ** (plan.gain_db / 20)), rate, 1.0)
        return Rendered(wave, timing.retimed(analysis.segments), plan.f0_hz, sample_rate=rate)


class ResynthesisRenderer(Renderer):
    def render(self, analysis: Analysis, plan: Plan, request: Request) -> Rendered:
        timing = plan.timing
        frames = world.WorldFrames(analysis.f0, analysis.envelope, analysis.aperiodicity)
        wave = world.synthesise(replace(frames.at(timing.positions), f0_hz=plan.f0_hz))
        wave = wave[: max(1, len(analysis.wave) + HOP * (len(timing) - analysis.num_frames))]
        wave = plan.at_loudness(follow_dynamics(wave, SAMPLE_RATE, analysis, timing), analysis)
        return Rendered(wave, timing.retimed(analysis.segments), plan.f0_hz)


def retime_samples(analysis: Analysis, plan: Plan, wave: np.ndarray, rate: int) -> np.ndarray:
    """The plan's frames of `wave`, but for those of inserted pauses."""
    timing, ratio = plan.timing, plan.pitch_ratio(analysis)
    kept = np.flatnonzero(~timing.inserted)
    is_same = len(timing) == analysis.num_frames and np.allclose(
        timing.positions, np.arange(len(timing)), 0, 1e-6
    )
    if not len(kept) or (is_same and np.allclose(ratio, 1, rtol=1e-4)):
        return wave
    spoken = frames_to_samples(len(kept) + 1, rate)
    return overlap_add(wave, rate, analysis.marks, timing.positions[kept], ratio[kept], spoken)
