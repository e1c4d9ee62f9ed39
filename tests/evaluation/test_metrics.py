import statistics

import numpy as np
import pytest
from scipy import stats

from rhythmsplit.analysis.measures import boundary_scores, count_hits
from rhythmsplit.audio import world
from rhythmsplit.evaluation import metrics
from rhythmsplit.evaluation.scorers import Recogniser, ctc_onsets, normalise_text
from rhythmsplit.evaluation.summary import MEASURES


def test_distortion_is_in_decibels_and_ignores_gain_and_timing():
    hz = np.linspace(0, 8000, 513)
    mel = np.log1p(hz / 700) / np.log1p(8000 / 700)
    flat = world.encode_envelope(np.ones((5, 513)))
    rippled = world.encode_envelope(np.tile(100 * 10 ** (0.6 * np.cos(6 * np.pi * mel)), (9, 1)))
    assert metrics.mel_cepstral_distortion(flat, rippled) == pytest.approx(6 / np.sqrt(2), rel=0.03)
    moving = np.random.default_rng(0).standard_normal((20, 60))
    assert metrics.mel_cepstral_distortion(moving, moving.repeat(2, axis=0)) < 1e-6


def test_pitch_errors():
    errors = metrics.pitch_errors(
        np.array([100, 119, 200, 0, 0.0]), np.array([100, 100, 101, 100, 0.0])
    )
    assert [errors[name] for name in ("gpe", "vde", "ffe")] == pytest.approx([100 / 3, 20, 40])
    rising = np.array([100, 200, 400.0])
    assert metrics.pitch_errors(rising, rising[::-1])["f0_correlation"] == pytest.approx(-1)
    assert "gpe" not in metrics.pitch_errors(0 * rising, rising)


def test_boundaries_pair_up_once():
    assert count_hits(np.array([0.99, 1.01, 2.5]), np.array([1.0, 2.0])) == 1
    expected = {"precision": 0.5, "recall": 1, "f1": 2 / 3, "r_value": 0.5 - 0.5**1.5}
    assert boundary_scores(10, 20, 10) == pytest.approx(expected)


def test_equal_error_rate_and_relative_duration_difference():
    assert metrics.equal_error_rate([0.9, 0.8], [0.1, 0.2]) == 0
    assert metrics.equal_error_rate([0.9, 0.8, 0.7, 0.3], [0.1, 0.2, 0.25, 0.75]) == 25
    assert metrics.relative_duration_difference(3, 2) == 0.5


def test_wasserstein_distance_of_a_shift():
    rows = [{"to": "a", "stretches": {"pause": ([0.1, 0.3], [0.35, 0.15])}}]
    assert MEASURES["pause_distance_ms"].pooled(rows) == pytest.approx(50)


def test_the_bootstrap_interval_has_the_textbook_width():
    values = np.random.default_rng(0).standard_normal(400)
    mean, low, high = metrics.bootstrap(values[:, None].tolist(), np.mean)
    assert mean == pytest.approx(values.mean()) and high - low == pytest.approx(
        2 * 1.96 / 20, rel=0.15
    )


def test_word_and_character_errors():
    said = normalise_text("Mr. Smith’s café, again!")  # noqa: RUF001
    assert said == "mister smith's café again"
    errors = Recogniser.count_errors("a cat sat down", "a bat sat")
    assert errors == {"wer": pytest.approx((200, 4)), "cer": pytest.approx((600, 14))}


def test_forced_alignment_finds_each_onset():
    log_probs = np.log(0.01 + np.eye(3)[[0, 1, 1, 0, 1, 2, 2, 0]])
    assert ctc_onsets(log_probs, [1, 1, 2]).tolist() == [1, 4, 5]
    assert ctc_onsets(log_probs[:2], [1, 1, 2]) is None


def test_with_few_sentences_the_interval_is_students():
    """On normal values that one covers exactly 95 %."""
    for count in (5, 10):
        samples = np.random.default_rng(0).standard_normal((300, count, 1))
        ours = np.array([metrics.bootstrap(one, statistics.fmean)[1:] for one in samples.tolist()])
        exact = np.column_stack(stats.ttest_1samp(samples[..., 0], 0, axis=1).confidence_interval())
        assert np.mean(np.diff(ours) / np.diff(exact)) == pytest.approx(1, abs=0.05)
        covered = [np.mean(intervals.prod(axis=1) < 0) for intervals in (ours, exact)]
        assert covered[0] == pytest.approx(covered[1], abs=0.015)
