"""The share of power from 8 to 16 kHz, against each target's own: python -m benchmarks.fullband RUN

RUN is trained on fullband/train with model.sample_rate=48000.
"""

import argparse

import numpy as np
from scipy import signal

import rhythmsplit
from benchmarks.data import SPEECH, clips_of
from rhythmsplit.audio.files import load_audio
from rhythmsplit.utils.parallel import thread_map

RATE = 48_000


def band_share_db(waves: list[np.ndarray], low_hz: float = 8e3, high_hz: float = 16e3) -> float:
    """Of 48 kHz clips, each weighing the same."""
    shares = []
    for wave in waves:
        hz, power = signal.welch(wave, RATE, nperseg=2048)
        shares.append(power[(hz >= low_hz) & (hz < high_hz)].sum() / power.sum())
    return float(10 * np.log10(np.mean(shares)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    converter = rhythmsplit.load(parser.parse_args().run)
    clips = clips_of(SPEECH / "fullband/test")
    for target, own in clips.items():
        sources = [path for voice in clips if voice != target for path in clips[voice]]
        made = [result.wave for result in thread_map(converter.prepare(target).convert, sources)]
        real = [load_audio(path, RATE) for path in own]
        print(f"{target}: {band_share_db(made):.1f} dB; its own clips {band_share_db(real):.1f} dB")


if __name__ == "__main__":
    main()
