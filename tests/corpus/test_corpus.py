import contextlib
import gzip
import json
import pickle

import numpy as np
import pytest
import soundfile
from helpers import RATE, Runs, tone
from hypothesis import given
from hypothesis import strategies as st

from rhythmsplit.config import DataSettings
from rhythmsplit.corpus.layouts import find_corpus
from rhythmsplit.corpus.manifest import Utterance, assign_splits, read_manifest, write_manifest
from rhythmsplit.errors import RhythmSplitError
from utils import load_metadata


def tree(root, *audio, **texts):
    for name in audio:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(root / name, tone(), RATE, format="WAV")
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def found(root, **settings):
    corpus = find_corpus(root, DataSettings(**settings), with_text=True)
    return corpus.layout, {source.id: source.text for source in corpus.sources}


def test_voice_folders_with_clutter(tmp_path):
    tree(tmp_path, "0017/a.wav", "0017/a.flac", "b/x/y/c.WAV", "b/._c.wav", "__MACOSX/b/c.wav")
    (tmp_path / "empty").mkdir()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    (tmp_path / "b/self").symlink_to(tmp_path / "b/self")
    assert found(tmp_path) == ("folders", {"0017/a": "", "0017/a-2": "", "b/x-y-c": ""})


def test_a_flat_folder_is_one_voice(tmp_path):
    assert set(found(tree(tmp_path / "me", "1.wav", "2.wav"))[1]) == {"me/1", "me/2"}


def test_styles_are_words_and_chapters_are_not(tmp_path):
    tree(tmp_path, "a/neutral/1.wav", "a/sleepy/1.wav", "b/01/1.wav", "b/02/1.wav")
    assert [source.style for source in find_corpus(tmp_path).sources] == [
        "neutral",
        "sleepy",
        "",
        "",
    ]


@pytest.mark.parametrize(
    ("audio", "texts", "layout", "expected"),
    [
        (["wav48/p1/p1_001.wav"], {"txt/p1/p1_001.txt": "Hi.\n"}, "vctk", {"p1/p1_001": "Hi."}),
        (
            [f"wav48_silence_trimmed/p1/p1_00{n}_mic{mic}.flac" for n in (1, 2) for mic in (1, 2)],
            {"txt/p1/p1_001.txt": "Hi."},
            "vctk",
            {"p1/p1_001": "Hi.", "p1/p1_002": ""},
        ),
        (
            ["dev/84/12/84-12-0.flac"],
            {"dev/84/12/84-12.trans.txt": "84-12-0 GO ON\n"},
            "librispeech",
            {"84/84-12-0": "GO ON"},
        ),
        (
            ["dev/84/12/84_12_0_1.wav"],
            {"dev/84/12/84_12_0_1.normalized.txt": "Go."},
            "librispeech",
            {"84/84_12_0_1": "Go."},
        ),
        (
            ["cmu_us_bdl_arctic/wav/a1.wav", "cmu_us_slt_arctic/wav/a1.wav"],
            {"cmu_us_bdl_arctic/etc/txt.done.data": '( a1 "Go on." )\n'},
            "arctic",
            {"bdl/a1": "Go on.", "slt/a1": ""},
        ),
        (
            ["wavs/L1.wav"],
            {"metadata.csv": 'L1|"Go, 1|"Go, one\n'},
            "ljspeech",
            {"c/L1": '"Go, one'},
        ),
        (
            ["clips/a.mp3", "clips/b.mp3"],
            {
                "validated.tsv": "client_id\tpath\tsentence\n"
                f'{"a" * 128}\ta.mp3\t"Go on\n{"b" * 128}\tb.mp3\tNo.\n'
            },
            "commonvoice",
            {f"{'a' * 16}/a": '"Go on', f"{'b' * 16}/b": "No."},
        ),
        (
            ["TRAIN/DR1/FAAA0/SA1.WAV", "TRAIN/DR1/FAAA0/SA1.WAV.wav", "TEST/DR2/MBBB0/SA1.WAV"],
            {"TRAIN/DR1/FAAA0/SA1.TXT": "0 8000 Go on.\n"},
            "timit",
            {"FAAA0/SA1": "Go on.", "MBBB0/SA1": ""},
        ),
        (
            ["v/a.wav", "v/b.wav", "v/c.wav"],
            {
                "v/a.lab": "0 1000000 sil\n1000000 3000000 go\n3000000 5000000 on\n",
                "v/b.txt": "0.1\t0.2\tgo\n0.2\t0.4\ton\n",
                "v/c.txt": "1 2 3 go",
            },
            "folders",
            {"v/a": "go on", "v/b": "go on", "v/c": "1 2 3 go"},
        ),
        (
            ["r.wav"],
            {
                "wav.scp": "r r.wav\n",
                "segments": "u r 0.1 0.4\n",
                "utt2spk": "u 007\n",
                "text": "u go on\n",
            },
            "kaldi",
            {"007/u": "go on"},
        ),
    ],
)
def test_layouts_are_recognised(tmp_path, audio, texts, layout, expected):
    root = tree(tmp_path / "c", *audio, **texts)
    assert found(root) == (layout, expected)
    assert not any("mic2" in source.path for source in find_corpus(root).sources)


