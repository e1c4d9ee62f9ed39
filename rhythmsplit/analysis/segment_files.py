"""Segments as Praat TextGrids, Audacity labels and JSON, and boundaries read back."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rhythmsplit.analysis.segments import Segment, Segments
from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.labels.files import read_tiers
from rhythmsplit.labels.praat import textgrid
from rhythmsplit.labels.tiers import Interval, Tiers, inner_boundaries, merged
from rhythmsplit.utils.files import write_text

TIE_S = 1e-5


def fitted(segments: Segments, length_s: float) -> list[Segment]:
    """The segments rounded to microseconds, the last one ending where the recording does."""
    end_s = round(length_s, 6)
    rounded = (
        s._replace(start_s=round(s.start_s, 6), end_s=min(end_s, round(s.end_s, 6)))
        for s in segments
    )
    kept = [segment for segment in rounded if segment.start_s < segment.end_s] or [segments[0]]
    return [*kept[:-1], kept[-1]._replace(end_s=end_s)]


def unit_tiers(segments: Segments, length_s: float) -> Tiers:
    """The `units`, where there are any, and the `classes` of sound."""
    spans = fitted(segments, length_s)
    units = [Interval(s.start_s, s.end_s, s.unit) for s in spans]
    classes = merged([Interval(s.start_s, s.end_s, s.kind) for s in spans])
    return ({"units": units} if (segments.units >= 0).any() else {}) | {"classes": classes}


def write_retimed(
    path: Path,
    segments: Segments,
    length_s: float,
    source_times_s: np.ndarray | None,
    source_labels: Sequence[Tiers],
) -> None:
    """A conversion's TextGrid. Its frames read the source at `source_times_s`."""
    written = unit_tiers(segments, length_s)
    if source_times_s is not None:
        known_s = np.maximum.accumulate(np.r_[source_times_s, source_times_s[-1] + 1])
        output_s = (
            np.r_[np.arange(len(source_times_s)), len(source_times_s) + 1 / FRAME_S] * FRAME_S
        )

        def moved(time_s: float) -> float:
            return min(length_s, float(np.interp(time_s, known_s, output_s)))

        def retimed(one: Interval) -> Interval:
            # Where a pause was inserted at a boundary, it belongs to neither side.
            start_s, end_s = moved(one.start_s + TIE_S), moved(one.end_s - TIE_S)
            if start_s - moved(one.start_s - TIE_S) < FRAME_S:
                start_s = moved(one.start_s)
            if moved(one.end_s + TIE_S) - end_s < FRAME_S:
                end_s = moved(one.end_s)
            return Interval(start_s, end_s if one.end_s > one.start_s else start_s, one.label)

        for tiers in reversed(source_labels):  # The first file to have a tier gives it.
            written |= {name: list(map(retimed, own)) for name, own in tiers.items()}
    write_text(path, textgrid(written))


def read_boundaries(path: Path, span_s: tuple[float, float | None] | None = None) -> np.ndarray:
    """Inner boundaries in seconds, of Audacity labels, TIMIT phones or a TextGrid's finest tier."""
    return inner_boundaries(max(read_tiers(path, span_s).values(), key=len))
