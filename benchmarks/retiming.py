"""Speed and pitch with no model, beside Praat's overlap-add: python -m benchmarks.retiming

With a RUN, also its rhythm and pitch conversions in the source's own timbre.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import parselmouth
from parselmouth.praat import call

import rhythmsplit
from benchmarks.data import SPEECH, TEST, clips_of
from benchmarks.fullband import band_share_db
from benchmarks.judging import naturalness
from benchmarks.pitch import praat_f0
from rhythmsplit.audio.files import load_audio, write_wav
from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE
from rhythmsplit.conversion.result import Conversion

CHANGES = ((0.8, 0), (1.25, 0), (1, 3), (1, -3))  # speed and semitones
GROSS_ERROR = 0.2


def with_praat(wave: np.ndarray, speed: float, semitones: float) -> np.ndarray:
    sound = parselmouth.Sound(wave.astype(np.float64), SAMPLE_RATE)
    manipulation = call(sound, "To Manipulation", 0.01, 75, 600)
    if speed != 1:
        tier = call("Create DurationTier", "speed", 0, sound.duration)
        call(tier, "Add point", 0, 1 / speed)
        call([tier, manipulation], "Replace duration tier")
    if semitones:
        tier = call(manipulation, "Extract pitch tier")
        call(tier, "Multiply frequencies", 0, sound.duration, 2 ** (semitones / 12))
        call([tier, manipulation], "Replace pitch tier")
    return call(manipulation, "Get resynthesis (overlap-add)").values[0]


def gross_errors(results: list[Conversion]) -> float:
    """In % of the frames that both the plan and Praat call voiced."""
    planned = np.concatenate([result.f0_hz for result in results])
    read = np.concatenate(
        [praat_f0(r.wave_at(), np.arange(len(r.f0_hz)) * FRAME_S) for r in results]
    )
    both = (planned > 0) & (read > 0)
    return float(100 * np.mean(np.abs(read[both] / planned[both] - 1) > GROSS_ERROR))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?")
    parser.add_argument("--every", type=int, default=1, help="take one clip in this many")
    args = parser.parse_args()
    paths = [path for own in clips_of(TEST).values() for path in own][:: args.every]
    waves, retimer = list(map(load_audio, paths)), rhythmsplit.load()
    retimer.convert(paths[0], speed=0.8)  # start-up
    with tempfile.TemporaryDirectory() as scratch:
        for speed, semitones in CHANGES:
            job, started = retimer.prepare(speed=speed, pitch_shift=semitones), time.perf_counter()
            results = [job.convert((wave, SAMPLE_RATE)) for wave in waves]
            ours_s, started = time.perf_counter() - started, time.perf_counter()
            theirs = [with_praat(wave, speed, semitones) for wave in waves]
            theirs_s = time.perf_counter() - started
            for number, (result, wave) in enumerate(zip(results, theirs, strict=True)):
                result.save(Path(scratch, f"ours/{number}.wav"))
                write_wav(Path(scratch, f"praat/{number}.wav"), [wave])
            ours, praats = naturalness(Path(scratch, "ours"), Path(scratch, "praat"))
            print(
                f"Speed {speed}, {semitones:+} semitones: naturalness {ours:.2f}, "
                f"Praat's {praats:.2f}; "
                f"gross F0 errors {gross_errors(results):.2f} %; "
                f"{theirs_s / ours_s:.2f}x Praat's speed",
                flush=True,
            )
    wide = clips_of(SPEECH / "fullband/test")["nathalie"]
    before = band_share_db([load_audio(path, 48_000) for path in wide], high_hz=24e3)
    for speed, semitones in CHANGES:
        made = [retimer.convert(path, speed=speed, pitch_shift=semitones).wave for path in wide]
        gap = band_share_db(made, high_hz=24e3) - before
        print(f"Speed {speed}, {semitones:+} semitones at 48 kHz: power above 8 kHz {gap:+.2f} dB")
    if args.run:
        converter = rhythmsplit.load(args.run)
        for target in converter.voices:
            job = converter.prepare(target, aspects="rhythm,pitch")
            results = [job.convert(path) for path in paths if path.parent.name != target]
            print(
                f"Rhythm and pitch toward {target}: gross F0 errors {gross_errors(results):.2f} %"
            )


if __name__ == "__main__":
    main()
