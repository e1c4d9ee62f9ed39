"""The benchmarks' sets and scorers. With the test data, the scorers meet independent ones."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from helpers import tone

import rhythmsplit
from benchmarks import labels
from benchmarks.judging import judge, score_pauses
from benchmarks.sets import make_sets
from rhythmsplit.audio.files import load_audio
from rhythmsplit.corpus.layouts import find_corpus

# A download's recording, the clip that it becomes, and its text.
RECORDINGS = {
    "cmu_us_bdl_arctic/wav/arctic_a0004.wav": ("arctic/test/bdl/arctic_a0004", "Lord, but"),
    "cmu_us_slt_arctic/wav/arctic_a0004.wav": ("arctic/test/slt/arctic_a0004", ""),
    "dataset-voice-kathleen/data/arctic_a0003_1592748385.wav": (
        "arctic/train/kathleen/arctic_a0003",
        "For the",
    ),
    "dataset-voice-nathalie/verified/nl_rhasspy_10.flac": (
        "fullband/train/nathalie/nl_rhasspy_10",
        "Dag",
    ),
    "VCTK/wav48_silence_trimmed/p225/p225_001_mic1.flac": ("vctk/p225/p225_001", "Please call"),
    "AutoPST-Demo/ground_truth/p231_007.wav": ("vctk-fast-slow/p231/p231_007", ""),
    "LibriSpeech/train-clean-100/103/1240/103-1240-0000.flac": ("many/103/103-1240-0000", "ONE"),
    "timit/dr1-mcpm0/sa1.wav": ("timit/dr1-mcpm0/sa1", ""),
    "timit/dr2-faem0/sa1.wav": ("timit/dr2-faem0/sa1", ""),
    "emodb/wav/03a01Nc.wav": ("emodb/03/neutral/a01", ""),
    "nEMO/samples/EB0_anger_1.wav": ("nemo/EB0/anger/01", "Lubię"),
    "voxangeles/data/audited_aligned/ace/ace-000-000.wav": ("languages/ace/ace-000-000", ""),
    "speechocean762/WAVE/SPEAKER0005/000050003.WAV": ("learners/train/0005/000050003", "A BEAR"),
    "vocadito/Audio/vocadito_1.wav": ("singing/vocadito_1", ""),
}
UNLISTED = ("VCTK/wav48_silence_trimmed/p231/p231_007_mic1.flac", "emodb/wav/03a01Fa.wav")
TEXTS = {
    "cmu_us_bdl_arctic/etc/txt.done.data": '( arctic_a0004 "Lord, but" )',
    "dataset-voice-kathleen/data/arctic_a0003_1592748385.txt": "For the",
    "dataset-voice-nathalie/verified/metadata.csv": "nl_rhasspy_10|Dag",
    "VCTK/txt/p225/p225_001.txt": "Please call",
    "LibriSpeech/train-clean-100/103/1240/103-1240.trans.txt": "103-1240-0000 ONE",
    "timit/dr1-mcpm0/sa1.phn": "0 3200 h#",
    "timit/dr2-faem0/sa1.phn": "0 1600 h#",
    "nEMO/data.tsv": "file_id\traw_text\nEB0_anger_1.wav\tLubię",
    "speechocean762/train/text": "000050003\tA BEAR",
    "speechocean762/resource/text-phone": "000050003.0\tAH0_S\n000050003.1\tB_B EH1_I R_E",
    "vocadito/Annotations/F0/vocadito_1_f0.csv": "0,220",
}


def test_sets_are_made_from_downloads_in_their_own_layouts(tmp_path):
    downloads, out = tmp_path / "downloads", tmp_path / "speech"
    for number, name in enumerate([*RECORDINGS, *UNLISTED], start=10):
        (downloads / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(downloads / name, tone(200, number / 100, 48_000), 48_000)
    for name, text in TEXTS.items():
        (downloads / name).parent.mkdir(parents=True, exist_ok=True)
        (downloads / name).write_text(text + "\n", "utf-8")

    counts = make_sets(downloads, out)
    assert counts[Path("arctic/test")] == (2, 90) and counts[Path("librispeech")] == (0, 88)
    texts = {
        source.path: source.text
        for table in out.rglob("transcripts.tsv")
        for source in find_corpus(table.parent, with_text=True).sources
    }
    for number, (clip, text) in enumerate(RECORDINGS.values(), start=10):
        made = soundfile.info(out / f"{clip}.flac")
        assert made.duration == pytest.approx(number / 100, abs=1e-3), clip
        assert made.samplerate == (48_000 if clip.startswith(("fullband", "singing")) else 16_000)
        assert texts.get(made.name, "") == text
    assert (out / "timit/dr2-faem0/sa1.phn").read_text() == "0 1600 h#\n"
    assert (out / "learners/train/syllables.tsv").read_text() == "0005/000050003.flac\t2\n"
    assert (out / "singing/vocadito_1_f0.csv").exists()


def independent(shared, tool, *arguments):
    return json.loads(
        subprocess.check_output([sys.executable, shared / "tools" / tool, *arguments])
    )


def test_evaluate_agrees_with_the_independent_judge(shared, tmp_path):
    """Slowed recordings stand for conversions, so that no figure is 0."""
    real, made = tmp_path / "real", tmp_path / "made"
    for voice in ("bdl", "slt"):
        (real / voice).mkdir(parents=True)
        for clip in sorted((shared / "speech/arctic/test" / voice).iterdir())[:2]:
            shutil.copy(clip, real / voice)
    shutil.copy(shared / "speech/arctic/test/transcripts.tsv", real)
    (made / "slt/bdl").mkdir(parents=True)
    for clip in (real / "bdl").iterdir():
        soundfile.write(made / "slt/bdl" / f"{clip.stem}.wav", load_audio(clip, 20_000), 16_000)
    ours = judge(made, real, real, ["naturalness"])
    theirs = independent(shared, "judge.py", made, "--sources", real, "--voices", real)
    theirs |= {"aligned_length_error_s": theirs["length_error"]}
    theirs |= {"word_error_ms": theirs["word_error"]}
    for name in ours.keys() - {"cer", "pitch_error_semitones"}:
        assert ours[name] == pytest.approx(theirs[name], rel=0.02), name
    assert ours["pitch_error_semitones"] == pytest.approx(theirs["pitch_error"], abs=1)
    assert ours["wer_ctc"] > 0

    folders = made / "slt/bdl", real / "slt"
    ours, theirs = score_pauses(*folders), independent(shared, "pauses.py", *folders)
    assert ours == pytest.approx({name: theirs[name] for name in ours}, abs=0.02)


@pytest.mark.parametrize("name", ["timit/dr1-mcpm0", "languages/ace"])
def test_labels_are_scored_as_the_independent_scorer_does(shared, tmp_path, name):
    corpus = shared / "speech" / name
    rhythmsplit.measure(corpus, out=tmp_path)
    ours = labels.score(tmp_path, corpus)
    theirs = independent(shared, "boundaries.py", tmp_path, "--labels", corpus)
    for name in ("f1", "r_value", "vowel_accuracy", "syllable_f1", "count_error"):
        assert ours[name] == pytest.approx(theirs[name], abs=0.2), name
