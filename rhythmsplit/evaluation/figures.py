"""Pictures of speech. They are made without pyplot, so they need no display and keep no state."""

import io
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.conversion.result import Speech
from rhythmsplit.rhythm.segments import CLASSES, Segments
from rhythmsplit.utils.files import atomic_path

CLASS_COLOURS = dict(zip(CLASSES, ("#f0a63c", "#4d9de0", "#dddddd"), strict=True))
F0_COLOUR = "#19e6c8"
MOST_LABELLED_S = 6.0
MOST_COLUMNS = 4000
_SAVING = threading.Lock()  # Matplotlib's settings and fonts are shared between threads.


def literal(text: str) -> str:
    """Keep Matplotlib from reading a user's dollar signs as mathematics."""
    return text.replace("$", r"\$")


def draw_spectrogram(axes: Axes, mel: np.ndarray) -> None:
    shown = mel[:: len(mel) // MOST_COLUMNS + 1]
    top = float(shown.max())
    extent = (-FRAME_S / 2, (len(mel) - 0.5) * FRAME_S, 0, mel.shape[1])
    axes.imshow(
        shown.T,
        origin="lower",
        aspect="auto",
        extent=extent,
        cmap="magma",
        vmin=top - 0.75,
        vmax=top,
    )
    axes.set_ylabel("mel band")


def draw_segments(axes: Axes, segments: Segments, labelled: bool) -> None:
    spans = list(segments)
    axes.broken_barh(
        [(s.start_s, s.end_s - s.start_s) for s in spans],
        (0, 1),
        facecolors=[CLASS_COLOURS[s.kind] for s in spans],
        edgecolor="white",
        linewidth=0.6 * (len(spans) < 400),
    )
    for segment in spans if labelled else ():
        if segment.kind != "pause":
            axes.text(
                (segment.start_s + segment.end_s) / 2,
                0.5,
                segment.unit[1:],
                ha="center",
                va="center",
                fontsize=5.5,
                rotation=90,
            )
    axes.set(ylim=(0, 1), yticks=[])


def speech_figure(rows: Mapping[str, Speech], width: float = 9.0) -> Figure:
    """Each titled recording's spectrogram, F0 and segments, one above another on one time axis."""
    figure = Figure(figsize=(width, 0.6 + 2.0 * len(rows)), layout="constrained")
    grid = figure.subplots(2 * len(rows), 1, sharex=True, height_ratios=[6, 1] * len(rows))
    longest_s = max(speech.length_s for speech in rows.values())
    top_hz = max(
        250.0, 1.2 * max(float(np.quantile(speech.f0_hz, 0.99)) for speech in rows.values())
    )
    for (title, speech), above, below in zip(rows.items(), grid[::2], grid[1::2], strict=True):
        draw_spectrogram(above, speech.spectrogram)
        above.set_title(f"{literal(title)} ({speech.length_s:.2f} s)", loc="left", fontsize=10)
        pitch = above.twinx()
        (line,) = pitch.plot(
            np.arange(len(speech.f0_hz)) * FRAME_S,
            np.where(speech.f0_hz > 0, speech.f0_hz, np.nan),
            color=F0_COLOUR,
            label="F0",
        )
        pitch.set(ylim=(0, top_hz), ylabel="F0, Hz")
        draw_segments(below, speech.segments, longest_s <= MOST_LABELLED_S * width / 9)
    grid[-1].set(xlim=(0, longest_s), xlabel="seconds")
    keys = [Patch(color=colour, label=name) for name, colour in CLASS_COLOURS.items()]
    figure.legend(
        handles=[line, *keys],
        loc="outside lower right",
        ncols=4,
        frameon=False,
        fontsize=8,
        columnspacing=1,
        handlelength=1.2,
    )
    return figure


def figure_bytes(figure: Figure, kind: str = "png", dpi: int = 110) -> bytes:
    buffer = io.BytesIO()
    # Journals refuse the Type 3 fonts that a PDF would otherwise have.
    with _SAVING, warnings.catch_warnings(), rc_context({"pdf.fonttype": 42}):
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(buffer, format=kind, dpi=dpi)
    return buffer.getvalue()


def save_figure(figure: Figure, path: Path, dpi: int = 110) -> None:
    """As PNG, PDF or SVG, by the suffix."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(figure_bytes(figure, path.suffix.lower()[1:] or "png", dpi))
