"""Deciding whether a reference reads the source's sentence, and aligning the two if it does."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rhythmsplit.analysis.alignment import Alignment, align_readings, unlikeness
from rhythmsplit.analysis.analyser import Analyser
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import HOP, SAMPLE_RATE
from rhythmsplit.audio.level import level_db, loudness_db
from rhythmsplit.audio.reader import Audio, Recording
from rhythmsplit.config import ReferenceMode
from rhythmsplit.corpus.inputs import is_corpus, recordings_in
from rhythmsplit.corpus.source import read_source
from rhythmsplit.errors import AudioError

MAX_REFERENCE_S = 120.0  # Aligning takes time and memory by the product of the two lengths.
END_SILENCE_DB, END_FRAMES = 30.0, 6  # what is trimmed off joined recordings, and what is left
MAX_LENGTH_RATIO = 3.0  # between two readings of one sentence
# For a model that can use only the same sentence, and so refuses the rest.
LENIENT_LIMIT = 0.93


@dataclass(frozen=True)
class Reference:
    analysis: Analysis
    mode: ReferenceMode
    limit: float  # of the alignment's cost
    transposition: float = 1.0  # of its contour, into another voice's range
    keeps_register: bool = False  # or into the source's, if it reads the same sentence

    def may_align(self, name: str, length_s: float) -> bool:
        """Whether a source of this length is worth aligning. It is then converted in one piece."""
        shorter_s, longer_s = sorted((length_s, len(self.analysis.wave) / SAMPLE_RATE))
        if self.mode == "same" and longer_s >= MAX_REFERENCE_S:
            raise AudioError(
                f"{name}: only readings under {MAX_REFERENCE_S:.0f} s can be aligned. "
                "Cut both into matching parts."
            )
        is_plausible = longer_s < min(MAX_REFERENCE_S, MAX_LENGTH_RATIO * shorter_s)
        return self.mode == "same" or (self.mode == "auto" and is_plausible)

    def align(self, source: Analysis, may_align: bool) -> tuple[Alignment | None, str]:
        """The alignment if both read the same sentence, and a note of the decision."""
        is_forced = self.mode != "auto"
        why = "as asked" if is_forced else "their lengths rule out aligning them"
        if may_align and not is_forced:
            cost = unlikeness(source, self.analysis)
            may_align, why = cost < self.limit, f"alignment cost {cost:.2f}, limit {self.limit}"
        if may_align:
            note = f"The reference is the same sentence ({why}): following it closely."
            return align_readings(source, self.analysis), note
        return None, f"The reference is a different sentence ({why}): taking its overall style."


def read_reference(given: "Audio | Analysis", analyser: Analyser) -> tuple[Analysis, list[str]]:
    """A recording, a folder or a list, and a note if only a part of it is used."""
    if isinstance(given, Analysis):
        return analyser.adopted(given), []
    if isinstance(given, str | Path) and is_corpus(Path(given)):
        given = joined_recordings(Path(given))
    is_cut = Recording(given).measured_length_s() > MAX_REFERENCE_S
    note = f"Only the first {MAX_REFERENCE_S:.0f} s of the reference are used."
    return analyser.reference(given, MAX_REFERENCE_S), [note] * is_cut


def joined_recordings(corpus: Path) -> tuple[np.ndarray, int]:
    """A speaker's recordings one after another, without their silent ends, as far as is used."""
    waves: list[np.ndarray] = []
    for source in recordings_in([corpus]):
        wave = read_source(source)
        level = level_db(wave)
        loud = np.flatnonzero(level > loudness_db(level) - END_SILENCE_DB)
        waves.append(wave[max(0, loud[0] - END_FRAMES) * HOP : (loud[-1] + END_FRAMES) * HOP])
        if sum(map(len, waves)) > MAX_REFERENCE_S * SAMPLE_RATE:
            break
    return np.concatenate(waves), SAMPLE_RATE
