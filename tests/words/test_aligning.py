"""Words from a transcript, or from the user's labels."""

import csv
import shutil

import numpy as np
import pytest
import soundfile
from helpers import RATE, the_error

import rhythmsplit
from rhythmsplit.analysis.pronouncing import Lexicon
from rhythmsplit.audio.files import load_audio
from rhythmsplit.corpus.layouts import find_corpus
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.files import read_tiers, textgrid
from rhythmsplit.labels.tiers import overlap_s, tier_of
from rhythmsplit.labels.transcripts import words_in


@pytest.fixture(scope="module")
def timit(shared):
    paths = sorted((shared / "speech/timit").rglob("*.flac"))
    return {path: read_tiers(path.with_suffix(".wrd"))["words"] for path in paths}


def text_of(words):
    return " ".join(word.label for word in words)


def test_word_edges_agree_with_timits(timit):
    gaps_s = []
    for path, real in timit.items():
        found = rhythmsplit.segment(path, text=text_of(real)).words
        assert text_of(found) == text_of(real)
        gaps_s += [abs(a[n] - b[n]) for a, b in zip(found, real, strict=True) for n in (0, 1)]
    assert np.mean(np.array(gaps_s) <= 0.02) >= 0.76
    assert np.mean(np.array(gaps_s) <= 0.05) >= 0.92


def test_a_corpus_gets_a_table_of_words_and_a_misfit_is_reported(timit, tmp_path, command):
    (first, real), (second, _) = list(timit.items())[:2]
    (tmp_path / "in/ann").mkdir(parents=True)
    shutil.copy(first, tmp_path / "in/ann/a.flac")
    shutil.copy(second, tmp_path / "in/ann/b.flac")
    lines = f"ann/a.flac\t{text_of(real)}\nann/b.flac\tSeven big foxes jumped over my fence.\n"
    (tmp_path / "in/transcripts.tsv").write_text(lines)
    status, printed = command("segment", tmp_path / "in", "--align", "--out", tmp_path / "out")
    assert status == 1 and "b.flac: its transcript does not fit" in printed
    rows, (clip,) = (
        list(csv.DictReader((tmp_path / "out" / name).open()))
        for name in ("words.csv", "clips.csv")
    )
    assert [row["word"] for row in rows] == text_of(real).split()
    assert text_of(real).startswith("she had your dark suit in greasy wash water all year")
    assert [int(row["syllables"]) for row in rows] == [1, 1, 1, 1, 1, 1, 2, 1, 2, 1, 1]
    assert clip["num_syllables"] == "13"


def test_any_languages_words_come_from_its_textgrid(unseen, tmp_path):
    shutil.copy(unseen / "mid/100.wav", tmp_path / "a.wav")
    phones = [(0.2, 0.3, "ʂ"), (0.3, 0.5, "a"), (0.5, 0.6, "r"), (0.6, 0.9, "ɨ")]
    (tmp_path / "a.TextGrid").write_text(
        textgrid({"Word": [(0.2, 0.9, "=szary")], "phones": phones})
    )
    tables = rhythmsplit.measure(tmp_path / "a.wav", words=True, out=tmp_path / "out")
    assert [(row["word"], row["syllables"]) for row in tables.words] == [("=szary", 2)]
    assert tables.overall["percent_v"] == pytest.approx(100 * 5 / 7)
    assert "'=szary" in (tmp_path / "out/words.csv").read_text()


def test_silence_fits_no_transcript(tmp_path, command):
    soundfile.write(tmp_path / "a.wav", np.zeros(RATE), RATE)
    arguments = [tmp_path / "a.wav", "--align", "--text", "hello", "--out", tmp_path / "a.TextGrid"]
    assert "does not fit" in the_error(command("segment", *arguments)[1])


@pytest.mark.parametrize(
    ("written", "text", "said"),
    [
        ("“Quiet!”", "Quiet", "quiet"),
        ("DON\u2019T,", "DON\u2019T", "don't"),
        ("don`t", "don`t", "don't"),
        ("don\u00b4t", "don\u00b4t", "don't"),
        ("21st", "21st", "twenty first"),
        ("(1906)", "1906", "nineteen oh six"),
        ("$2.", "$2", "two dollars"),
        ("$3.50", "$3.50", "three dollars and fifty cents"),
        ("$5 million", "$5 million", "five million dollars"),
        ("3:00", "3:00", "three o'clock"),
        ("NHS", "NHS", "n.h.s."),
        ("&-um", "um", "um"),
        ("cafe\u0301", "café", "café"),
    ],
)
def test_text_is_read_as_people_say_it(written, text, said):
    (word,), lexicon = words_in(written), Lexicon.of("en")
    assert word.text == text
    assert set(lexicon.pronunciations(said)) & set(lexicon.pronunciations(text))


def test_labels_stamps_and_events_align_as_the_plain_text(timit):
    path, real = next(iter(timit.items()))
    first, rest = text_of(real[:4]), text_of(real[4:])
    plain = rhythmsplit.segment(path, text=f"{first} {rest}").words
    for text in (
        f"[00:00:00] INTERVIEWER: {first} [laughs] {rest} (sighs)",
        f"*MOT:\t<sil> {first} (.) &=coughs {rest} .",
        f"00:01\nSpeaker 1: {first} <i>{rest}</i>",
    ):
        assert rhythmsplit.segment(path, text=text).words == plain


