"""Rhythm and pitch in the recording itself."""

import subprocess
import sys

import numpy as np
import pytest
import soundfile
from helpers import RATE, ROOT, colour, median_f0, semitones, share_of_the_way, the_error, tone
from scipy import signal

import rhythmsplit
from rhythmsplit.audio.files import load_audio
from rhythmsplit.audio.frames import FRAME_S, level_db, resample
from rhythmsplit.corpus.generated import FRICATIVES, VOWELS
from rhythmsplit.labels.files import read_tiers, textgrid


def noise(length_s, deviation, rate=RATE):
    return np.random.default_rng(0).normal(0, deviation, round(length_s * rate)).astype(np.float32)


@pytest.fixture(scope="module")
def clip(unseen):
    return unseen / "mid/100.wav"


@pytest.fixture(params=[None, "low"])
def convert(request, converter):
    """With no model, and toward a voice."""
    model = converter if request.param else rhythmsplit.load()
    return lambda audio, **options: model.convert(audio, request.param, **options)


@pytest.mark.parametrize(("rate", "repeats"), [(16_000, 1), (44_100, 14), (48_000, 1)])
def test_a_plan_that_changes_nothing_returns_the_samples(clip, rate, repeats):
    wave = np.tile(load_audio(clip, rate), repeats)
    wave += noise(len(wave) / rate, 1e-3, rate)
    for options in ({}, {"speed": 0.5, "pitch_shift": 3, "strength": 0}):
        result = rhythmsplit.convert((wave, rate), **options)
        assert result.sample_rate == rate
        np.testing.assert_array_equal(result.wave, wave)


@pytest.mark.parametrize(("speed", "shift"), [(0.5, 0), (1.6, 0), (1, 4), (0.8, -4)])
def test_speed_and_pitch_change_and_the_formants_stay(unseen, speed, shift):
    wave = load_audio(unseen / "low/100.wav")
    result = rhythmsplit.convert((wave, RATE), speed=speed, pitch_shift=shift)
    assert result.length_s == pytest.approx(len(wave) / RATE / speed, abs=0.03)
    assert semitones(median_f0(result.wave), median_f0(wave)) == pytest.approx(shift, abs=0.3)
    played_faster = resample(wave, round(RATE * 2 ** ((shift or 4) / 12)), RATE)
    assert abs(share_of_the_way(*map(colour, (wave, result.wave, played_faster)))) < 0.2


@pytest.mark.parametrize("speed", [0.3, 0.5, 0.8, 1.25, 2])
def test_bursts_are_neither_doubled_nor_dropped(speed):
    burst = noise(0.008, 0.3) * np.exp(-np.arange(128) / 30)
    parts = [
        np.r_[
            noise(0.06 + 0.007 * n, 1e-4),
            burst,
            noise(0.03, 1e-4),
            tone(120, 0.1) * np.hanning(1600),
        ]
        for n in range(8)
    ]
    wave = rhythmsplit.convert((np.concatenate(parts), RATE), speed=speed).wave
    high = signal.sosfilt(signal.butter(8, 3000, "high", fs=RATE, output="sos"), wave)
    energy = np.convolve(high**2, np.hanning(64), "same")
    assert len(signal.find_peaks(energy, prominence=energy.max() / 5)[0]) == 8


def test_a_stretched_fricative_does_not_buzz():
    wave = rhythmsplit.convert((np.diff(noise(0.5, 0.1)), RATE), speed=0.33).wave
    correlation = signal.correlate(wave, wave)[len(wave) - 1 :]
    assert np.abs(correlation[30:800]).max() < 0.15 * correlation[0]


def test_the_top_band_survives_and_a_model_says_when_it_does_not(
    converter, clip, tmp_path, command
):
    def top_share_db(wave):
        hz, power = signal.welch(wave, 48_000)
        return 10 * np.log10(power[hz > 8000].sum() / power.sum())

    wave = load_audio(clip, 48_000)
    wave += noise(len(wave) / 48_000, 0.01, 48_000)
    soundfile.write(tmp_path / "in.wav", wave, 48_000)
    options = ["--speed", 0.8, "--pitch-shift", 2, "--out", tmp_path / "out.flac"]
    assert command("convert", tmp_path / "in.wav", *options)[0] == 0
    with soundfile.SoundFile(tmp_path / "out.flac") as written:
        assert (written.format, written.samplerate) == (
            "FLAC",
            48_000,
        ) and "Converted" in written.comment
        assert top_share_db(written.read()) == pytest.approx(top_share_db(wave), abs=1)
    narrow = converter.convert((wave, 48_000), speed=0.8)
    assert narrow.sample_rate == RATE and "above 8000 Hz is dropped" in narrow.notes[0]
    wide = converter.convert((wave, 48_000), speed=0.8, output_rate="source")
    assert top_share_db(wide.wave) == pytest.approx(top_share_db(wave), abs=1) and not wide.notes


