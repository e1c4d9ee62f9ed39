"""Converting an hour against six minutes: python -m benchmarks.long_recording RUN VOICE"""

import sys
import tempfile
from itertools import cycle
from pathlib import Path

import soundfile

from benchmarks.data import SPEECH
from benchmarks.processes import timed_run


def main() -> None:
    figures = []
    with tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch, "long.wav"), Path(scratch, "out.wav")
        for minutes in (6, 60):
            clips = cycle(sorted((SPEECH / "librispeech").rglob("*.flac")))
            with soundfile.SoundFile(source, "w", 16_000, 1) as file:
                while missing := minutes * 60 * 16_000 - file.frames:
                    file.write(soundfile.read(next(clips))[0][:missing])
            options = ["--model", sys.argv[1], "--to", sys.argv[2], "--out", out]
            figures.append(timed_run("convert", source, *options))
            print("{} minutes: {:.0f} s, {:.2f} GB".format(minutes, *figures[-1]), flush=True)
    print("Time {:.1f}x, memory {:.2f}x".format(*(b / a for a, b in zip(*figures, strict=True))))


if __name__ == "__main__":
    main()
