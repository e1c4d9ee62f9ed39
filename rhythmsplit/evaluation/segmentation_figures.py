"""Pictures for studying how speech is cut."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.segments import CLASSES, Segments
from rhythmsplit.analysis.units import unit_length
from rhythmsplit.audio.frames import FRAME_S, edges_to_seconds
from rhythmsplit.evaluation.figures import draw_spectrogram, literal

MAX_SIMILARITY_FRAMES = 1500
RHYTHM_PLANES = (
    (("percent_v", "%V"), ("delta_c_ms", "\u0394C, ms")),
    (("rpvi_c_ms", "rPVI-C, ms"), ("npvi_v", "nPVI-V")),
)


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


def rhythm_space_figure(speakers: Sequence[Mapping[str, Any]]) -> Figure:
    """Rows of `speakers.csv` in the two planes that studies of rhythm use."""
    styles = sorted({row["style"] for row in speakers})
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    for axes, ((x, x_name), (y, y_name)) in zip(figure.subplots(1, 2), RHYTHM_PLANES, strict=True):
        for style in styles:
            rows = [
                row for row in speakers if row["style"] == style and None not in (row[x], row[y])
            ]
            axes.scatter([row[x] for row in rows], [row[y] for row in rows], label=literal(style))
            for row in rows:
                name, place = literal(row["speaker"]), (row[x], row[y])
                axes.annotate(name, place, (4, 3), textcoords="offset points", fontsize=8)
        axes.set(xlabel=x_name, ylabel=y_name)
        axes.margins(0.15)
    if any(styles):
        figure.axes[0].legend(frameon=False)
    return figure


def cuts_figure(analysis: Analysis, cuts: Mapping[str, Segments]) -> Figure:
    """Each titled segmentation over the spectrogram."""
    figure = Figure(figsize=(9, 1.6 * len(cuts)), layout="constrained")
    rows = figure.subplots(len(cuts), 1, sharex=True, squeeze=False)[:, 0]
    for axes, (title, segments) in zip(rows, cuts.items(), strict=True):
        draw_spectrogram(axes, analysis.spectrogram)
        axes.vlines([s.start_s for s in segments], *axes.get_ylim(), "white", linewidth=0.7)
        axes.set_title(f"{literal(title)}: {len(segments)} segments", loc="left", fontsize=9)
    rows[-1].set_xlabel("seconds")
    return figure


def repetitions_figure(num_rep: np.ndarray, num_rep_sync: np.ndarray) -> Figure:
    """How many entries each of `segment_np`'s two lists has by each frame."""
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    for name, lengths in (("num_rep", num_rep), ("num_rep_sync", num_rep_sync)):
        axes.step(np.r_[0, lengths.cumsum()], np.arange(len(lengths) + 1), label=name)
    axes.axline((0, 0), slope=1, color="grey", linestyle=":", label="one a frame")
    axes.set(xlabel="frames", ylabel="entries")
    axes.legend(frameon=False)
    return figure


def durations_figure(voices: Mapping[str, Sequence[Segments]]) -> Figure:
    """Each voice's cumulative distribution of durations, for each class of sound."""
    figure = Figure(figsize=(9, 3), layout="constrained")
    for kind, axes in enumerate(figure.subplots(1, len(CLASSES), sharey=True)):
        for number, (name, recordings) in enumerate(voices.items()):
            segments = Segments.joined(recordings)
            is_inner = np.concatenate([s.is_speech | s.is_inner_pause for s in recordings])
            lengths_s = segments.durations_s[(segments.classes == kind) & is_inner]
            if len(lengths_s):
                axes.ecdf(1000 * lengths_s, label=literal(name), color=f"C{number}")
        axes.set(title=CLASSES[kind], xlabel="ms")
    figure.axes[0].set_ylabel("share at most this long")
    figure.axes[0].legend(frameon=False)
    return figure