def test_no_model_needs_no_torch(clip, tmp_path):
    program = "import sys; from rhythmsplit.cli.main import main; "
    program += "assert main(sys.argv[1:]) == 0; assert 'torch' not in sys.modules"
    arguments = ["convert", clip.parent, "--duration", "2", "--labels", "--out", tmp_path]
    subprocess.run([sys.executable, "-c", program, *arguments], cwd=ROOT, check=True)
    assert soundfile.info(tmp_path / "100.wav").frames == 2 * RATE


@pytest.mark.parametrize(("repeats", "factor"), [(1, 0.61), (1, 1.73), (15, 1.21)])
def test_a_duration_is_exact_to_the_sample(convert, clip, repeats, factor):
    wave = np.tile(load_audio(clip, 44_100), repeats)
    wanted = round(factor * len(wave))
    result = convert((wave, 44_100), duration=wanted / 44_100, output_rate=44_100)
    assert len(result.wave) == wanted
    assert (FRAME_S * result.time_map.positions)[-1] == pytest.approx(len(wave) / 44_100, abs=0.06)
    assert len(result.f0_hz) * 0.016 == pytest.approx(result.length_s, abs=0.04)


def test_a_duration_is_taken_up_by_pauses_then_vowels(clip, tmp_path):
    labels = clip.with_suffix(".labels.txt")
    result = rhythmsplit.convert(clip, duration=1.5 * soundfile.info(clip).duration)
    result.save_labels(tmp_path / "a.TextGrid", labels)
    before, after = (read_tiers(path)["labels"] for path in (labels, tmp_path / "a.TextGrid"))

    def stretch(sounds):
        old, new = (
            sum(b - a for a, b, label in tier if label in sounds) for tier in (before, after)
        )
        return new / old

    assert stretch({"_"}) > stretch(VOWELS) > stretch(FRICATIVES) > 1


@pytest.fixture
def words(tmp_path):
    """Three tones in a humming room, and labels that part the first two and lengthen the last."""
    wave = np.r_[
        np.zeros(4000),
        tone(120, 0.3),
        tone(180, 0.3),
        np.zeros(4000),
        tone(240, 0.3),
        np.zeros(4000),
    ]
    room = signal.lfilter([1], [1, -0.9], noise(len(wave) / RATE, 3e-4))
    soundfile.write(tmp_path / "in.wav", wave + room, RATE)
    (tmp_path / "from.txt").write_text("0.25\t0.55\tone\n0.55\t0.85\ttwo\n1.1\t1.4\tthree\n")
    moved = [(0.1, 0.3, "one"), (0.8, 1.1, "two"), (1.1, 1.7, "three")]
    (tmp_path / "to.TextGrid").write_text(textgrid({"words": moved}), encoding="utf-16")
    return (
        tmp_path / "in.wav",
        {"timing": tmp_path / "to.TextGrid", "timing_from": tmp_path / "from.txt"},
        moved,
    )


def test_labelled_intervals_move_and_a_pause_has_the_rooms_tone(words, tmp_path):
    path, options, moved = words
    result = rhythmsplit.convert(path, **options)
    assert result.length_s == 1.95
    for (start_s, end_s, _), hz in zip(moved, (120, 180, 240), strict=True):
        inside = result.wave[round((start_s + 0.03) * RATE) : round((end_s - 0.03) * RATE)]
        assert median_f0(inside) == pytest.approx(hz, rel=0.02) and level_db(inside).min() > -22
    pause, room = result.wave[5400:12200], load_audio(path)[:3800]
    assert 20 * np.log10(pause.std() / room.std()) == pytest.approx(0, abs=2)
    assert np.corrcoef(pause[1:], pause[:-1])[0, 1] == pytest.approx(0.9, abs=0.05)
    result.save_labels(tmp_path / "out.TextGrid", options["timing_from"])
    written = [one[:2] for one in read_tiers(tmp_path / "out.TextGrid")["labels"] if one.label]
    np.testing.assert_allclose(written, [one[:2] for one in moved], atol=0.017)


def test_timing_works_with_a_voice_and_over_many_windows(convert, clip, tmp_path):
    wave = np.tile(load_audio(clip), 15)
    edges_s = np.linspace(0, len(wave) / RATE, 21)
    moved_s = np.r_[0, np.cumsum(np.diff(edges_s) * np.tile([0.7, 1.5], 10))]
    for name, times_s in (("from.phn", edges_s), ("to.phn", moved_s)):
        samples = (times_s * RATE).round().astype(int)
        (tmp_path / name).write_text(
            "".join(f"{samples[n]} {samples[n + 1]} a\n" for n in range(20))
        )
    result = convert((wave, RATE), timing=tmp_path / "to.phn", timing_from=tmp_path / "from.phn")
    assert len(result.wave) == samples[-1]
    output_s = np.arange(len(FRAME_S * result.time_map.positions)) * 0.016
    np.testing.assert_allclose(
        (FRAME_S * result.time_map.positions)[:-1],
        np.interp(output_s, moved_s, edges_s)[:-1],
        atol=0.03,
    )


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ("--timing {tmp}/other.txt --timing-from {tmp}/from.txt", "label 2 is 'too' at 0.60 s"),
        ("--timing {tmp}/to.TextGrid", "--timing-from"),
        ("--timing {tmp}/long.txt --timing-from {tmp}/long.txt", "ends at 1.65 s"),
        ("--duration 60", "from 0.42 to 6.60 s"),
        ("--duration 1 --speed 2", "Choose one"),
        ("--speed 2 --strength 3", "0 to 2"),
        ("--speed 2 --strength pich=1", "Did you mean 'pitch'"),
        ("--speed 2 --sample-rate cd", "or source"),
        ("--to anna", "--model"),
    ],
)
def test_a_bad_control_gets_one_line(words, tmp_path, command, more, said):
    (tmp_path / "other.txt").write_text("0.2 0.5 one\n0.6 0.8 too\n")
    (tmp_path / "long.txt").write_text("0 9 one\n")
    status, printed = command(
        "convert", words[0], "--out", tmp_path / "out.wav", *more.format(tmp=tmp_path).split()
    )
    assert status == 2 and said in the_error(printed) and not (tmp_path / "out.wav").exists()


