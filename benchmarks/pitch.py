"""Raw pitch accuracy on a song, beside Praat's: python -m benchmarks.pitch"""

import numpy as np
import parselmouth

from benchmarks.data import SPEECH
from rhythmsplit.audio.files import load_audio
from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE, nearest
from rhythmsplit.audio.pitch import track_f0
from rhythmsplit.audio.world import retime_f0
from rhythmsplit.config import F0_RANGE_HZ

TOLERANCE_CENTS = 50


def praat_f0(wave: np.ndarray, times_s: np.ndarray, rate: int = SAMPLE_RATE) -> np.ndarray:
    """Praat's autocorrelation F0 at the given times, 0 where it is unvoiced."""
    low_hz, high_hz = F0_RANGE_HZ
    sound = parselmouth.Sound(wave.astype(np.float64), rate)
    pitch = sound.to_pitch_ac(time_step=0.004, pitch_floor=low_hz, pitch_ceiling=high_hz)
    return nearest(pitch.selected_array["frequency"], (times_s - pitch.x1) / pitch.dx)


def main() -> None:
    wave = load_audio(SPEECH / "singing/vocadito_1.flac")
    times_s, true_hz = np.loadtxt(SPEECH / "singing/vocadito_1_f0.csv", delimiter=",").T
    sung = true_hz > 0
    ours = retime_f0(track_f0(wave), times_s / FRAME_S)
    for name, f0_hz in (("ours", ours), ("Praat", praat_f0(wave, times_s))):
        cents = 1200 * np.abs(np.log2(f0_hz[sung].clip(1) / true_hz[sung]))
        print(
            f"{name}: raw pitch accuracy {100 * np.mean(cents < TOLERANCE_CENTS):.1f} %, "
            f"voicing false alarms {100 * np.mean(f0_hz[~sung] > 0):.1f} %"
        )


if __name__ == "__main__":
    main()
