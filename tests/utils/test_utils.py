import math
import time

import pytest
import torch
from helpers import Runs
from PIL import Image
from torch import nn

import utils
from rhythmsplit.errors import DamagedError, RhythmSplitError
from rhythmsplit.models.base import VoiceAxis
from rhythmsplit.training.checkpoints import checkpoint_path

NAN = math.nan


def state(value=1.0):
    return {"model": {"module._orig_mod.weight": torch.full((999,), value)}}


def test_a_checkpoint_loses_its_prefixes_and_never_holds_nan(tmp_path):
    utils.save_checkpoint(tmp_path / "a.pt", state())
    with pytest.raises(RhythmSplitError, match="NaN"):
        utils.save_checkpoint(tmp_path / "a.pt", state(NAN))
    assert utils.load_checkpoint(tmp_path / "a.pt")["model"]["weight"].eq(1).all()


def test_bad_checkpoints_are_named_and_run_nothing(tmp_path):
    path = tmp_path / "a.pt"
    utils.save_checkpoint(path, state())
    path.write_bytes(path.read_bytes().replace(b"\x80\x3f", b"\x80\x3e", 1))  # one weight's bit
    with pytest.raises(DamagedError):
        utils.load_checkpoint(path)
    for content, said in (
        ({"version": 99}, "newer"),
        ({"model": Runs(tmp_path / "ran")}, "run code"),
    ):
        torch.save(content, path)
        with pytest.raises(RhythmSplitError, match=said):
            utils.load_checkpoint(path)
    assert not (tmp_path / "ran").exists()


def test_cleanup_keeps_the_latest_the_backups_and_the_best(tmp_path):
    for path in [checkpoint_path(tmp_path, step) for step in (7, 100, 130, 200, 201, 999)] + [
        tmp_path / "best.pt",
        tmp_path / "step-x.pt",
    ]:
        path.touch()
    pruned = utils.checkpoint_cleanup(tmp_path, keep_latest=2, backup_every=100)
    assert pruned == [checkpoint_path(tmp_path, step) for step in (7, 130)]
    assert len(list(tmp_path.iterdir())) == 6


def test_embedding_rows_move_by_label():
    table = 50 + torch.randn(4, 400)
    moved = utils.transfer_symbols_embedding(
        table, ["a", "José", "x", "X"], ["X", "jose", "a", "ẋ"]
    )
    assert torch.equal(moved[:3], table[[3, 1, 0]])
    assert not any(torch.equal(moved[3], row) for row in table)  # two candidates, so neither
    assert moved[3].mean() == pytest.approx(50, abs=0.3) and moved[3].std() == pytest.approx(
        1, abs=0.2
    )


@pytest.mark.parametrize("voices", [["a", "b"], ["b", "a"]])
def test_a_warm_start_reports_and_moves_voices(voices):
    old, new = (
        nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 2), nn.Linear(2, size)) for size in (1, 4)
    )
    report = utils.warm_start_model(
        new,
        old.state_dict(),
        ["1"],
        voice_axes={"0.weight": VoiceAxis(1, 1)},
        old_voices=["a", "b"],
        new_voices=voices,
    )
    assert report.loaded == ["0.weight", "0.bias"]
    assert report.left == report.missing == ["1.weight", "1.bias", "2.weight", "2.bias"]
    assert torch.equal(
        new[0].weight, old[0].weight[:, [0, 1, 2] if voices[0] == "a" else [0, 2, 1]]
    )


@pytest.mark.parametrize(
    ("losses", "stop"),
    [
        ([1.0] * 10, True),
        ([1.0] * 9, False),
        ([NAN] * 12, False),
        ([1.0] * 9 + [NAN], False),
        (list(range(21)), True),
        (list(range(30, 0, -1)), False),
    ],
)
def test_early_stopping(losses, stop):
    assert utils.check_early_stopping(losses) is stop


def test_batch_size_and_rate_without_a_gpu():
    assert utils.get_available_memory(torch.device("cpu")) > 2**20
    assert [utils.get_batch_size(free, 100, 1000) for free in (0, 3000, 10**9)] == [1, 8, 256]
    assert [utils.get_learning_rate(size, 1e-3, 16, 3e-3) for size in (4, 64, 4096)] == [
        5e-4,
        2e-3,
        3e-3,
    ]


def test_memory_is_that_of_one_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: [(8, 9), (2, 3)][device.index])
    assert utils.get_available_memory(torch.device("cuda:1")) == 2


def test_attention_figures_ignore_padding_and_expose_a_stuck_decoder():
    lengths = torch.tensor([4]), torch.tensor([4])
    diagonal, stuck = torch.full((2, 1, 6, 6), 9.0)
    diagonal[0, :4, :4], stuck[0, :4, :4] = 0.7 * torch.eye(4), torch.tensor([1.0, 0, 0, 0])
    assert [
        float(utils.calc_avgmax_attention(a, *lengths)) for a in (diagonal, stuck)
    ] == pytest.approx([0.7, 1])
    assert [float(utils.calc_attention_coverage(a, *lengths)) for a in (diagonal, stuck)] == [
        1,
        0.25,
    ]


def test_timelapse(tmp_path):
    assert utils.generate_timelapse_gif(tmp_path) is None
    for step, shade in ((10, 255), (9, 0)):
        Image.new("L", (8, 8), shade).save(tmp_path / f"step-{step}.png")
    for stray in ("notes.txt", "step-5.png"):
        (tmp_path / stray).write_text("not a picture")
    utils.generate_timelapse_gif(tmp_path)
    with Image.open(utils.generate_timelapse_gif(tmp_path)) as gif:
        assert (gif.n_frames, gif.info["duration"], gif.info["loop"]) == (2, 200, 0)
        assert gif.convert("L").getpixel((0, 0)) == 0


def test_masks_and_moves_follow_the_device():
    assert utils.get_mask_from_lengths(torch.tensor([1, 2])).tolist() == [
        [True, False],
        [True, True],
    ]
    moved = utils.to_device({"a": (torch.tensor([1]), "text")}, "meta")
    assert utils.get_mask_from_lengths(moved["a"][0], 3).is_meta and moved["a"][1] == "text"


def test_timer_means_can_be_read_twice(monkeypatch):
    timer, clock = utils.Timer(), iter([0, 1, 5, 8])
    with monkeypatch.context() as patch:
        patch.setattr(time, "perf_counter", lambda: next(clock))
        for _ in range(2):
            with timer("data"):
                pass
    assert timer.means() == timer.means() == {"data": 2}


def test_vocabulary_ids_do_not_shift(tmp_path):
    (tmp_path / "v.txt").write_text("\ufeffa\r\n\r\n# a comment\nb\na\n\\#c\n")
    vocabulary = utils.Vocabulary.from_file(tmp_path / "v.txt", pad=True, end=True)
    assert list(vocabulary) == ["<pad>", "<end>", "a", "b", "#c"]
    assert (vocabulary.pad_id, vocabulary.start_id, vocabulary.id_of("b")) == (0, None, 3)
    vocabulary.save(tmp_path / "v.txt")
    assert utils.Vocabulary.from_file(tmp_path / "v.txt").labels == vocabulary.labels
