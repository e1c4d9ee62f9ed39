"""A recording cut into segments, each with a unit and a class of sound."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rhythmsplit.audio.frames import FRAME_S, runs

CLASSES = ("sonorant", "obstruent", "pause")
SONORANT, OBSTRUENT, PAUSE = range(3)
# The class of each label of the `phones` tier.
CLASS_OF = {"vowel": SONORANT, "sonorant": SONORANT, "obstruent": OBSTRUENT, "pause": PAUSE}
NO_UNIT = -1  # of a pause that conversion inserted
UNKNOWN_UNIT = -2  # without a model


class Segment(NamedTuple):
    start_s: float
    end_s: float
    unit: str
    kind: str  # one of CLASSES


def unit_label(unit: int) -> str:
    return {NO_UNIT: "sil", UNKNOWN_UNIT: ""}.get(unit, f"u{unit}")


@dataclass(frozen=True)
class Segments:
    """Segment n covers frames `edges[n]` up to `edges[n + 1]`. Retimed edges are fractional."""

    edges: np.ndarray  # (segments + 1,)
    units: np.ndarray  # (segments,) rows of the codebook
    classes: np.ndarray  # (segments,) indices into CLASSES

    @classmethod
    def joined(cls, parts: Sequence["Segments"]) -> "Segments":
        edges = np.r_[0, np.concatenate([part.frames for part in parts]).cumsum()]
        units = np.concatenate([part.units for part in parts])
        return cls(edges, units, np.concatenate([part.classes for part in parts]))

    def __len__(self) -> int:
        return len(self.units)

    def __iter__(self) -> Iterator[Segment]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Segment:
        index = range(len(self))[index]
        # A frame is centred on its time, so the boundary before it lies half a frame earlier.
        start_s, end_s = (
            max(0.0, float(edge) - 0.5) * FRAME_S for edge in self.edges[index : index + 2]
        )
        return Segment(start_s, end_s, unit_label(self.units[index]), CLASSES[self.classes[index]])

    @property
    def frames(self) -> np.ndarray:
        return np.diff(self.edges)

    @property
    def durations_s(self) -> np.ndarray:
        return self.frames * FRAME_S

    @property
    def is_speech(self) -> np.ndarray:
        return self.classes != PAUSE

    @property
    def is_inner_pause(self) -> np.ndarray:
        """Pauses with speech on both sides, unlike the silence at the ends."""
        spoken = self.is_speech.cumsum()
        return ~self.is_speech & (spoken > 0) & (spoken < spoken[-1])

    def per_frame(self, values: np.ndarray) -> np.ndarray:
        """One value a segment, repeated for each of its frames."""
        return np.repeat(values, np.diff(np.round(self.edges)).astype(int))

    def between(self, start: float, end: float) -> "Segments":
        edges = self.edges.clip(start, end) - start
        kept = np.diff(edges) > 0
        return Segments(np.r_[0, edges[1:][kept]], self.units[kept], self.classes[kept])

    def stretches_s(self, kind: str) -> list[float]:
        """How long each unbroken stretch of one class lasts, but for the silence at the ends."""
        starts = runs(self.classes)[:-1]
        wanted = (self.classes == CLASSES.index(kind)) & (self.is_speech | self.is_inner_pause)
        return np.add.reduceat(self.durations_s, starts)[wanted[starts]].tolist()

    def statistics(self) -> dict[str, float]:
        """Speaking rate and pauses. The rates count speech only, without pauses."""
        speech_s = float(self.durations_s[self.is_speech].sum())
        pauses_s = np.array(self.stretches_s("pause"))
        per_second = 1 / speech_s if speech_s else 0.0
        return {
            "speech_s": speech_s,
            "segments_per_s": float(self.is_speech.sum() * per_second),
            "sonorant_stretches_per_s": len(self.stretches_s("sonorant")) * per_second,
            "num_pauses": len(pauses_s),
            "mean_pause_s": float(pauses_s.mean()) if len(pauses_s) else 0.0,
            "pause_share": float(pauses_s.sum() / (pauses_s.sum() + speech_s)) if speech_s else 0.0,
        }
