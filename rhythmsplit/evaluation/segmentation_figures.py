"""Pictures for studying how speech is cut."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.segmenters import segment_np
from rhythmsplit.analysis.segments import unit_length
from rhythmsplit.audio.frames import FRAME_S, edges_to_seconds
from rhythmsplit.utils.drawing import literal

MAX_SIMILARITY_FRAMES = 1500


def similarity_figure(
    analysis: Analysis,
    start_s: float = 0.0,
    end_s: float | None = None,
    cuts: Mapping[str, Sequence[float]] | None = None,
) -> Figure:
    """The cosine between every two frames' codes. A steady sound is a square on the diagonal.

    Each of the titled `cuts`, which are boundaries in seconds, gets a panel with its squares drawn.
    """
    first = round(start_s / FRAME_S)
    last = None if end_s is None else round(end_s / FRAME_S)
    codes = unit_length(analysis.codes[first:last][:MAX_SIMILARITY_FRAMES])
    limits = tuple(edges_to_seconds(np.array([first, first + len(codes)])))
    panels = cuts or {"": ()}
    figure = Figure(figsize=(1 + 3.6 * len(panels), 3.9), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, boundaries_s) in zip(row, panels.items(), strict=True):
        picture = axes.imshow(codes @ codes.T, origin="lower", extent=(*limits, *limits))
        for a, b in pairwise(boundaries_s):
            axes.add_patch(
                Rectangle((a, a), b - a, b - a, fill=False, edgecolor="red", linewidth=1)
            )
        axes.set(xlabel="seconds", title=literal(title), xlim=limits, ylim=limits)
    row[0].set_ylabel("seconds")
    figure.colorbar(picture, ax=row, label="cosine similarity", shrink=0.8)
    return figure


def threshold_figure(codes: np.ndarray, q: float = 0.75, window: int = 20) -> Figure:
    """How `segment_np` cuts (frames, channels) codes, and how often each segment is repeated."""
    lengths = segment_np(codes, q=q, window=window)[1]
    similarities = unit_length(codes) @ unit_length(codes).T
    figure = Figure((9, 4), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    for start, end in pairwise(edges := np.r_[0, lengths.cumsum()]):
        own, frames = similarities[start], np.arange(start, min(end + 1, len(codes)))
        threshold = np.quantile(own[max(0, start - window) : start + window], min(q, 2 - q))
        above.plot(frames, own[frames], "C0.-", frames, 0 * frames + threshold, "C3")
    above.legend(["similarity to the segment's first frame", f"its threshold, at q = {q}"])
    below.bar(edges[:-1], lengths, lengths, align="edge", edgecolor="white")
    below.set(xlabel="frames", ylabel="repetitions")
    return figure
