"""Rhythm and pitch from a reference, by the labeller alone."""

import numpy as np
import pytest
from helpers import RATE, median_f0, semitones

import rhythmsplit
from rhythmsplit.audio.files import load_audio


@pytest.fixture(scope="module")
def arctic(shared):
    return {
        voice.name: sorted(voice.iterdir()) for voice in (shared / "speech/arctic/test").glob("*/")
    }


@pytest.mark.parametrize(("register", "whose"), [("auto", "bdl"), ("reference", "slt")])
def test_the_same_sentence_is_followed_in_the_sources_register(arctic, register, whose):
    source, reference = arctic["bdl"][1], arctic["slt"][1]
    result = rhythmsplit.convert(
        source, reference=reference, aspects="rhythm,pitch", register=register
    )
    assert result.reference_mode == "same"
    assert result.length_s == pytest.approx(len(load_audio(reference)) / RATE, abs=0.02)
    assert abs(semitones(median_f0(result.wave), median_f0(load_audio(arctic[whose][1])))) < 1


@pytest.mark.parametrize("speed", [0.7, 1.3])
def test_other_sentences_give_their_tempo(arctic, speed):
    heard = np.concatenate([load_audio(path) for path in arctic["bdl"][10:16]])
    faster = rhythmsplit.convert((heard, RATE), speed=speed).wave
    job = rhythmsplit.load().prepare(reference=(faster, RATE), aspects="rhythm")
    results = [job.convert(path) for path in arctic["bdl"][:4]]
    assert {result.reference_mode for result in results} == {"style"}
    before, after = np.sum([(one.source.length_s, one.length_s) for one in results], axis=0)
    assert before / after == pytest.approx(speed, rel=0.1)


def test_a_sentence_converts_alike_at_any_rate_and_depth(shared, arctic):
    job = rhythmsplit.load().prepare(reference=arctic["slt"][0].parent, aspects="rhythm")
    lengths_s = [job.convert(path).length_s for path in (shared / "speech/formats").glob("clb_*")]
    assert len(lengths_s) == 8 and max(lengths_s) / min(lengths_s) < 1.02
