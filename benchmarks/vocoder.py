"""Real mels, vocoded: python -m benchmarks.vocoder [RUN...]

Each run's vocoder stands beside the shipped one, Griffin-Lim and the recordings themselves.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.data import SPEECH, TEST, recordings_in
from benchmarks.judging import naturalness
from rhythmsplit.audio.files import load_audio, write_wav
from rhythmsplit.audio.mel import griffin_lim, mel_spectrogram
from rhythmsplit.models.bundle import load_part


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*")
    parser.add_argument("--every", type=int, default=2, help="take one clip in this many")
    args = parser.parse_args()
    vocoders = {run: load_part(run, "mel_vocoder").model.vocode for run in ("vocoder", *args.runs)}
    for corpus in (TEST, SPEECH / "vctk-fast-slow"):
        waves = list(map(load_audio, recordings_in(corpus)[:: args.every]))
        for name, vocode in ({"real": None, "Griffin-Lim": griffin_lim} | vocoders).items():
            with tempfile.TemporaryDirectory() as scratch:
                for number, wave in enumerate(waves):
                    made = vocode(mel_spectrogram(wave)) if vocode else wave
                    write_wav(Path(scratch, f"{number}.wav"), made)
                (score,) = naturalness(Path(scratch))
            print(f"{corpus.relative_to(SPEECH)}, {name}: naturalness {score:.2f}", flush=True)


if __name__ == "__main__":
    main()
