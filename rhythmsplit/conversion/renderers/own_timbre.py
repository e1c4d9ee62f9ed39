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
        timing, rate = plan.timing, plan.sample_rate
        if ((plan.f0_hz > 0) != nearest(analysis.f0 > 0, timing.positions))[~timing.inserted].any():
            # Moving samples can neither voice a sound nor whisper it.
            return ResynthesisRenderer(self.setup).render(analysis, plan, request)
        added = frames_to_samples(len(timing) - analysis.num_frames, rate)
        own = analysis.wave_at(rate)
        wave = self.retimed(analysis, plan, own, rate)
        if timing.inserted.any():
            wave = _with_pauses(wave, rate, timing.inserted, analysis)
        wave = wave[: max(1, len(own) + added)]
        wave = limit_peaks(wave * np.float32(10 ** (plan.gain_db / 20)), rate, 1.0)
        return Rendered(wave, timing.retimed(analysis.segments), plan.f0_hz, sample_rate=rate)

    def retimed(self, analysis: Analysis, plan: Plan, wave: np.ndarray, rate: int) -> np.ndarray:
        """The plan's frames of `wave`, but for those of inserted pauses."""
        from rhythmsplit.audio.overlap_add import overlap_add  # It imports numba.

        timing, ratio = plan.timing, plan.pitch_ratio(analysis)
        kept = np.flatnonzero(~timing.inserted)
        is_same = len(timing) == analysis.num_frames and np.allclose(
            timing.positions, np.arange(len(timing)), 0, 1e-6
        )
        if not len(kept) or (is_same and np.allclose(ratio, 1, rtol=1e-4)):
            return wave
        spoken = frames_to_samples(len(kept) + 1, rate)
        return overlap_add(wave, rate, analysis.marks, timing.positions[kept], ratio[kept], spoken)


def quiet_room_tone(analysis: Analysis, rate: int, length: int) -> np.ndarray:
    excess_db = np.quantile(analysis.level, 0.05) - analysis.loudness_db - MAX_ROOM_TONE_DB
    tone = room_tone(analysis.wave_at(rate), rate, analysis.level, length)
    return tone * np.float32(10 ** (-max(0, excess_db) / 20))


def _with_pauses(
    wave: np.ndarray, rate: int, inserted: np.ndarray, analysis: Analysis
) -> np.ndarray:
    """`wave` holds the frames that are not `inserted`. Room tone goes between them."""
    edges = runs(inserted)
    samples = ((edges - 0.5).clip(0) * FRAME_S * rate).round().astype(int)
    samples[-1] = frames_to_samples(len(inserted), rate)
    output, taken = quiet_room_tone(analysis, rate, samples[-1]), 0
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
