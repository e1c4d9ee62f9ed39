"""A segmentation as a figure for a paper."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import signal

from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE
from rhythmsplit.evaluation.figures import COLOURS, add_legend, draw_image, draw_tier, literal
from rhythmsplit.labels.tiers import Interval, cut

F0_COLOUR, BOUNDARY_COLOUR = "#0072b2", "#d55e00"
FONT_POINTS = 7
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
        visible = cut(list(tier), start_s, end_s)
        draw_tier(axes, visible, points_per_s, line_width)
        if axes is rows[0]:
            starts_s = [one.start_s for one in visible[1:]]
            middle.vlines(starts_s, 0, SAMPLE_RATE / 2, BOUNDARY_COLOUR, linewidth=line_width)
    for axes, name in zip(figure.axes, ["wave", "Hz", "F0, Hz", *tiers], strict=True):
        axes.set_ylabel(literal(name), rotation=0, ha="right", va="center", fontsize=FONT_POINTS)
        axes.tick_params(labelsize=FONT_POINTS, length=2, bottom=axes is rows[-1])
        axes.spines[:].set_linewidth(0.5)
    rows[-1].set_xlim(span_s)
    rows[-1].set_xlabel("time, s", fontsize=FONT_POINTS)
    add_legend(figure, COLOURS, "outside upper right")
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
    draw_image(axes, power_db, (*span_s, 0, SAMPLE_RATE / 2), "Greys", top_db, RANGE_DB)
    axes.set_yticks([2000, 4000, 6000])