def test_a_flag_overrides_the_layout(tmp_path):
    assert found(tree(tmp_path, "wav48/p1/a.wav"), layout="folders") == (
        "folders",
        {"wav48/p1-a": ""},
    )


def test_lhotse(tmp_path):
    tree(tmp_path, "r.wav")
    recordings = [
        {"id": kind, "sources": [{"type": kind, "source": "r.wav"}]} for kind in ("file", "command")
    ]
    spans = [
        {"id": "u", "recording_id": r["id"], "start": 0.1, "duration": 0.3, "speaker": "s"}
        for r in recordings
    ]
    for name, rows in (("recordings", recordings), ("supervisions", spans)):
        (tmp_path / f"x_{name}.jsonl.gz").write_bytes(
            gzip.compress("\n".join(map(json.dumps, rows)).encode())
        )
    corpus = find_corpus(tmp_path)
    assert [(s.id, s.start_s, s.end_s) for s in corpus.sources] == [("s/u", 0.1, 0.4)]
    assert corpus.layout == "lhotse" and "refused" in corpus.problems[0]


def test_lhotses_channels_are_honoured_or_refused(tmp_path):
    def cut(channel, *sources, **more):
        listed = [{"type": "file", "channels": own, "source": name} for name, own in sources]
        recording = {"sources": listed, **more}
        return {
            "id": "u",
            "duration": 0.3,
            "channel": channel,
            "recording": recording,
            "supervisions": [],
        }

    cuts = [
        cut(1, ("left.wav", [0]), ("right.wav", [1])),
        cut(1, ("both.wav", [0, 1])),
        cut(0, ("left.wav", [0]), transforms=[{"name": "Speed"}]),
    ]
    corpus = find_corpus(tree(tmp_path, **{"cuts.jsonl": "\n".join(map(json.dumps, cuts))}))
    assert [source.path for source in corpus.sources] == [str(tmp_path / "right.wav")]
    assert "channels" in corpus.problems[0] and "transforms" in corpus.problems[1]


def test_a_kaldi_command_is_never_run(tmp_path):
    tree(tmp_path, "r.wav", **{"wav.scp": f"a touch {tmp_path}/ran |\nb r.wav\n"})
    corpus = find_corpus(tmp_path)
    assert len(corpus.sources) == 1 and "line 1: a shell command" in corpus.problems[0]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"path": "v/a.wav", "speaker": "0017", "text": "Go, go on now"}\r\n\r\n',
        'PATH,Speaker,Text\r\nv\\a.wav,0017,"Go, go on now"\r\n,,\r\n',
        "My clips\n\nspeaker;audio;transcript\n0017;v\\a.wav;Go, go on now\n",
        "v/a.wav|0017|Go, go on now\n",
        "# a comment\nv/a.wav|Go, go on now|0017\n",
    ],
)
def test_lists_as_people_write_them(tmp_path, text):
    (source,) = find_corpus(tree(tmp_path, "v/a.wav", **{"list.txt": text}) / "list.txt").sources
    assert (source.path, source.speaker, source.text) == (
        str(tmp_path / "v/a.wav"),
        "0017",
        "Go, go on now",
    )


@pytest.mark.parametrize(
    "text",
    [
        '{"path": "a.wav"}\n{"path": }\n',
        "path,speaker\na.wav,\n",
        "path,split\na.wav,tran\n",
        "path,text\na.wav,so, then\n",
    ],
)
def test_list_errors_name_file_and_line(tmp_path, text):
    with pytest.raises(RhythmSplitError, match=r"list\.txt, line 2: "):
        load_metadata(tree(tmp_path, **{"list.txt": text}) / "list.txt")


