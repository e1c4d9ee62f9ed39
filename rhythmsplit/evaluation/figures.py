"""Pictures of speech. They are made without pyplot, so they need no display and keep no state."""

import io
import logging
import threading
import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text

from rhythmsplit.analysis.segments import CLASSES
from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.conversion.result import Speech
from rhythmsplit.labels.tiers import Interval, Tier
from rhythmsplit.utils.files import atomic_path

# From Okabe and Ito's palette, which stays apart for colour-blind readers.
COLOURS = {"vowel": "#e69f00", "sonorant": "#f0e442", "obstruent": "#56b4e9", "pause": "#ffffff"}
PLAIN_COLOUR, LABEL_POINTS = "#e8e8e8", 6
F0_COLOUR = "#19e6c8"

MAX_COLUMNS = 4000
log = logging.getLogger(__name__)
_SAVING = threading.Lock()  # Matplotlib's settings and fonts are shared between threads.


def literal(text: str) -> str:
    """Keep Matplotlib from reading a user's dollar signs as mathematics."""
    return text.replace("$", r"\$")


def draw_image(
    axes: Axes, values: np.ndarray, extent: Any, colours: str, top: float, depth: float
) -> None:
    axes.imshow(
        values, colours, vmin=top - depth, vmax=top, origin="lower", aspect="auto", extent=extent
    )


def add_legend(figure: Figure, labels: Iterable[str], place: Any) -> None:
    keys = [Patch(facecolor=COLOURS[name], edgecolor="k", lw=0.4, label=name) for name in labels]
    compact = {"frameon": False, "fontsize": 7, "handlelength": 1, "columnspacing": 1}
    figure.legend(handles=keys, loc=place, ncols=len(keys), **compact)


def draw_tier(axes: Axes, intervals: Tier, points_per_s: float, line_width: float) -> None:
    colours = [
        COLOURS.get(one.label, "white" if one.is_silence else PLAIN_COLOUR) for one in intervals
    ]
    spans = [(one.start_s, one.end_s - one.start_s) for one in intervals]
    axes.broken_barh(spans, (0, 1), facecolors=colours, edgecolor="black", linewidth=line_width)
    for start_s, end_s, label in intervals:
        room = (end_s - start_s) * points_per_s / LABEL_POINTS  # in ems
        is_upright = room > 0.6 * len(label)
        if label not in COLOURS and (is_upright or (room > 0.9 and len(label) <= 3)):
            look: dict[str, Any] = {"fontsize": LABEL_POINTS, "rotation": 0 if is_upright else 90}
            axes.text((start_s + end_s) / 2, 0.45, literal(label), ha="center", va="center", **look)
    axes.set(ylim=(0, 1), yticks=[])


def draw_spectrogram(axes: Axes, mel: np.ndarray) -> None:
    shown = mel[:: len(mel) // MAX_COLUMNS + 1]

    extent = (-FRAME_S / 2, (len(mel) - 0.5) * FRAME_S, 0, mel.shape[1])
    draw_image(axes, shown.T, extent, "magma", float(shown.max()), 0.75)
    axes.set_ylabel("mel band")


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
        voiced_hz = np.where(speech.f0_hz > 0, speech.f0_hz, np.nan)
        pitch.plot(np.arange(len(voiced_hz)) * FRAME_S, voiced_hz, color=F0_COLOUR)
        pitch.set(ylim=(0, top_hz), ylabel="F0, Hz")
        tier = [Interval(one.start_s, one.end_s, one.kind) for one in speech.segments]
        draw_tier(below, tier, 72 * width / longest_s, min(0.5, 50 / len(tier)))
    grid[-1].set(xlim=(0, longest_s), xlabel="seconds")
    add_legend(figure, CLASSES, "outside lower right")
    return figure


def figure_bytes(figure: Figure, kind: str = "png", dpi: int = 110) -> bytes:
    buffer = io.BytesIO()
    # Journals refuse the Type 3 fonts that a PDF would otherwise have.
    with _SAVING, warnings.catch_warnings(), rc_context({"pdf.fonttype": 42}):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        _find_fonts(figure)
        figure.savefig(buffer, format=kind, dpi=dpi)
    return buffer.getvalue()


@cache
def _letters_of(font: str) -> set[str]:
    return set(map(chr, font_manager.get_font(font).get_charmap()))


def _find_fonts(figure: Figure) -> None:
    """Give text in another script a font that has its letters, or say that there is none."""
    fonts = [one for one in font_manager.fontManager.ttflist if "Last Resort" not in one.name]
    boxes = set()
    for text in figure.findobj(Text):
        usual = _letters_of(font_manager.findfont(text.get_fontproperties()))
        if lacking := set("".join(text.get_text().split())) - usual:
            if font := next((one for one in fonts if lacking <= _letters_of(one.fname)), None):
                text.set_fontfamily([*text.get_fontfamily(), font.name])
            else:
                boxes.add(text.get_text())
    if boxes:
        log.warning(
            "No font here has the letters of %r, so they are boxes. Install one.", min(boxes)
        )


def save_figure(figure: Figure, path: Path, dpi: int = 110) -> None:
    """As PNG, PDF or SVG, by the suffix."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(figure_bytes(figure, path.suffix.lower()[1:] or "png", dpi))
