"""The base model's last corpus: python -m recipes.dry_voices SPEECH OUT

It lists the speakers whose rooms measure driest and quietest, and adds copies of their clips with
higher voices and wider pitch ranges, which read speech lacks.
"""

import sys
from pathlib import Path

import numpy as np

import rhythmsplit
from rhythmsplit.audio.files import load_audio, write_wav
from rhythmsplit.audio.frames import SAMPLE_RATE, level_db, resample
from rhythmsplit.corpus.layouts import find_corpus
from rhythmsplit.corpus.source import Source
from rhythmsplit.data.store import spread_out
from rhythmsplit.models.converter.items import room_of
from rhythmsplit.utils.parallel import map_with_progress

CORPORA = ("many", "clean", "fullband/train")
HELD_OUT = ("kathleen", "1737", "32", "7312")  # an `arctic` voice, and three for choosing settings
DRY_SHARE, SECONDS_A_VOICE = 0.3, 150
# Each copy's speed, which moves formants and pitch together, and its change of pitch range.
COPIES = {"high": (1.18, 1.0), "child": (1.36, 1.0), "lively": (1.0, 1.9)}


def dryness(clips: list[Source]) -> float:
    """In dB: the depth of the pauses, and three times how fast a sound can die."""
    rooms = [room_of(level_db(load_audio(clip.path))) for clip in spread_out(clips, 5)]
    return float(np.median(rooms, axis=0) @ (1, 3))


def write_voice(clips: list[Source], out: Path) -> None:
    total_s = 0.0
    for number, clip in enumerate(clips):
        wave = load_audio(clip.path)
        write_wav(out / clip.speaker / f"{clip.name}.flac", [wave])
        if (total_s := total_s + len(wave) / SAMPLE_RATE) > 3 * SECONDS_A_VOICE:
            continue
        name = list(COPIES)[(number + len(clip.speaker) + len(wave)) % len(COPIES)]
        speed, pitch_range = COPIES[name]
        wave = resample(wave, round(SAMPLE_RATE * speed), SAMPLE_RATE)
        if pitch_range != 1:
            analysis = rhythmsplit.analyse((wave, SAMPLE_RATE))
            wave = rhythmsplit.edit(analysis, pitch_range=pitch_range, pitch_shift=2).wave
        write_wav(out / f"{clip.speaker}-{name}" / f"{clip.name}.flac", [wave])


def main(speech: Path, out: Path) -> None:
    voices: dict[str, list[Source]] = {}
    for corpus in CORPORA:
        for source in find_corpus(speech / corpus).sources:
            if source.speaker not in HELD_OUT:
                voices.setdefault(source.speaker, []).append(source)
    measured = dict(zip(voices, map_with_progress(dryness, voices.values(), "Rooms"), strict=True))
    driest = sorted(voices, key=measured.__getitem__)[-round(DRY_SHARE * len(voices)) :]
    map_with_progress(lambda name: write_voice(voices[name], out), driest, "Copies")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