@pytest.mark.parametrize(
    "text",
    [
        '# mine\n// too\n{"path": "a.wav", "start_s": 0.5}\n',
        '[\n {"path": "a.wav",\n  "start_s": 0.5}\n]',
        "path,start_s\na.wav,\uff10.\uff15\n",
        "Path\tStart_s\r\na.wav\t0,5\r\n\t\r\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comments_arrays_wide_digits_and_excels_text_are_read(tmp_path, text, encoding):
    (tmp_path / "list.txt").write_bytes(text.encode(encoding))
    (row,) = load_metadata(tmp_path / "list.txt")
    assert (row["path"], row["start_s"]) == ("a.wav", 0.5)


def test_a_code_page_is_refused_and_never_guessed(tmp_path):
    (tmp_path / "l.csv").write_bytes("path,speaker\na.wav,Анна\n".encode("cp1251"))
    with pytest.raises(RhythmSplitError, match=r"l\.csv: .*encoding.*Save it as UTF-8"):
        load_metadata(tmp_path / "l.csv")


@pytest.mark.parametrize(
    ("cells", "texts"),
    [
        (['"Say ""no"""', '"Go," he said'], ['Say "no"', '"Go," he said']),
        (['"Go on', 'now"'], ['"Go on', 'now"']),
    ],
)
def test_a_tab_lists_quotes_are_text_unless_they_wrap_a_cell(tmp_path, cells, texts):
    (tmp_path / "l.tsv").write_text("path\ttext\na.wav\t{}\nb.wav\t{}\n".format(*cells))
    assert [row["text"] for row in load_metadata(tmp_path / "l.tsv")] == texts


@pytest.mark.parametrize(
    "text",
    [
        "So it goes on|anna|a.wav",
        "a.wav|anna|So it goes on|noisy",
        "a.wav|Good morning\nb.wav|Thank you",
        "a.wav|anna|yes",
    ],
)
def test_unclear_columns_need_a_header(tmp_path, text):
    (tmp_path / "l.txt").write_text(text)
    with pytest.raises(RhythmSplitError, match="header"):
        load_metadata(tmp_path / "l.txt")


@pytest.mark.parametrize(
    ("text", "speaker", "said"),
    [
        ("a.wav|今天天气很好|anna", "anna", "今天天气很好"),
        ("a.wav|anna|Good morning", "anna", "Good morning"),
        ("a.wav|Anna Berg\nb.wav|Anna Berg", "Anna Berg", None),
        ("a.wav|So it goes on", None, "So it goes on"),
    ],
)
def test_columns_that_leave_no_doubt_need_no_header(tmp_path, text, speaker, said):
    (tmp_path / "l.txt").write_text(text, encoding="utf-8")
    row = load_metadata(tmp_path / "l.txt")[0]
    assert (row.get("speaker"), row.get("text")) == (speaker, said)


def test_load_metadata_splits_by_seed(tmp_path):
    path = tree(tmp_path, **{"l.txt": "".join(f"{n}.wav|a\n" for n in range(200))}) / "l.txt"
    first, again, other = (
        [row["split"] for row in load_metadata(path, 0.2, seed)] for seed in (1, 1, 2)
    )
    assert first == again != other and 20 < first.count("validation") < 60


@given(st.lists(st.sampled_from(["path", "speaker", "a.wav", "split", "1", *',;|\t\n"{}[]:#\\'])))
def test_any_list_is_read_or_refused(tmp_path_factory, pieces):
    path = tree(tmp_path_factory.getbasetemp(), **{"l.txt": "".join(pieces)}) / "l.txt"
    with contextlib.suppress(RhythmSplitError):
        assert all("path" in row or "id" in row for row in load_metadata(path))


def utterances(count, speaker="a"):
    return [Utterance(f"{speaker}/{n}", speaker, 50, digest=f"{speaker}{n}") for n in range(count)]


@given(st.integers(2, 30), st.integers(0, 40), st.integers(0, 99))
def test_the_split_covers_every_voice_and_survives_new_files(count, added, seed):
    before, after = utterances(count), utterances(count + added)
    assign_splits(before, 0.05, seed, {})
    assign_splits(after, 0.05, seed, {u.digest: u.split for u in before})
    assert {u.split for u in before} == {"train", "validation"}
    assert after[:count] == before


def test_duplicates_share_a_side_and_a_lone_clip_trains():
    originals, copies = utterances(40), utterances(40)
    for copy in copies:
        copy.speaker = "b"
    lone = utterances(1, "c")
    assign_splits(originals + copies + lone, 0.5, 0, {})
    assert [u.split for u in originals] == [u.split for u in copies]
    assert lone[0].split == "train"


def test_a_manifest_loads_and_a_newer_one_is_named(tmp_path):
    path = tmp_path / "manifest.jsonl"
    write_manifest(path, utterances(3, 'é"\u2028'))
    assert read_manifest(path) == utterances(3, 'é"\u2028')
    path.write_text(path.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(RhythmSplitError, match="newer RhythmSplit"):
        read_manifest(path)


@pytest.mark.parametrize("payload", [Runs, lambda _: np.array([None])])
def test_a_prepared_list_cannot_run_code(tmp_path, payload):
    (tmp_path / "a.meta").write_bytes(pickle.dumps([["a", payload(tmp_path / "ran"), "a/1.npy"]]))
    with pytest.raises(RhythmSplitError, match="would run code"):
        find_corpus(tmp_path)
    assert not (tmp_path / "ran").exists()
