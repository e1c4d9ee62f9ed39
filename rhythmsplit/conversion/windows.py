"""Going through a long recording window by window, and joining the results without a seam."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rhythmsplit.audio.frames import HOP, SAMPLE_RATE, count_frames, frames_to_samples
from rhythmsplit.audio.pauses import Window, split_at_pauses
from rhythmsplit.audio.reader import Recording
from rhythmsplit.conversion.result import Rendered, Speech
from rhythmsplit.features.clip import Clip
from rhythmsplit.features.teachers import fit_codes
from rhythmsplit.rhythm.timing import Timing
from rhythmsplit.utils.progress import progress

WINDOW_S, CONTEXT_S = 24.0, 0.32
WHOLE_SAMPLE_FRAMES = 5  # 80 ms is a whole number of samples at 44.1 kHz and its kin.


def clips_of(
    recording: Recording,
    codes: np.ndarray | None,
    window_s: float = WINDOW_S,
    context_s: float = CONTEXT_S,
    rate: int = SAMPLE_RATE,
) -> Iterator[tuple[Window, Clip]]:
    """The recording's windows, with progress if there are several. `codes` are the user's own.

    With another `rate`, each clip also has its `original` samples at that rate.
    """
    if codes is not None:
        codes = fit_codes(codes, count_frames(sum(map(len, recording.blocks()))), recording.name)
    length_s = recording.length_s
    is_long = length_s is None or length_s > 2 * window_s
    with progress(
        None, recording.name[-40:], total=length_s and round(length_s), unit="s", hidden=not is_long
    ) as bar:
        grid = 1 if (HOP * rate / SAMPLE_RATE).is_integer() else WHOLE_SAMPLE_FRAMES
        originals = _Originals(recording.blocks(rate), rate)
        for window in split_at_pauses(recording.blocks(), window_s, context_s, grid):
            clip = Clip(window.wave / max(1.0, float(np.abs(window.wave).max())))
            if rate != SAMPLE_RATE:
                clip.original = originals.of(window), rate
            if codes is not None:
                clip.known["code"] = codes[(window.start - window.lead) // HOP :][: clip.num_frames]
            yield window, clip
            bar.update(round(window.end / SAMPLE_RATE) - bar.n)


class _Originals:
    """The samples of one window after another, from a second reading at another rate."""

    def __init__(self, blocks: Iterator[np.ndarray], rate: int) -> None:
        self.blocks, self.scale = blocks, rate / SAMPLE_RATE
        self.held, self.start = np.zeros(0, np.float32), 0

    def of(self, window: Window) -> np.ndarray:
        start = round((window.start - window.lead) * self.scale)
        length = None if window.is_last else round(len(window.wave) * self.scale)
        parts = [self.held[start - self.start :]]
        while (length is None or sum(map(len, parts)) < length) and (
            block := next(self.blocks, None)
        ) is not None:
            parts.append(block)
        self.held, self.start = np.concatenate(parts), start
        return self.held[:length]


def own_frames(window: Window) -> tuple[int, int]:
    """The frames of a window that are not context. The last window also owns its closing frame."""
    return window.lead // HOP, (len(window.wave) - window.tail) // HOP + window.is_last


def own_output_frames(window: Window, timing: Timing) -> tuple[int, int]:
    """Likewise, of the window's conversion."""
    first, last = timing.output_edges(np.array(own_frames(window))).round().astype(int)
    return first if window.lead else 0, last if window.tail else len(timing)


def trimmed(speech: Speech, start: int, end: int) -> Speech:
    rate = speech.sample_rate
    return Speech(
        speech.wave[frames_to_samples(start, rate) : frames_to_samples(end, rate)],
        speech.segments.between(start, end),
        speech.f0_hz[start:end],
        sample_rate=rate,
    )


class Seams:
    """Trims each converted window to its own part, fading in from the context of the one before."""

    def __init__(self, rate: int = SAMPLE_RATE, length_s: float | None = None) -> None:
        """The whole is at `rate`, and if `length_s` is given, lasts exactly that."""
        self.rate, self.samples_left = rate, None if length_s is None else round(length_s * rate)
        self.overhang: np.ndarray | None = None

    def join(self, speech: Rendered, window: Window, timing: Timing | None) -> Rendered:
        """`timing` is what `speech` follows, if it follows any."""
        rate = self.rate
        speech = replace(speech, wave=speech.wave_at(rate), sample_rate=rate)
        start, end = own_output_frames(window, timing) if timing else (0, len(speech.f0_hz))
        own = trimmed(speech, start, end)
        wave, fade = own.wave.copy(), frames_to_samples(1, rate)
        if self.overhang is not None:
            length = min(fade, len(wave))
            falling = np.linspace(1, 0, length, dtype=np.float32)
            wave[:length] += falling * (self.overhang[:length] - wave[:length])
        after = speech.wave[frames_to_samples(end, rate) :][:fade]
        # A model that hears no context leaves no overhang: its last samples, mirrored, stand in.
        self.overhang = np.pad(np.r_[after, wave[::-1][:fade]], (0, fade))
        if self.samples_left is not None:
            wave = wave[: self.samples_left]
            self.samples_left -= len(wave)
            wave = np.pad(wave, (0, self.samples_left if window.is_last else 0))
        mel = None if speech.model_mel is None else speech.model_mel[start:end]
        return Rendered(wave, own.segments, own.f0_hz, mel, speech.warnings, sample_rate=rate)
