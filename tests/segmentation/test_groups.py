"""Intervals for speakers, and comparing groups."""

import numpy as np
import pandas as pd
import pytest
from helpers import the_error
from scipy import stats

import rhythmsplit
from rhythmsplit.analysis.measures import Durations, pooled_intervals
from rhythmsplit.analysis.speech import LabelledSpeech
from rhythmsplit.labels.files import textgrid
from rhythmsplit.labels.tiers import tier_of


def phones(lengths_s):
    return tier_of(np.r_[0, np.cumsum(lengths_s)], "cv" * (len(lengths_s) // 2))


@pytest.mark.parametrize(("clips", "length"), [(12, 30), (1, 600)])
def test_a_speakers_intervals_hold_the_true_measures_95_times_in_100(clips, length):
    """Every length is uniform from 50 to 150 ms."""
    true = {
        "percent_v": 50,
        "articulation_rate": 5,
        "delta_c_ms": 100 / 12**0.5,
        "rpvi_c_ms": 100 / 3,
    }
    rng, held = np.random.default_rng(0), []
    for _ in range(300):
        own = [
            Durations.of(LabelledSpeech({"phones": phones(one)}, "v"))
            for one in rng.uniform(0.05, 0.15, (clips, length))
        ]
        ends = pooled_intervals(own)
        held.append([ends[f"{name}_low"] < true[name] < ends[f"{name}_high"] for name in true])
    # Three standard errors of a share of 300 are 3.8 %.
    np.testing.assert_allclose(np.mean(held, axis=0), 0.95, atol=0.038)


def test_one_short_clip_has_no_interval():
    assert set(
        pooled_intervals(
            [Durations.of(LabelledSpeech({"phones": phones([0.1] * 20)}, "v"))]
        ).values()
    ) == {None}


PERCENT_V = {"Dutch": [40, 42, 47], "$panish$": [50, 55, 54, 57], "Thai": [45]}


@pytest.fixture
def listed(tmp_path):
    rows = ["path,speaker,Language"]
    for language, speakers in PERCENT_V.items():
        for percent_v in speakers:
            lengths_s = np.outer(np.linspace(0.1, 0.3, 80), [1 - percent_v / 100, percent_v / 100])
            (tmp_path / f"{percent_v}.TextGrid").write_text(
                textgrid({"phones": phones(lengths_s.ravel())})
            )
            rows.append(f"{percent_v}.TextGrid,s{percent_v},{language}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    return tmp_path / "list.csv"


def test_groups_are_compared_over_their_speakers(listed, tmp_path, command):
    out = tmp_path / "out"
    assert command("segment", listed, "--by", "language", "--out", out)[0] == 0
    groups = pd.read_csv(out / "groups.csv", index_col="language")
    for language in ("Dutch", "$panish$"):
        row, values = groups.loc[language], PERCENT_V[language]
        wanted = [np.mean(values), *stats.ttest_1samp(values, 0).confidence_interval()]
        assert [row.percent_v, row.percent_v_low, row.percent_v_high] == pytest.approx(
            wanted, abs=0.05
        )
    assert list(groups.interval_over) == ["speakers", "speakers", "speech"]
    assert (out / "groups.png").read_bytes().startswith(b"\x89PNG")
    assert command("segment", listed, "--out", out)[0] == 0 and not list(out.glob("groups.*"))


def test_the_figure_puts_each_group_at_its_measures(listed):
    tables = rhythmsplit.measure(listed)
    planes = tables.figure("language").axes
    for axes, names in zip(
        planes, (("percent_v", "delta_c_ms"), ("rpvi_c_ms", "npvi_v")), strict=True
    ):
        drawn = [line.get_xydata().tolist() for line in axes.lines]
        assert all([[row[name] for name in names]] in drawn for row in tables.groups("language"))


def test_an_unknown_column_is_refused_before_any_work(listed, tmp_path, command):
    status, printed = command("segment", listed, "--by", "age", "--out", tmp_path / "out")
    assert status == 2 and "speaker, language" in the_error(printed)
    assert not (tmp_path / "out").exists()
