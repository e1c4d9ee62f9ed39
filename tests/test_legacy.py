"""Programs written for earlier releases, by the names that those had."""

import importlib

import numpy as np
import pytest

import rhythmsplit
from rhythmsplit.legacy import MOVED


@pytest.mark.parametrize("name", MOVED)
def test_a_moved_module_imports_by_its_old_name(name):
    old, new = (
        importlib.import_module(f"rhythmsplit.{one}") for one in (name, MOVED[name].split()[0])
    )
    own = [
        key for key, value in vars(new).items() if getattr(value, "__module__", "") == new.__name__
    ]
    assert own and all(getattr(old, key) is getattr(new, key) for key in own if key[0] != "_")


def test_the_old_notebooks_way_to_an_analysis(unseen):
    from rhythmsplit.conversion.analysis import Analysis
    from rhythmsplit.features.clip import Clip
    from rhythmsplit.features.teachers import CepstrumTeacher
    from rhythmsplit.rhythm.tiers import labels_beside

    path = unseen / "mid/100.wav"
    plain = rhythmsplit.load().analyse(path)
    analysis = Analysis.of(plain.clip, CepstrumTeacher(), None)
    assert analysis.codes.shape == (len(plain.f0_hz), 20) and analysis.segments.units.min() >= 0
    assert len(analysis.random_segments(q=0.95)) > len(analysis.random_segments(q=0.7))
    np.testing.assert_array_equal(Clip(plain.wave).mel, analysis.spectrogram)
    assert labels_beside(path) == [path.with_suffix(".labels.txt")]


def test_what_plugins_were_given_keeps_its_attributes(converter, unseen):
    analysis = converter.analyse(unseen / "mid/100.wav")
    timed, phones = analysis.timed, analysis.phones
    assert timed.frames.level_db is analysis.clip.level and analysis.settings.units == 16
    assert len(timed.pace) == len(timed.units) == len(timed.speech) == analysis.clip.num_frames
    assert phones.kinds[0] == 3 and (phones.kind_at(phones.syllables_s[:, 1]) == 0).all()
    assert phones.tiers()["phones"] == rhythmsplit.segment(unseen / "mid/100.wav").phones
