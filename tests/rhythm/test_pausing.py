"""The rhythm models: tempo, and pauses added and removed."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import RATE

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.segments import NO_UNIT, PAUSE, Segments
from rhythmsplit.audio.files import load_audio
from rhythmsplit.config import RhythmSettings
from rhythmsplit.labels.files import read_tiers
from rhythmsplit.labels.tiers import Interval, tier_of
from rhythmsplit.prosody.pauses import measure_pausing, places_to_pause
from rhythmsplit.prosody.rhythm_models import NoRhythm, PhraseRhythm, UniformRhythm
from rhythmsplit.prosody.tempo import RhythmProfile, TimingNorms

NORMS = TimingNorms()
WORD_FRAMES = 30
UNEVENED = RhythmSettings(speech_regression=0, repair_gain=0)


def voice(stretch=1.0, pause_time=0.0, pause_rate=0.0, num_frames=5000):
    measures = {"pause_time": pause_time, "pause_rate": pause_rate}
    return RhythmProfile(np.log(stretch), num_frames, 3.0, measures)


def speech(pauses=()):
    """Ten known words of three syllables."""
    classes = np.tile([1, 0], 30)
    for first, count in pauses:
        classes[first : first + count] = PAUSE
    edges = np.r_[0, 5 * (1 + np.flatnonzero(np.diff(classes))), 300]
    segments = Segments(edges, np.zeros(len(edges) - 1, int), classes[edges[:-1] // 5])
    edges_s = (edges - 0.5).clip(0) * 0.016
    vowels_s = edges_s[:-1][segments.classes == 0]
    tiers = {
        "phones": tier_of(edges_s, np.array(["vowel", "obstruent", "pause"])[segments.classes]),
        "nuclei": [Interval(at_s + 0.04, at_s + 0.04, "1") for at_s in vowels_s],
        "syllables": [Interval(at_s - 0.08, at_s + 0.08, "1") for at_s in vowels_s],
    }
    words = tier_of((np.arange(0, 301, WORD_FRAMES) - 0.5).clip(0) * 0.016, ["word"] * 10)
    return Analysis(np.zeros(299 * 256), tiers=tiers, segments=segments, labels={"words": words})


@pytest.fixture(scope="module")
def model():
    return PhraseRhythm(UNEVENED, NORMS)


def pauses_of(timing, analysis):
    segments = timing.retimed(analysis.segments)
    return segments.frames[segments.is_inner_pause]


@pytest.mark.parametrize("stretch", [0.64, 1.5625])
def test_a_clear_tempo_is_taken_whole_and_the_baselines_are_plain(model, stretch):
    analysis, voices = speech(), (voice(), voice(stretch))
    assert len(model.retime(analysis, *voices)) == pytest.approx(300 * stretch, rel=0.01)
    uniform = UniformRhythm(RhythmSettings(), NORMS).retime(analysis, *voices)
    np.testing.assert_allclose(np.diff(uniform.positions)[:-1], 1 / stretch, rtol=0.01)
    np.testing.assert_allclose(
        NoRhythm(RhythmSettings(), NORMS).retime(analysis, *voices).positions, range(300)
    )


def test_thin_evidence_changes_little(model):
    thin, ample = (model.tempo(voice(num_frames=n), voice(1.1, num_frames=n)) for n in (100, 5000))
    assert thin < 0.25 * np.log(1.1) and ample == pytest.approx(np.log(1.1), rel=0.1)


def test_pauses_are_inserted_between_words_in_the_targets_amount(model):
    analysis = speech()
    timing = model.retime(analysis, voice(), voice(pause_time=0.3, pause_rate=0.5))
    measured = measure_pausing([timing.retimed(analysis.segments)])
    assert measured == pytest.approx({"pause_time": 0.3, "pause_rate": 0.5}, rel=0.1)
    places = timing.positions[timing.inserted] + 0.5
    assert np.abs((places + 15) % WORD_FRAMES - 15).max() < 1


def test_a_sentence_does_not_get_the_pauses_between_a_paragraphs_sentences(model):
    def count(pause_rate, recording_s):
        target = voice(pause_time=0.6 * pause_rate, pause_rate=pause_rate)
        target.measures["recording_s"] = recording_s
        return len(pauses_of(model.retime(speech(), voice(), target), speech()))

    # The speech has room for pauses in 4 of its 4.8 s.
    assert [count(0.25, 5), count(0.75, 5)] == [1, 3]
    assert [count(0.25, 15), count(0.75, 15)] == [0, 1]  # two fewer, as docs/rhythm.md says
    assert model.fit([speech(), speech()]).measures["recording_s"] == pytest.approx(4.8)


def test_with_no_place_for_a_pause_those_that_are_there_grow():
    unsure, analysis = (
        PhraseRhythm(replace(UNEVENED, break_threshold=100), NORMS),
        speech([(24, 2)]),
    )
    timing = unsure.retime(analysis, voice(1, 0.04, 0.25), voice(1, 0.3, 0.5))
    (pause,) = pauses_of(timing, analysis)
    assert NO_UNIT not in timing.retimed(analysis.segments).units and pause * 0.016 > 1


def test_the_labeller_finds_places_between_words(shared):
    gaps_s = []
    for path in sorted((shared / "speech/timit").rglob("*.flac")):
        edges_s = np.ravel([word[:2] for word in read_tiers(path.with_suffix(".wrd"))["words"]])
        places = places_to_pause(Analysis(load_audio(path)), RhythmSettings().break_threshold)
        gaps_s += [np.abs(edges_s - (place - 0.5) * 0.016).min() for place in places[:1]]
    assert len(gaps_s) > 40 and np.mean(np.array(gaps_s) <= 0.04) >= 0.85


def test_pauses_that_the_target_would_not_make_go_shortest_first(model):
    analysis = speech([(12, 2), (24, 8), (44, 4)])
    source = voice(1, **measure_pausing([analysis.segments]))
    fewer = voice(1, source.measures["pause_time"] / 2, source.measures["pause_rate"] / 3)
    assert (pauses_of(model.retime(analysis, source, fewer), analysis) > 3).tolist() == [
        False,
        True,
        False,
    ]
    assert pauses_of(model.retime(analysis, source, voice()), analysis).max() < 3
    assert pauses_of(model.retime(analysis, source, source), analysis) == pytest.approx(
        [10, 40, 20]
    )


@pytest.mark.parametrize("aspects", ["rhythm", "rhythm,timbre"])
def test_a_pause_that_only_the_reference_has_is_silent_in_the_output(converter, unseen, aspects):
    path = unseen / "low/100.wav"
    wave, labels = load_audio(path), read_tiers(path.with_suffix(".labels.txt"))["labels"]
    ((start_s, end_s, _),) = [one for one in labels[1:-1] if one.is_silence]
    hurried = np.delete(wave, np.s_[round(start_s * RATE) : round(end_s * RATE)])
    made = converter.convert((hurried, RATE), reference=path, aspects=aspects).wave
    assert len(made) == pytest.approx(len(wave), abs=0.03 * RATE)
    inside = made[round((start_s + 0.05) * RATE) : round((end_s - 0.05) * RATE)]
    assert len(inside) > 0.1 * RATE and inside.std() < 0.05 * made.std()
