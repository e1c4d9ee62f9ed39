"""Pitch, level, pauses and turns, on speech whose true values are known."""

import csv
import shutil

import numpy as np
import pytest
import soundfile
from helpers import RATE, the_error, tone
from pympi.Elan import Eaf

import rhythmsplit
from rhythmsplit.analysis.speech import LabelledSpeech
from rhythmsplit.audio.files import load_audio
from rhythmsplit.labels.files import read_tiers, textgrid
from rhythmsplit.labels.tiers import Interval, labels_at

# Five vowels of 0.3 s, each after a consonant of 0.1 s: start, F0 and gain. Two pauses part them.
VOWELS = [(0.3, 100, 1), (0.7, 100, 1), (1.6, 200, 2), (2.0, 100, 1), (2.6, 100, 1)]
TONE_DB = 20 * np.log10(tone().std())


def rows_of(path):
    return list(csv.DictReader(path.open()))


@pytest.fixture
def made_up(tmp_path):
    wave, phones = np.zeros(3 * RATE + 1600), []
    for start_s, hz, gain in VOWELS:
        wave[round((start_s - 0.1) * RATE) :][:6400] = gain * tone(hz, 0.4)
        phones += [(start_s - 0.1, start_s, "m"), (start_s, start_s + 0.3, "a")]
    soundfile.write(tmp_path / "a.wav", wave, RATE)
    (tmp_path / "a.TextGrid").write_text(textgrid({"phones": phones, "words": [(1.5, 1.9, "ma")]}))
    return tmp_path / "a.TextGrid"


def test_each_column_gives_the_known_value(made_up):
    tables = rhythmsplit.measure(made_up)
    (clip,), (speaker,), (word,) = tables.clips, tables.speakers, tables.words
    wanted = {"f0_median_hz": 100, "f0_range_st": 12, "mean_run_syllables": 5 / 3}
    wanted |= {"mean_pause_s": 0.35, "level_db": TONE_DB + 10 * np.log10(8 / 5)}
    for row in (clip, speaker):
        assert {key: row[key] for key in wanted} == pytest.approx(wanted, rel=0.02)
    columns = ("start_s", "end_s", "run_s", "run_syllables")
    pauses = [row[key] for row in tables.pauses for key in columns]
    assert pauses == pytest.approx([1.0, 1.5, 0.8, 2, 2.3, 2.5, 0.8, 2])
    for row, (start_s, hz, gain) in zip(tables.syllables, VOWELS, strict=True):
        found = [row[key] for key in ("start_s", "nucleus_s", "f0_hz", "level_db")]
        assert found == pytest.approx([start_s, 0.3, hz, TONE_DB + 20 * np.log10(gain)], rel=0.02)
        assert abs(row["f0_movement_st"]) < 0.2
    assert np.argmax([row["prominence"] for row in tables.syllables]) == 2
    assert word["f0_mean_st"] == pytest.approx(12, abs=0.1)


def test_a_rise_is_measured_in_semitones():
    times_s, span = np.arange(200) * 0.016, [Interval(0.5, 1.5, "a")]
    f0_hz = 200 * 2 ** (6 * (times_s - 1) / 12)
    speech = LabelledSpeech({"phones": span, "words": span}, "a", [], 0.12, f0_hz, 0 * f0_hz - 20)
    (word,), (syllable,) = speech.word_rows(), speech.syllable_rows()
    wanted = {"f0_mean_st": 12, "f0_range_st": 5.4, "f0_slope_st_per_s": 6, "level_db": -20}
    assert {key: word[key] for key in wanted} == pytest.approx(wanted, abs=0.15)
    assert syllable["f0_movement_st"] == pytest.approx(6)


def test_one_threshold_decides_pauses_in_any_labels(made_up, unseen, tmp_path):
    assert rhythmsplit.measure(made_up, min_pause_s=0.3).overall["num_pauses"] == 1
    for limit_s in (0.05, 0.3):
        tables = rhythmsplit.measure(unseen, min_pause_s=limit_s, out=tmp_path / str(limit_s))
        grids = (
            read_tiers(path)["phones"][1:-1] for path in tmp_path.glob(f"{limit_s}/*/*.TextGrid")
        )
        labelled = [one for tier in grids for one in tier if one.label == "pause"]
        assert len(labelled) == len(tables.pauses)
        assert all(row["duration_s"] >= limit_s for row in tables.pauses)


