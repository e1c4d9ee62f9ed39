"""What the labeller and a model make of a recording, as arrays with their times."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.labeller import PHONES, STEP_S
from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE


class Track(NamedTuple):
    times_s: np.ndarray  # (rows,) the middle of each row
    values: np.ndarray  # (rows,) or (rows, channels)
    columns: tuple[str, ...] = ()  # where the channels have names


def tracks_of(analysis: Analysis, inner: Mapping[str, np.ndarray]) -> dict[str, Track]:
    """`inner` holds a model's own arrays: (frames, channels), or one vector for the recording."""
    labelled = analysis.probabilities
    frames_s = FRAME_S * np.arange(analysis.num_frames)
    steps_s = STEP_S * np.arange(len(labelled.phones))
    tracks = {
        "f0_hz": Track(frames_s, analysis.f0),
        "phones": Track(steps_s, labelled.phones, tuple(PHONES)),
        "boundary": Track(steps_s, labelled.boundary),
        "nucleus": Track(steps_s, labelled.nucleus),
    }
    if analysis.codes.size:
        tracks["codes"] = Track(frames_s, analysis.codes)
    middle_s = np.array([len(analysis.wave) / SAMPLE_RATE / 2])
    for name, values in inner.items():
        tracks[name] = Track(frames_s, values) if values.ndim > 1 else Track(middle_s, values[None])
    return tracks
