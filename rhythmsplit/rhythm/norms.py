"""How slowly speech goes, as a whole and frame by frame, read from the labeller."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.legacy import tempo as stored

USUAL_CUES = np.array([0.077, 0.93, 0.697, 0.452])  # `Analysis.tempo_cues`, over 249 voices
# They add up to more than 1, because slow speech also breaks into more syllables and sounds.
CUE_WEIGHTS = np.array([0.55, 0.35, 0.4, 0.0])
LOCAL_WEIGHTS = np.array([0.3, 0.0, 0.0, 0.7]) / USUAL_CUES
# Of a reading's local slowness, this share is its own. The rest belongs to its words.
OWN_SHARE, WORD_FRAMES = 0.35, 6
FINAL_FRAMES, FINAL_TRAVEL = 16, 0.55  # Before a pause, anyone's travel falls to about this.
RESPONSE = 0.85  # of travel to a change of tempo
EVIDENCE_SCALE = 2.8  # Travel comes in bursts, so it takes more of it to show a slow stretch.


@dataclass(frozen=True)
class TimingNorms:
    # What a run of an earlier release measured its voices with, in place of the labeller.
    of_codes: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def evidence_scale(self) -> float:
        return 1.0 if self.of_codes else EVIDENCE_SCALE

    def slowness(self, recordings: Sequence[Analysis], counted: Sequence[np.ndarray]) -> float:
        """The log of how much longer than usual the `counted` frames last."""
        if not any(map(np.any, counted)):
            return 0.0
        if self.of_codes:
            return stored.slowness(self.of_codes, recordings, counted)
        pairs = zip(recordings, counted, strict=True)
        cues = np.concatenate([analysis.tempo_cues[mask] for analysis, mask in pairs]).mean(axis=0)
        return float(CUE_WEIGHTS @ np.log(USUAL_CUES / (cues + 1e-6)).clip(-1.5, 1.5))

    def travel(self, recordings: Sequence[Analysis]) -> float:
        """The mean of what `local_slowness` goes by. It is 1 in usual speech."""
        cues = sum(analysis.tempo_cues.sum(axis=0) for analysis in recordings) @ LOCAL_WEIGHTS
        return float((cues + 1) / (sum(analysis.speech.sum() for analysis in recordings) + 1))

    def local_slowness(self, analysis: Analysis, measures: dict[str, float]) -> np.ndarray:
        """(frames,) beyond that of the voice with these `measures`, if any. It is 0 in pauses."""
        if self.of_codes:
            return stored.local_slowness(self.of_codes, analysis, measures)
        usual = measures.get("travel") or self.travel([analysis])
        ahead = sliding_window_view(np.pad(analysis.speech, (0, FINAL_FRAMES)), FINAL_FRAMES + 1)
        expected = np.where(ahead.all(axis=1), 1, FINAL_TRAVEL) * analysis.speech
        return (expected - analysis.tempo_cues @ LOCAL_WEIGHTS / usual) / RESPONSE

    def quirks(self, local: np.ndarray, speech: np.ndarray) -> np.ndarray:
        """(frames,) the part of `local` slowness that another reading would not have."""
        if self.of_codes:
            return local
        near, spoken = (
            ndimage.gaussian_filter1d(1.0 * one, WORD_FRAMES) for one in (local, speech)
        )
        return OWN_SHARE * near / (spoken + 1e-6) * speech
