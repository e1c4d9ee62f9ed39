"""A segmentation as a figure for a paper."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy import signal

from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE
from rhythmsplit.evaluation.figures import literal
from rhythmsplit.rhythm.tiers import Interval

# From Okabe and Ito's palette, which stays apart for colour-blind readers.
COLOURS = {"vowel": "#e69f00", "sonorant": "#f0e442", "obstruent": "#56b4e9", "pause": "#ffffff"}
PLAIN_COLOUR, F0_COLOUR, BOUNDARY_COLOUR = "#e8e8e8", "#0072b2", "#d55e00"
FONT_POINTS, LABEL_POINTS = 7, 6
WINDOW, COLUMNS, RANGE_DB = 96, 2000, 55  # A window of 6 ms shows formants and bursts.
HEIGHTS = (0.45, 1.15, 0.45)  # inches: the waveform, the spectrogram and F0
TIER_HEIGHT, MARGINS = 0.2, 0.75


def segmentation_figure(
    wave: np.ndarray,
    f0_hz: np.ndarray,
    tiers: Mapping[str, Sequence[Interval]],
    span_s: tuple[float, float],
    width: float,
) -> Figure:
    """The first tier's boundaries are drawn on the spectrogram too."""
    heights = [*HEIGHTS, *[TIER_HEIGHT] * len(tiers)]
    figure = Figure(figsize=(width, sum(heights) + MARGINS), layout="constrained")
    figure.get_layout_engine().set(h_pad=0.01, hspace=0)  # type: ignore[union-attr, call-arg]
    above, middle, below, *rows = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    start_s, end_s = span_s
    shown = wave[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)]
    _draw_wave(above, shown, span_s)
    _draw_spectrogram(middle, shown, span_s)
    times_s = np.arange(len(f0_hz)) * FRAME_S
    is_shown = (f0_hz > 0) & (start_s <= times_s) & (times_s <= end_s)
    below.plot(times_s, np.where(is_shown, f0_hz, np.nan), color=F0_COLOUR, linewidth=1)
    below.locator_params("y", nbins=3)
    below.margins(y=0.2)

    points_per_s = 72 * (width - MARGINS) / (end_s - start_s)
    line_width = float(np.clip(points_per_s / 200, 0.15, 0.5))
    for axes, tier in zip(rows, tiers.values(), strict=True):
        visible = [
            Interval(max(a, start_s), min(b, end_s), label)
            for a, b, label in tier
            if a < end_s and b > start_s
        ]
        _draw_tier(axes, visible, points_per_s, line_width)
        if axes is rows[0]:
            middle.vlines(
                [one.start_s for one in visible[1:]],
                0,
                SAMPLE_RATE / 2,
                BOUNDARY_COLOUR,
                linewidth=line_width,
            )
    for axes, name in zip(figure.axes, ["wave", "Hz", "F0, Hz", *tiers], strict=True):
        axes.set_ylabel(literal(name), rotation=0, ha="right", va="center", fontsize=FONT_POINTS)
        axes.tick_params(labelsize=FONT_POINTS, length=2, bottom=axes is rows[-1])
        axes.spines[:].set_linewidth(0.5)
    rows[-1].set_xlim(span_s)
    rows[-1].set_xlabel("time, s", fontsize=FONT_POINTS)
    keys = [
        Patch(facecolor=colour, edgecolor="black", linewidth=0.4, label=kind)
        for kind, colour in COLOURS.items()
    ]
    figure.legend(
        handles=keys,
        loc="outside upper right",
        ncols=len(keys),
        frameon=False,
        fontsize=FONT_POINTS,
        handlelength=1,
        columnspacing=1,
    )
    return figure


def _draw_wave(axes: Axes, wave: np.ndarray, span_s: tuple[float, float]) -> None:
    starts = np.arange(0, len(wave), len(wave) // COLUMNS + 1)
    lows, highs = np.minimum.reduceat(wave, starts), np.maximum.reduceat(wave, starts)
    axes.fill_between(span_s[0] + starts / SAMPLE_RATE, lows, highs, color="black", linewidth=0.3)
    axes.set_yticks([])


def _draw_spectrogram(axes: Axes, wave: np.ndarray, span_s: tuple[float, float]) -> None:
    hop = max(WINDOW // 6, len(wave) // COLUMNS)
    emphasised = np.pad(signal.lfilter([1, -0.95], 1, wave), WINDOW // 2)
    frames = np.lib.stride_tricks.sliding_window_view(emphasised, WINDOW)[::hop]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW), 256)) ** 2
    power_db = 10 * np.log10(power.T + 1e-14)
    top_db = np.quantile(power_db, 0.999)
    extent = (*span_s, 0, SAMPLE_RATE / 2)
    axes.imshow(
        power_db,
        "Greys",
        vmin=top_db - RANGE_DB,
        vmax=top_db,
        origin="lower",
        aspect="auto",
        extent=extent,
    )
    axes.set_yticks([2000, 4000, 6000])


def _draw_tier(
    axes: Axes, intervals: list[Interval], points_per_s: float, line_width: float
) -> None:
    colours = [
        COLOURS.get(one.label, "white" if one.is_silence else PLAIN_COLOUR) for one in intervals
    ]
    spans = [(one.start_s, one.end_s - one.start_s) for one in intervals]
    axes.broken_barh(spans, (0, 1), facecolors=colours, edgecolor="black", linewidth=line_width)
    for start_s, end_s, label in intervals:
        room = (end_s - start_s) * points_per_s / LABEL_POINTS  # in ems
        is_upright = room > 0.6 * len(label)
        if label not in COLOURS and (is_upright or (room > 0.9 and len(label) <= 3)):
            axes.text(
                (start_s + end_s) / 2,
                0.45,
                literal(label),
                ha="center",
                va="center",
                fontsize=LABEL_POINTS,
                rotation=0 if is_upright else 90,
            )
    axes.set(ylim=(0, 1), yticks=[])
