"""Pictures for studying how speech is cut."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.evaluation.figures import draw_spectrogram, literal
from rhythmsplit.rhythm.segments import CLASSES, Segments
from rhythmsplit.rhythm.units import unit_length

MOST_SIMILARITY_FRAMES = 1500


def similarity_figure(analysis: Analysis) -> Figure:
    """The cosine between every two frames' codes. A steady sound is a square on the diagonal."""
    codes = unit_length(analysis.codes[:MOST_SIMILARITY_FRAMES])
    figure = Figure(figsize=(6, 5), layout="constrained")
    axes, length_s = figure.subplots(), len(codes) * FRAME_S
    picture = axes.imshow(codes @ codes.T, origin="lower", extent=(0, length_s, 0, length_s))
    axes.set(xlabel="seconds", ylabel="seconds")
    figure.colorbar(picture, label="cosine similarity")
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
            lengths_s = np.concatenate(
                [
                    s.durations_s[(s.classes == kind) & (s.is_speech | s.is_inner_pause)]
                    for s in recordings
                ]
            )
            if len(lengths_s):
                axes.ecdf(1000 * lengths_s, label=literal(name), color=f"C{number}")
        axes.set(title=CLASSES[kind], xlabel="ms")
    figure.axes[0].set_ylabel("share at most this long")
    figure.axes[0].legend(frameon=False)
    return figure