@pytest.mark.parametrize(
    ("labels", "wanted"),
    [
        ("t a sil t a", {"num_pauses": 0, "speech_s": 0.5}),
        ("t a spn spn t a", {"num_pauses": 0, "speech_s": 0.4, "speech_rate": 5}),
        ("t a j t a j a", {"percent_v": 400 / 7, "num_syllables": 3}),
        ("t a i\u032f t", {"percent_v": 50, "num_syllables": 1}),
    ],
)
def test_labels_count_as_the_papers_define_them(tmp_path, labels, wanted):
    phones = [(n / 10, (n + 1) / 10, label) for n, label in enumerate(labels.split())]
    (tmp_path / "a.TextGrid").write_text(textgrid({"phones": phones}))
    row = rhythmsplit.measure(tmp_path / "a.TextGrid").overall
    assert {key: row[key] for key in wanted} == pytest.approx(wanted)


@pytest.fixture
def dialogue(unseen, tmp_path):
    """Two voices in turn, with 0.5 s between them. Returns each turn's speaker and times."""
    turns, waves, time_s = [], [], 0.0
    for number in (100, 101):
        for voice in ("low", "high"):
            waves += [wave := load_audio(unseen / voice / f"{number}.wav"), np.zeros(RATE // 2)]
            turns.append((voice, round(time_s, 3), round(time_s + len(wave) / RATE, 3)))
            time_s += len(wave) / RATE + 0.5
    soundfile.write(tmp_path / "talk.wav", np.concatenate(waves), RATE)
    return turns


def write_turns(path, turns):
    speakers = {who: [(a, b, "x") for one, a, b in turns if one == who] for who, _, _ in turns}
    if path.suffix == ".rttm":
        lines = (
            f"SPEAKER talk 1 {a} {b - a:.3f} <NA> <NA> {who} <NA> <NA>\n" for who, a, b in turns
        )
        path.write_text("".join(lines))
    elif path.suffix == ".eaf":
        document = Eaf()
        for who, own in speakers.items():
            document.add_tier(who)
            for a, b, text in own:
                document.add_annotation(who, round(1000 * a), round(1000 * b), text)
        document.to_file(str(path))
    else:
        path.write_text(textgrid(speakers))


@pytest.mark.parametrize("suffix", [".TextGrid", ".rttm", ".eaf"])
def test_a_dialogues_speakers_measure_as_they_do_alone(dialogue, unseen, tmp_path, suffix):
    write_turns(tmp_path / f"talk{suffix}", dialogue)
    tables = rhythmsplit.measure(tmp_path / "talk.wav", turns=True, out=tmp_path / "out")
    alone = {row["speaker"]: row for row in rhythmsplit.measure(unseen).speakers}
    assert [row["speaker"] for row in tables.speakers] == ["high", "low"]
    for row in tables.speakers:
        own = alone[row["speaker"]]
        assert row["speech_rate"] == pytest.approx(own["speech_rate"], rel=0.05)
        assert row["pause_share"] == pytest.approx(own["pause_share"], abs=0.03)
        assert row["f0_median_hz"] == pytest.approx(own["f0_median_hz"], rel=0.03)
    gaps_s = [row["gap_before_s"] for row in tables.turns]
    assert gaps_s[0] is None and gaps_s[1:] == pytest.approx([0.5] * 3, abs=0.01)
    assert (
        read_tiers(tmp_path / "out/talk.TextGrid")["high - syllables"][1].start_s > dialogue[1][1]
    )
    again = rhythmsplit.measure(tmp_path / "out")
    assert again.clips == tables.clips and again.syllables == tables.syllables


def test_overlapped_speech_is_counted_and_left_out(dialogue, tmp_path):
    write_turns(tmp_path / "talk.rttm", [*dialogue, ("SPEAKER_02", 0.5, 1.5)])
    tables = rhythmsplit.measure(tmp_path / "talk.wav", turns=True)
    overlaps_s = {row["speaker"]: row["overlap_s"] for row in tables.clips}
    assert overlaps_s == {"low": 1.0, "high": 0.0, "talk/SPEAKER_02": 1.0}
    assert not any(0.5 < row["start_s"] < row["end_s"] < 1.5 for row in tables.syllables)


def test_a_lists_spans_are_on_their_recordings_clock(dialogue, tmp_path):
    lines = "".join(f"talk.wav,{who},{a},{b}\n" for who, a, b in dialogue)
    (tmp_path / "list.csv").write_text(f"path,speaker,start_s,end_s\n{lines}")
    tables = rhythmsplit.measure(tmp_path / "list.csv", out=tmp_path / "out")
    for row in tables.syllables:
        assert any(who == row["speaker"] and a <= row["start_s"] < b for who, a, b in dialogue)
    scored = rhythmsplit.measure(tmp_path / "list.csv", against=tmp_path / "out")
    assert scored.overall["f1"] == 100


def test_corrected_labels_give_the_same_tables_and_say_so(unseen, tmp_path, command):
    lines = "".join(
        f"{path},{path.parent.name},{path.stem}\n" for path in sorted(unseen.glob("*/*.wav"))
    )
    (tmp_path / "list.csv").write_text(f"path,speaker,task\n{lines}")
    first, second, by = tmp_path / "first", tmp_path / "second", ["--by", "task"]
    assert command("segment", tmp_path / "list.csv", "--out", first, *by)[0] == 0
    assert command("segment", first, "--out", second, *by)[0] == 0
    for name in ("clips", "speakers", "syllables", "pauses", "groups"):
        assert rows_of(first / f"{name}.csv") == rows_of(second / f"{name}.csv")

    grid, before = first / "low/100.TextGrid", rows_of(first / "clips.csv")
    grid.write_text(
        corrected := grid.read_text()
        .replace('"sonorant"', '"vowel"')
        .replace('"obstruent"', '"vowel"', 2)
    )
    for source, out in ((first, second), (tmp_path / "list.csv", first)):
        assert (
            command(
                "segment", source, "--out", out, *by, "--measures", "f0_median_hz,level_db,npvi_v"
            )[0]
            == 0
        )
        changed = [row for row in rows_of(out / "clips.csv") if row not in before]
        assert [(row["speaker"], row["task"], row["corrected"]) for row in changed] == [
            ("low", "100", "yes")
        ]
    assert grid.read_text() == corrected
    assert "Choose from" in the_error(
        command("segment", first, "--out", second, *by, "--measures", "f0")[1]
    )


def test_a_held_hum_is_no_pause(shared):
    result = rhythmsplit.segment(shared / "faults/mfa_uhum.flac")
    times_s = np.flatnonzero(result.f0_hz) * 0.016
    assert np.mean(labels_at(result.phones, times_s) == "pause") < 0.1


def test_a_talker_in_the_background_is_flagged(unseen, tmp_path):
    own, other = (load_audio(unseen / voice / "100.wav") for voice in ("low", "high"))
    soundfile.write(tmp_path / "a.wav", np.r_[own, 0.1 * other, own], RATE)
    shutil.copy(unseen / "low/100.wav", tmp_path / "b.wav")
    assert [row["faint_speech"] for row in rhythmsplit.measure(tmp_path).clips] == ["yes", "no"]


def test_a_long_recording_is_drawn_in_rows_and_pages(unseen, tmp_path):
    result = rhythmsplit.segment((np.resize(load_audio(unseen / "low/100.wav"), 35 * RATE), RATE))
    spans_s = {axes.get_xlim() for axes in result.figure().axes}
    assert len(spans_s) == 4 and max(b - a for a, b in spans_s) <= 10
    result.save(tmp_path / "a.pdf")
    assert b"/Count 2" in (tmp_path / "a.pdf").read_bytes()
