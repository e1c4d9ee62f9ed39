"""Scoring a folder of converted speech, mostly with `evaluate`."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage, signal

from benchmarks.data import recordings_in
from rhythmsplit.audio.files import load_audio
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.corpus.layouts import find_corpus
from rhythmsplit.evaluation.evaluate import Evaluation
from rhythmsplit.evaluation.scorers import RECOGNISER, NaturalnessPredictor
from rhythmsplit.evaluation.scoring import Scorers
from rhythmsplit.utils.parallel import thread_map

MULTILINGUAL_RECOGNISER = "openai/whisper-small"
STEP = SAMPLE_RATE // 100
PAUSE_DB, PAUSE_STEPS = 28, 15  # a pause is so far under the loud frames, for so long
FIGURES = ("wer", "wer_ctc", "cer", "sim_target", "sim_source", "identified", "naturalness")
FIGURES += ("aligned_length_error_s", "word_error_ms", "pitch_error_semitones")


def judge(
    converted: Path, sources: Path, voices: Path, skip: Sequence[str] = (), language: str = "en"
) -> dict[str, float]:
    """The figures of `converted`, which holds <target>/<source>/<utterance>.wav."""
    recogniser = RECOGNISER if language == "en" else MULTILINGUAL_RECOGNISER
    with tempfile.TemporaryDirectory() as scratch:
        results = Evaluation(
            find_corpus(sources, with_text=True).sources,
            Path(scratch),
            Scorers(torch.device("cpu"), torch.float32, skip, recogniser, language),
            outputs=converted,
            voices=find_corpus(voices).sources,
            systems=("converted",),
        ).run()
    figures = {name: results["figures"][name]["converted"] for name in FIGURES}
    return {"files": results["cases"]} | {
        name: round(figure["value"], 3) for name, figure in figures.items() if "value" in figure
    }


def naturalness(*folders: Path) -> list[float]:
    """Each folder's predicted naturalness."""
    predictor = NaturalnessPredictor()

    def mean(folder: Path) -> float:
        waves = map(load_audio, recordings_in(folder))
        return float(np.mean(list(thread_map(predictor.predict, waves))))

    return list(map(mean, folders))


def _length_and_pauses_s(path: Path) -> tuple[float, float]:
    """By level alone, so that the labeller is not its own judge."""
    above_rumble = signal.butter(4, 120, "highpass", fs=SAMPLE_RATE, output="sos")
    power = np.square(signal.sosfiltfilt(above_rumble, load_audio(path)))
    power = ndimage.uniform_filter1d(power, SAMPLE_RATE // 40, mode="constant")[::STEP]
    steps = np.diff(np.flatnonzero(power > np.quantile(power, 0.95) / 10 ** (PAUSE_DB / 10)))
    return steps.sum() / 100, steps[steps >= PAUSE_STEPS].sum() / 100


def score_pauses(converted: Path, real: Path) -> dict[str, float]:
    """Mean errors, in seconds, against the real readings of the same names."""
    reading_of = {path.stem: path for path in recordings_in(real)}
    errors_s = [
        np.subtract(*map(_length_and_pauses_s, (path, reading_of[path.stem])))
        for path in recordings_in(converted)
    ]
    length_s, pause_s = np.abs(errors_s).mean(axis=0).round(3).tolist()
    return {"files": len(errors_s), "length_error": length_s, "pause_error": pause_s}


def add_skip(parser: argparse.ArgumentParser) -> None:
    """`wer` and `prosody` are other names of the recogniser and the aligner."""
    names = {"wer": "recogniser", "prosody": "aligner"}
    text = "recogniser, aligner, speaker or naturalness"
    parser.add_argument("--skip", nargs="*", default=[], type=lambda n: names.get(n, n), help=text)
