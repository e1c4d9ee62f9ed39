"""Going through a long recording window by window, and joining the results without a seam."""

from collections.abc import Iterator

import numpy as np

from rhythmsplit.audio.frames import HOP, SAMPLE_RATE, count_frames, frames_to_samples
from rhythmsplit.audio.pauses import Window, split_at_pauses
from rhythmsplit.audio.reader import Recording
from rhythmsplit.conversion.result import Rendered, Speech
from rhythmsplit.features.clip import Clip
from rhythmsplit.features.teachers import fit_codes
from rhythmsplit.utils.progress import progress

WINDOW_S, CONTEXT_S = 24.0, 0.32


def clips_of(
    recording: Recording,
    codes: np.ndarray | None,
    window_s: float = WINDOW_S,
    context_s: float = CONTEXT_S,
) -> Iterator[tuple[Window, Clip]]:
    """The recording's windows, with progress if there are several. `codes` are the user's own."""
    if codes is not None:
        codes = fit_codes(codes, count_frames(sum(map(len, recording.blocks()))), recording.name)
    length_s = recording.length_s
    is_long = length_s is None or length_s > 2 * window_s
    with progress(
        None, recording.name[-40:], total=length_s and round(length_s), unit="s", hidden=not is_long
    ) as bar:
        for window in split_at_pauses(recording.blocks(), window_s, context_s):
            clip = Clip(window.wave / max(1.0, float(np.abs(window.wave).max())))
            if codes is not None:
                clip.known["code"] = codes[(window.start - window.lead) // HOP :][: clip.num_frames]
            yield window, clip
            bar.update(round(window.end / SAMPLE_RATE) - bar.n)


def own_frames(window: Window) -> tuple[int, int]:
    """The frames of a window that are not context. The last window also owns its closing frame."""
    return window.lead // HOP, (len(window.wave) - window.tail) // HOP + window.is_last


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

    def __init__(self) -> None:
        self.overhang: np.ndarray | None = None

    def join(self, speech: Rendered, start: int, end: int) -> Rendered:
        own, rate = trimmed(speech, start, end), speech.sample_rate
        wave, fade = own.wave.copy(), frames_to_samples(1, rate)
        if self.overhang is not None:
            length = min(fade, len(wave))
            falling = np.linspace(1, 0, length, dtype=np.float32)
            wave[:length] += falling * (self.overhang[:length] - wave[:length])
        after = speech.wave[frames_to_samples(end, rate) :][:fade]
        # A model that hears no context leaves no overhang: its last samples, mirrored, stand in.
        self.overhang = np.pad(np.r_[after, wave[::-1][:fade]], (0, fade))
        mel = None if speech.model_mel is None else speech.model_mel[start:end]
        return Rendered(wave, own.segments, own.f0_hz, mel, speech.warnings, sample_rate=rate)
