"""F0 against Praat's, prominence against stress, and a dialogue: python -m benchmarks.prosody"""

import logging
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import parselmouth
import soundfile

import rhythmsplit
from benchmarks.data import SPEECH, TEST, clips_of
from rhythmsplit.analysis.pronouncing import spoken
from rhythmsplit.audio.files import load_audio
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.labels.alphabets import is_vowel


def score_f0(corpus: Path) -> None:
    gaps = []
    for row in rhythmsplit.measure(corpus).clips:
        sound = parselmouth.Sound(load_audio(row["path"]).astype(float), SAMPLE_RATE)
        f0_hz = sound.to_pitch().selected_array["frequency"]
        gaps.append(12 * np.log2(row["f0_median_hz"] / np.median(f0_hz[f0_hz > 0])))
    print(f"{corpus.name}: {np.mean(np.abs(gaps) < 1):.1%} of {len(gaps)} within a semitone")


def score_prominence(corpus: Path) -> None:
    """On the words that have as many syllables as espeak-ng gives them, and one main stress."""
    tables, hits, clips = (
        rhythmsplit.measure(corpus, align=True),
        defaultdict(list),
        defaultdict(list),
    )
    for row in tables.syllables:
        clips[row["path"]].append(row)
    for word in tables.words:
        phones = "_".join(spoken(word["word"].lower(), "en")).split("_")
        stress = ["\u02c8" in phone for phone in phones if any(map(is_vowel, phone))]
        own = [
            row for row in clips[word["path"]] if word["start_s"] <= row["start_s"] < word["end_s"]
        ]
        if len(own) == len(stress) > 1 and sum(stress) == 1:
            for cue in ("prominence", "nucleus_s", "duration_s"):
                hits[cue].append(stress[np.argmax([row[cue] for row in own])])
            hits["the first syllable"].append(stress[0])
    print(corpus.name, {cue: f"{np.mean(own):.1%} of {len(own)}" for cue, own in hits.items()})


def score_dialogue(scratch: Path) -> None:
    clips, waves, lines = clips_of(TEST), [], []
    for pair in zip(clips["bdl"], clips["slt"], strict=True):
        for path in pair:
            start_s = sum(map(len, waves)) / SAMPLE_RATE
            waves.append(load_audio(path))
            lines.append(
                f"SPEAKER talk 1 {start_s} {len(waves[-1]) / SAMPLE_RATE} - - {path.parent.name}"
            )
    soundfile.write(scratch / "talk.wav", np.concatenate(waves), SAMPLE_RATE)
    (scratch / "talk.rttm").write_text("\n".join(lines))
    alone = {row["speaker"]: row for row in rhythmsplit.measure(TEST).speakers}
    for row in rhythmsplit.measure(scratch / "talk.wav", turns=True).speakers:
        figures = (
            f"{key} {row[key]:.3f} for {alone[row['speaker']][key]:.3f}"
            for key in ("speech_rate", "pause_share")
        )
        print(row["speaker"], *figures)


def main() -> None:
    logging.getLogger("rhythmsplit").setLevel(logging.ERROR)
    for corpus in (TEST, SPEECH / "librispeech", SPEECH / "emodb"):
        score_f0(corpus)
    score_prominence(SPEECH / "timit")
    with tempfile.TemporaryDirectory() as scratch:
        score_dialogue(Path(scratch))


if __name__ == "__main__":
    main()
