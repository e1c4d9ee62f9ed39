"""Rendering in the source's own timbre: from its own samples, or from its envelope by WORLD."""

from dataclasses import replace

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio import world
from rhythmsplit.audio.frames import FRAME_S, HOP, SAMPLE_RATE, frames_to_samples, nearest, runs
from rhythmsplit.audio.level import limit_peaks
from rhythmsplit.audio.pauses import room_tone
from rhythmsplit.conversion.planning.plan import Plan
from rhythmsplit.conversion.renderers.base import Renderer
from rhythmsplit.conversion.renderers.dynamics import follow_dynamics
from rhythmsplit.conversion.request import Request
from rhythmsplit.conversion.result import Rendered

FADE_S = 0.008  # into and out of an inserted pause
MAX_ROOM_TONE_DB = -30.0  # against the speech. A clip with no quieter moment has no room tone.


class OverlapAddRenderer(Renderer):
    def render(self, analysis: Analysis, plan: Plan, request: Request) -> Rendered:
        from rhythmsplit.audio.overlap_add import Marks, overlap_add  # It imports numba.

        timing, rate = plan.timing, plan.sample_rate
        if ((plan.f0_hz > 0) != nearest(analysis.f0 > 0, timing.positions))[~timing.inserted].any():
            # Moving samples can neither voice a sound nor whisper it.
            return ResynthesisRenderer(self.setup).render(analysis, plan, request)
        wave, ratio = analysis.wave_at(rate), plan.pitch_ratio(analysis)
        length = max(1, len(wave) + frames_to_samples(len(timing) - analysis.num_frames, rate))
        kept = np.flatnonzero(~timing.inserted)
        is_same = len(timing) == analysis.num_frames and np.allclose(
            timing.positions, np.arange(len(timing)), 0, 1e-6
        )
        if len(kept) and not (is_same and np.allclose(ratio, 1, rtol=1e-4)):
            spoken = frames_to_samples(len(kept) + 1, rate)
            marks = Marks.of(analysis.wave, analysis.f0)
            wave = overlap_add(wave, rate, marks, timing.positions[kept], ratio[kept], spoken)
        if timing.inserted.any():
            wave = _with_pauses(wave, rate, timing.inserted, analysis)
        wave = limit_peaks(wave[:length] * np.float32(10 ** (plan.gain_db / 20)), rate, 1.0)
        return Rendered(wave, timing.retimed(analysis.segments), plan.f0_hz, sample_rate=rate)


def _with_pauses(
    wave: np.ndarray, rate: int, inserted: np.ndarray, analysis: Analysis
) -> np.ndarray:
    """`wave` holds the frames that are not `inserted`. Room tone goes between them."""
    edges = runs(inserted)
    samples = ((edges - 0.5).clip(0) * FRAME_S * rate).round().astype(int)
    samples[-1] = frames_to_samples(len(inserted), rate)
    level = analysis.level
    output = room_tone(analysis.wave_at(rate), rate, level, samples[-1])
    output *= 10 ** (
        min(0, analysis.loudness_db + MAX_ROOM_TONE_DB - np.quantile(level, 0.05)) / 20
    )
    taken = 0
    for start, end, is_pause in zip(samples, samples[1:], inserted[edges[:-1]], strict=False):
        if not is_pause:
            places = np.arange(start, end)
            inside = np.minimum(
                places - start if start else np.inf, end - places if end < len(output) else np.inf
            )
            angle = np.pi / 2 * np.minimum(1, inside / (FADE_S * rate))
            output[start:end] = (
                np.cos(angle) * output[start:end]
                + np.sin(angle) * wave[taken : taken + end - start]
            )
            taken += end - start
    return output


class ResynthesisRenderer(Renderer):
    def render(self, analysis: Analysis, plan: Plan, request: Request) -> Rendered:
        timing = plan.timing
        frames = world.WorldFrames(analysis.f0, analysis.envelope, analysis.aperiodicity)
        wave = world.synthesise(replace(frames.at(timing.positions), f0_hz=plan.f0_hz))
        wave = wave[: max(1, len(analysis.wave) + HOP * (len(timing) - analysis.num_frames))]
        wave = plan.at_loudness(follow_dynamics(wave, SAMPLE_RATE, analysis, timing), analysis)
        return Rendered(wave, timing.retimed(analysis.segments), plan.f0_hz)
