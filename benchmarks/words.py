"""Word edits beside Praat's: python -m benchmarks.words"""

import tempfile
from pathlib import Path

import numpy as np
import parselmouth
from parselmouth.praat import call

import rhythmsplit
from benchmarks.data import TEST
from benchmarks.judging import naturalness
from rhythmsplit.audio.files import write_wav
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.conversion.stimuli import Stimulus
from rhythmsplit.labels.tiers import Interval
from rhythmsplit.utils.files import read_text

STRETCH, SEMITONES = 1.5, (4, -3)


def with_praat(stimulus: Stimulus, scratch: Path, kind: str) -> np.ndarray:
    """Praat's overlap-add, by the stimulus's own "Duration" or "Pitch" tier."""
    sound = parselmouth.Sound(stimulus.source.wave.astype(np.float64), SAMPLE_RATE)
    manipulation = call(sound, "To Manipulation", 0.01, 75, 600)
    stimulus.save(path := scratch / f"word.{kind}Tier")
    call([parselmouth.read(str(path)), manipulation], f"Replace {kind.lower()} tier")
    return call(manipulation, "Get resynthesis (overlap-add)").values[0]


def shifts_of(source: np.ndarray, wave: np.ndarray, word: Interval) -> tuple[float, float]:
    """By Praat's tracker, where both are voiced: the median's change, and the median change."""
    times_s = np.arange(word.start_s, word.end_s, 0.005)
    tracks = (
        parselmouth.Sound(one.astype(float), SAMPLE_RATE).to_pitch() for one in (source, wave)
    )
    both = np.array([[track.get_value_at_time(at_s) for at_s in times_s] for track in tracks])
    before, after = 12 * np.log2(both[:, np.isfinite(both).all(axis=0)])
    return float(np.median(after) - np.median(before)), float(np.median(after - before))


def score_edits(out: Path) -> None:
    """Each clip's longest word is edited."""
    gaps_s, misses = [], []
    for number, line in enumerate(read_text(TEST / "transcripts.tsv").splitlines()):
        name, text = line.split("\t")
        analysis = rhythmsplit.analyse(TEST / name, text)
        word = max(analysis.words, key=lambda one: one.end_s - one.start_s)
        index = 1 + analysis.words.index(word)
        longer = rhythmsplit.edit(analysis, index=index, stretch=STRETCH)
        longer.save(out / f"ours/{number}.wav")
        write_wav(out / f"praat/{number}.wav", [with_praat(longer, out, "Duration")])
        added_s = (STRETCH - 1) * (word.end_s - word.start_s)
        gaps_s.append(abs(longer.length_s - len(analysis.wave) / SAMPLE_RATE - added_s))
        for shift in SEMITONES:
            shifted = rhythmsplit.edit(analysis, index=index, pitch_shift=shift)
            waves = shifted.wave, with_praat(shifted, out, "Pitch")
            misses.append(
                [np.subtract(shifts_of(analysis.wave, one, word), shift) for one in waves]
            )
    ours, praats = naturalness(out / "ours", out / "praat")
    print(f"Stretched: naturalness {ours:.3f}, Praat's {praats:.3f}")
    print(f"The worst length is {1000 * max(gaps_s):.2f} ms out")
    within = 100 * np.mean(np.abs(misses) <= 0.3, axis=0)
    for whose, (of_median, by_moment) in zip(("Ours", "Praat's"), within, strict=True):
        print(f"{whose}, % within 0.3 semitone: {of_median:.1f}; moment by moment {by_moment:.1f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        score_edits(Path(scratch))


if __name__ == "__main__":
    main()
