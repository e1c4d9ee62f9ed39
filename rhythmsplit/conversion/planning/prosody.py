"""Planning rhythm and pitch: toward a voice's habits, or after a reference."""

import numpy as np

from rhythmsplit.analysis.alignment import Alignment
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import interpolate, nearest, runs
from rhythmsplit.audio.pitch import fill_unvoiced
from rhythmsplit.conversion.planning.plan import Plan
from rhythmsplit.errors import check_finite
from rhythmsplit.rhythm.pitch_model import convert_pitch
from rhythmsplit.rhythm.profiles import Prosody
from rhythmsplit.rhythm.rhythm_models import RhythmModel
from rhythmsplit.rhythm.timing import Timing

QUIET_BELOW_SPEECH_DB, AUDIBLE_ABOVE_ROOM_DB = 20.0, 15.0
MIN_HELD_FRAMES = 4


def plan_toward(
    analysis: Analysis,
    source: Prosody,
    target: Prosody,
    rhythm_model: RhythmModel,
    aspects: frozenset[str],
) -> Plan:
    timing = Timing.unchanged(analysis.num_frames)
    f0_hz = analysis.f0
    if "rhythm" in aspects:
        rhythm_model.check(analysis, target.rhythm)
        timing = rhythm_model.retime(analysis, source.rhythm, target.rhythm)
        check_finite(timing.positions, rhythm_model, "timing")
    if "pitch" in aspects and target.pitch.num_frames:
        wanted = target.pitch.leaning_on(source.pitch)
        f0_hz = convert_pitch(f0_hz, source.pitch.leaning_on(wanted), wanted)
    return Plan.following(timing, f0_hz)


def plan_after(
    analysis: Analysis,
    reference: Analysis,
    alignment: Alignment,
    aspects: frozenset[str],
    transposition: float = 1.0,
) -> Plan:
    """Copy the timing, the contour or both from a reading of the same sentence."""
    if "rhythm" in aspects:
        positions = alignment.first_for_second()
        timing = Timing(positions, _missing_pauses(analysis, reference, positions))
        reference_frames = np.arange(len(positions))
    else:
        timing = Timing.unchanged(analysis.num_frames)
        reference_frames = alignment.second_for_first()
    plan = Plan.following(timing, analysis.f0)
    if "pitch" in aspects and reference.f0.any():
        f0_hz = transposition * interpolate(fill_unvoiced(reference.f0), reference_frames)
        return Plan(timing, f0_hz * (plan.f0_hz > 0))
    return plan


def _missing_pauses(analysis: Analysis, reference: Analysis, positions: np.ndarray) -> np.ndarray:
    """The reference's pauses that the alignment would fill with a held sound of the source."""
    audible_db = np.quantile(analysis.level, 0.05) + AUDIBLE_ABOVE_ROOM_DB  # A soft [s] is, too.
    is_loud = analysis.level > min(audible_db, analysis.loudness_db - QUIET_BELOW_SPEECH_DB)
    sounding = nearest(analysis.speech & is_loud, positions)
    pause = ~reference.speech
    edges = runs(pause)
    held = np.add.reduceat(sounding, edges[:-1], dtype=int) >= MIN_HELD_FRAMES
    return pause & np.repeat(held, np.diff(edges))