def test_labels_never_overwrite_the_users_own(words, tmp_path, command):
    own = (tmp_path / "to.TextGrid").rename(tmp_path / "in.TextGrid")
    status, printed = command(
        "convert", words[0], "--speed", 2, "--labels", "--out", tmp_path / "in.flac"
    )
    assert status == 2 and "overwrite" in the_error(printed) and "words" in read_tiers(own)


@pytest.mark.parametrize("aspect", ["rhythm", "pitch", "timbre"])
def test_strength_makes_a_continuum(converter, unseen, aspect):
    source = load_audio(unseen / "mid/100.wav")
    measure = {"rhythm": len, "pitch": lambda wave: np.log(median_f0(wave)), "timbre": colour}[
        aspect
    ]
    none, half, whole, more = (
        converter.convert(
            (source, RATE), "low", from_voice="mid", aspects=aspect, strength={aspect: s}
        ).wave
        for s in (0, 0.5, 1, 1.5)
    )
    np.testing.assert_array_equal(none, source)
    shares = [share_of_the_way(*map(measure, (source, wave, whole))) for wave in (half, more)]
    assert shares == pytest.approx([0.5, 1.5], abs=0.15)


def test_one_voices_timbre_takes_another_recordings_timing_and_contour(converter, unseen):
    source, reference = unseen / "mid/100.wav", load_audio(unseen / "low/100.wav")
    result = converter.convert(source, "high", reference=(reference, RATE), reference_mode="same")
    assert result.length_s == pytest.approx(len(reference) / RATE, abs=0.02)
    theirs = converter.analyse((reference, RATE)).f0_hz
    both = (theirs > 0) & (result.f0_hz > 0)
    assert np.corrcoef(theirs[both], result.f0_hz[both])[0, 1] > 0.99
    real = load_audio(unseen / "high/100.wav")
    assert abs(semitones(median_f0(result.wave), median_f0(real))) < 1.5
    assert share_of_the_way(*map(colour, (reference, result.wave, real))) > 0.7


def test_an_edit_that_whispers_is_honoured(clip):
    retimer = rhythmsplit.load()
    analysis = retimer.analyse(clip)
    whispered = retimer.synthesise(analysis.edit(f0_hz=0 * analysis.f0_hz))
    assert (
        np.mean(retimer.analyse((whispered.wave, RATE)).f0_hz > 0) < np.mean(analysis.f0_hz > 0) / 2
    )


def test_a_speed_does_not_drift_over_many_windows(clip):
    wave = np.tile(load_audio(clip), 60)
    result = rhythmsplit.convert((wave, RATE), speed=1.37)
    assert len(result.wave) == round(len(wave) / 1.37)
    times_s = 1.37 * 0.016 * np.arange(len(FRAME_S * result.time_map.positions) - 1)
    np.testing.assert_allclose((FRAME_S * result.time_map.positions)[:-1], times_s, atol=0.03)


@pytest.mark.parametrize("length_s", [0.05, 0.07, 0.1])
def test_a_tiny_clip_keeps_its_length(convert, length_s):
    assert convert((tone(150, length_s), RATE), pitch_shift=2).length_s == length_s


def test_a_long_duration_goes_to_pauses(clip):
    source = rhythmsplit.segment(clip)
    result = rhythmsplit.convert(clip, duration=3.5 * source.length_s)
    assert result.length_s == pytest.approx(3.5 * source.length_s, abs=1e-4)
    after, before = (one.segments.statistics() for one in (result, result.source))
    assert 1.2 < after["speech_s"] / before["speech_s"] <= 1.6


def test_lengths_rise_steadily_with_strength(converter, unseen):
    lengths_s = [
        converter.convert(
            unseen / "high/100.wav", "low", aspects="rhythm", strength=strength
        ).length_s
        for strength in np.linspace(0, 2, 9)
    ]
    np.testing.assert_allclose(np.diff(lengths_s), (lengths_s[4] - lengths_s[0]) / 4, atol=0.02)
    assert lengths_s[4] > lengths_s[0] + 0.1
