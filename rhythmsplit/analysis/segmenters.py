"""The ways to cut speech into segments. None of them says what a segment is."""

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import edges_to_seconds


class PhoneSegmenter:
    def boundaries_s(self, analysis: Analysis) -> np.ndarray:
        return np.array([phone.start_s for phone in analysis.tiers["phones"][1:]])


class UnitSegmenter:
    """Cuts between the labeller's pauses, which stay exactly as they are."""

    def boundaries_s(self, analysis: Analysis) -> np.ndarray:
        speech = analysis.speech
        edges = analysis.codebook.cut(analysis.codes, analysis.speech)[1:-1]
        pauses = [phone[:2] for phone in analysis.tiers["phones"] if phone.is_silence]
        pauses_s = np.setdiff1d(pauses, [0, analysis.tiers["phones"][-1].end_s])
        return np.union1d(edges_to_seconds(edges[speech[edges - 1] & speech[edges]]), pauses_s)


class RandomSegmenter:
    def boundaries_s(self, analysis: Analysis) -> np.ndarray:
        from rhythmsplit.analysis.random_segments import segment_with  # It imports numba.

        rng = np.random.default_rng(analysis.seed)
        lengths = segment_with(analysis.config.segmentation, analysis.codes, rng, analysis.q)[1]
        return edges_to_seconds(lengths.cumsum()[:-1])