def test_a_lexicon_overrides_any_word(timit, tmp_path, command):
    path, real = next((path, real) for path, real in timit.items() if "greasy" in text_of(real))
    own, out = tmp_path / "own.dict", tmp_path / "b.json"
    arguments = [path, "--align", "--text", text_of(real), "--lexicon", own, "--out", out]
    for line, phones in (
        ("# mine\nGREASY(2)  G R IY1 Z IY0  # southern", "G R IY Z IY"),
        ("greasy\t0.99\t0.1\t1.0\t1.0\tg ɹ i z i", "g ɹ i z i"),
    ):
        own.write_text(line)
        assert command("segment", *arguments)[0] == 0
        assert phones in text_of(read_tiers(out)["phone_names"])
    own.write_text("greasy G R QQ\n")
    assert "line 1" in the_error(command("segment", *arguments)[1])


def test_another_language_has_its_own_ipa_and_a_wrong_sentence_is_caught(shared):
    path = shared / "speech/emodb/03/neutral/a01.flac"
    result = rhythmsplit.segment(path, text="Der Lappen liegt auf dem Eisschrank.", language="de")
    assert "l a p ə n" in text_of(result.phone_names) and len(result.syllables) == 8
    with pytest.raises(RhythmSplitError, match="does not fit"):
        rhythmsplit.segment(path, text="Heute abend könnte ich es ihm sagen.", language="de")
    with pytest.raises(RhythmSplitError, match=r"Unknown language 'deu'.* de"):
        rhythmsplit.segment(path, text="Der Lappen", language="deu")


@pytest.fixture(scope="module")
def reading(timit, tmp_path_factory):
    """A recording of a minute, and each of its sentences with its times."""
    chosen = [path for path in timit if not path.stem.startswith("sa")][:20]
    waves, path = list(map(load_audio, chosen)), tmp_path_factory.mktemp("long") / "long.wav"
    soundfile.write(path, np.concatenate(waves), RATE)
    edges_s = np.cumsum([0, *map(len, waves)]) / RATE
    return path, tier_of(edges_s, [f"{text_of(timit[one])}." for one in chosen])


@pytest.mark.parametrize("fault", ["none", "wrong", "missing", "extra"])
def test_a_long_transcripts_faulty_sentence_is_named_and_the_rest_is_kept(reading, fault):
    path, sentences = reading
    texts, other = [one.label for one in sentences], "seven big foxes jumped over my old fence."
    texts[11:12] = {"wrong": [other], "missing": [], "extra": [other, texts[11]]}.get(
        fault, texts[11:12]
    )
    result = rhythmsplit.segment(path, text=" ".join(texts))
    for number, sentence in enumerate(sentences):
        is_kept = number != 11 or fault in ("none", "extra")
        found = text_of(
            one for one in result.words if overlap_s(one, [sentence]) > one.duration_s / 2
        )
        assert found == (sentence.label[:-1] if is_kept else "")
    named = result.tiers.get("unaligned", [])
    assert bool(named) == (fault != "none")
    assert all(abs(one.start_s - sentences[11].start_s) < 4 for one in named)


def test_a_missing_sentence_takes_no_words_from_its_neighbours_in_another_language(shared):
    sources = find_corpus(shared / "speech/emodb", with_text=True).sources[:7]
    waves, texts = [load_audio(one.path) for one in sources], [one.text for one in sources]
    sentences = tier_of(np.cumsum([0, *map(len, waves)]) / RATE, texts)
    for missing in sentences[1:-1]:
        text = " ".join(one.label for one in sentences if one != missing)
        words = rhythmsplit.segment((np.concatenate(waves), RATE), text=text, language="de").words
        assert [one.label for one in words] == [one.text for one in words_in(text)]
        assert all(overlap_s(one, [missing]) < one.duration_s / 2 for one in words)


@pytest.mark.parametrize("suffix", [".srt", ".cha", ".TextGrid"])
def test_timed_utterances_beside_a_recording_bound_the_search(reading, tmp_path, suffix):
    path, given = shutil.copy(reading[0], tmp_path), reading[1][2:8:2]

    def stamp(time_s):
        return f"00:00:{time_s:06.3f}".replace(".", ",")

    texts = {
        ".srt": "".join(f"1\n{stamp(a)} --> {stamp(b)}\n{text}\n\n" for a, b, text in given),
        ".cha": "".join(
            f"*MOT:\t{text} \x15{1000 * a:.0f}_{1000 * b:.0f}\x15\n" for a, b, text in given
        ),
        ".TextGrid": textgrid({"utterances": given}),
    }
    (tmp_path / f"long{suffix}").write_text(texts[suffix])
    tables = rhythmsplit.measure(path, align=True)
    for start_s, end_s, text in given:
        inside = [row["word"] for row in tables.words if start_s <= row["start_s"] < end_s]
        assert " ".join(inside) == text[:-1]
    assert tables.overall["pause_share"] < 0.15 and tables.clips[0]["fit"] > 0.6


@pytest.mark.parametrize("tier", ["anna - words", "ORT-MAU"])
def test_other_aligners_words_are_found_and_pause_is_a_word(unseen, tmp_path, tier):
    shutil.copy(unseen / "mid/100.wav", tmp_path / "a.wav")
    words = [(0.1, 0.3, "pause"), (0.3, 0.5, ""), (0.5, 0.9, "sp")]
    (tmp_path / "a.TextGrid").write_text(textgrid({tier: words}))
    rows = rhythmsplit.measure(tmp_path / "a.wav", words=True).words
    assert [row["word"] for row in rows] == ["pause", "sp"]
