"""The aligner's edges, its checks and its growth: python -m benchmarks.aligning"""

import logging
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import rhythmsplit
from benchmarks.boundaries import TIMIT, score
from benchmarks.data import SPEECH, TRAIN, recordings_in
from benchmarks.processes import timed_run
from rhythmsplit.audio.files import load_audio
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.corpus.layouts import find_corpus
from rhythmsplit.labels.files import find_tier, read_tiers


def score_languages(lexicon: Path) -> None:
    """Each word's phones are given. A word that is refused counts as wrong throughout."""
    gaps_s, even_s = [], []
    for path in recordings_in(SPEECH / "languages"):
        tier = find_tier(read_tiers(path.with_suffix(".TextGrid")), "phones")
        real = [one for one in tier if one.label]
        lexicon.write_text(" ".join(["word", *(one.label for one in real)]))
        starts_s = np.array([one.start_s for one in real])
        try:
            found = rhythmsplit.segment(path, text="word", lexicon=lexicon).phone_names
            gaps_s += [*np.abs(starts_s - [one.start_s for one in found])[1:]]
        except rhythmsplit.RhythmSplitError:
            gaps_s += [np.inf] * (len(real) - 1)
        even_s += [
            *np.abs(starts_s - np.linspace(starts_s[0], real[-1].end_s, len(real), False))[1:]
        ]
    for name, own in (("languages", gaps_s), ("languages, cut evenly", even_s)):
        within = [100 * np.mean(np.array(own) <= limit_s + 1e-9) for limit_s in (0.02, 0.05)]
        print(f"{name}: {within[0]:.1f} % within 20 ms, {within[1]:.1f} % within 50 ms")


def score_checks(name: str, language: str) -> None:
    sources = find_corpus(SPEECH / name, with_text=True).sources

    def passes(path: str, text: str) -> bool:
        try:
            return "unaligned" not in rhythmsplit.segment(path, text=text, language=language).tiers
        except rhythmsplit.RhythmSplitError:
            return False

    right = [passes(one.path, one.text) for one in sources]
    others = [
        next(b for b in sources[n:] + sources if b.text != a.text) for n, a in enumerate(sources)
    ]
    wrong = [passes(one.path, other.text) for one, other in zip(sources, others, strict=True)]
    print(f"{name}: {np.mean(right):.1%} of {len(right)} passed, {1 - np.mean(wrong):.1%} caught")


def score_growth(scratch: Path) -> None:
    sources = find_corpus(TRAIN, with_text=True).sources[:120]
    wave = np.concatenate([load_audio(one.path) for one in sources])
    for count in (1, 10):
        soundfile.write(path := scratch / f"{count}.wav", np.tile(wave, count), SAMPLE_RATE)
        path.with_suffix(".txt").write_text(" ".join(one.text for one in sources * count))
        elapsed_s, memory_gb = timed_run("segment", path, "--align", "--out", scratch / str(count))
        words = len((scratch / f"{count}/words.csv").read_text().splitlines()) - 1
        print(
            f"{count * len(wave) / SAMPLE_RATE / 60:.0f} minutes, {words} words: "
            f"{elapsed_s:.1f} s, {memory_gb:.2f} GB"
        )


def main() -> None:
    logging.getLogger("rhythmsplit").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        rhythmsplit.measure(TIMIT, out=Path(scratch, "timit"), align=True)
        print("timit", score(Path(scratch, "timit"), TIMIT), flush=True)
        score_languages(Path(scratch, "own.dict"))
        score_checks("emodb", "de")
        score_checks("nemo", "pl")
        score_checks("learners/test", "en")
        score_growth(Path(scratch))


if __name__ == "__main__":
    main()
