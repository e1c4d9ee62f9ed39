"""Whisper, creak, music, full-scale recordings and known changes of speed."""

import numpy as np
import pytest
from helpers import RATE, median_f0, semitones
from scipy import signal

import rhythmsplit
from rhythmsplit.audio.files import load_audio
from rhythmsplit.audio.pitch import track_f0
from rhythmsplit.labels.files import points_tier


def test_a_formant_in_noise_is_no_f0_but_a_high_voice_in_noise_is():
    noise = np.random.default_rng(0).normal(0, 0.05, RATE)
    whisper = signal.lfilter(*signal.iirpeak(750, 8, RATE), noise)
    assert np.mean(track_f0(whisper) > 400) < 0.05
    sung = noise + 0.1 * np.sin(2 * np.pi * 750 * np.arange(RATE) / RATE)
    assert np.mean(np.abs(track_f0(sung) - 750) < 10) > 0.9


def test_whisper_and_creak_have_no_high_f0_and_give_no_pitch_target(shared, unseen):
    for name in ("whisper", "creaky"):
        assert track_f0(load_audio(shared / f"faults/mfa_{name}.flac")).max() < 200
    assert median_f0(load_audio(shared / "faults/mfa_falsetto.flac")) == pytest.approx(510, rel=0.1)
    job = rhythmsplit.load().prepare(reference=shared / "faults/mfa_whisper.flac", aspects="pitch")
    assert "whispered" in job.request.warnings[0]
    result = job.convert(unseen / "low/100.wav")
    assert abs(semitones(median_f0(result.wave), median_f0(result.source.wave))) < 0.1


@pytest.mark.parametrize("decay", [0, 4])
def test_music_is_said_to_be_no_speech(unseen, decay):
    times_s, rng = np.arange(RATE // 2) / RATE, np.random.default_rng(0)
    chords = 110 * 2 ** (rng.choice([0, 3, 7, 10, 12, 15, 19], (12, 3, 1, 1)) / 12)
    harmonics = np.arange(1, 9)[:, None]
    notes = (np.sin(2 * np.pi * chords * harmonics * times_s) / harmonics).sum(axis=(1, 2))
    music = (0.05 * notes * np.exp(-decay * times_s)).ravel(), RATE
    assert "no speech" in rhythmsplit.convert(music, speed=0.9).warnings[0]
    assert (
        "no speech"
        in rhythmsplit.load().prepare(reference=music, aspects="pitch").request.warnings[0]
    )
    assert not rhythmsplit.convert(unseen / "low/100.wav", speed=0.9).warnings


def test_a_gain_is_whole_in_a_recording_at_full_scale(unseen):
    wave = load_audio(unseen / "low/100.wav")
    wave /= np.abs(wave).max()
    peak_s = np.abs(wave).argmax() / RATE
    made = rhythmsplit.edit(
        rhythmsplit.analyse((wave, RATE)), start_s=peak_s - 0.1, end_s=peak_s + 0.1, gain_db=4
    ).wave
    inside = np.abs(np.arange(len(wave)) / RATE - peak_s) < 0.1
    gains_db = [20 * np.log10(made[part].std() / wave[part].std()) for part in (inside, ~inside)]
    assert gains_db[0] - gains_db[1] == pytest.approx(4, abs=0.2) and np.abs(made).max() <= 1


def test_a_duration_tier_with_no_points_changes_nothing(unseen, tmp_path):
    analysis, empty = rhythmsplit.analyse(unseen / "low/100.wav"), np.zeros(0)
    (path := tmp_path / "a.DurationTier").write_text(points_tier("DurationTier", empty, empty, 2))
    np.testing.assert_array_equal(
        rhythmsplit.edit(analysis, duration_tier=path).wave, analysis.wave
    )


@pytest.mark.parametrize("factor", [0.75, 1.25, 1.5])
def test_a_known_change_of_speed_comes_back_as_itself(shared, factor):
    changes = []
    for folder in sorted(
        path for path in (shared / "speech/arctic/test").iterdir() if path.is_dir()
    ):
        source, *others = sorted(folder.glob("*.flac"))[:7]
        reference = np.concatenate(list(map(load_audio, others))), RATE
        slowed = rhythmsplit.convert(reference, speed=1 / factor).wave, RATE
        usual, changed = (
            rhythmsplit.convert(source, reference=one, aspects="rhythm").length_s
            for one in (reference, slowed)
        )
        changes.append(changed / usual)
    assert np.mean(changes) == pytest.approx(factor, rel=0.04)
