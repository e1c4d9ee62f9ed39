import itertools
import os
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from data_loader import MultiSampler, MyCollator, Utterances, get_loader, segment_np, worker_init_fn
from rhythmsplit.config import CorpusSettings
from rhythmsplit.corpus.manifest import read_manifest
from rhythmsplit.data import utterances as arrays
from rhythmsplit.data.loader import StepSampler, choose_validation, validation_batches
from rhythmsplit.data.store import FeatureStore
from rhythmsplit.data.utterances import Draw
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.utils.parallel import Ranks


def changed(config, section, **values):
    return replace(config, **{section: replace(getattr(config, section), **values)})


def manifest(config):
    return read_manifest(Path(config.out, "manifest.jsonl"))


def take(iterable, count):
    return list(itertools.islice(iterable, count))


def equal(first, second):
    return all(
        torch.equal(a, b)
        for x, y in zip(first, second, strict=True)
        for a, b in zip([*x[:-1], *x.extras.values()], [*y[:-1], *y.extras.values()], strict=True)
    )


def test_a_batch_has_the_named_fields(prepared):
    batch = next(iter(get_loader(prepared, batch_size=7)))  # more items than speakers
    assert batch.sp_real.shape == (7, 65, 80) and batch.cep_real.shape == (7, 65, 14)
    assert 0 <= batch.sp_real.min() < batch.sp_real.max() <= 1
    assert batch.cd_real.dtype == torch.float32 and batch.spk_emb.sum(dim=1).eq(1).all()
    assert batch.num_rep.sum(dim=1).eq(batch.len_real).all()
    assert batch.len_short_sync.eq((batch.num_rep_sync > 0).sum(dim=1)).all()


def test_batches_are_the_same_from_memory_disk_workers_and_any_step(prepared):
    assert isinstance(Utterances(prepared).arrays, arrays.SharedArrays)
    expected = take(get_loader(prepared), 5)
    assert equal(expected, take(get_loader(changed(prepared, "loader", memory_budget_gb=0)), 5))
    assert equal(expected, take(get_loader(changed(prepared, "loader", num_workers=2)), 5))
    assert equal(expected[3:], take(get_loader(prepared, start=3), 2))
    assert not equal(expected, take(get_loader(replace(prepared, seed=1)), 5))


def test_small_shared_memory_means_disk(prepared, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert isinstance(Utterances(prepared).arrays, FeatureStore)


def die(*_):
    os._exit(1)


def test_a_dead_loading_process_is_an_error(prepared, monkeypatch):
    monkeypatch.setattr(arrays, "_load_into", die)
    with pytest.raises(RhythmSplitError, match="process died"):
        Utterances(prepared)


def test_items_come_from_all_of_a_speakers_files_and_are_seeded(prepared):
    config = changed(prepared, "loader", max_len_pad=1000)  # Every clip is shorter than the crop.
    data, twin = Utterances(config), Utterances(config)
    lengths = [len(data[0]["sp_real"]) for _ in range(80)]
    assert len(data) == 3 and set(lengths) == set(data.lengths[data.speakers == 0])
    assert lengths[:9] == [len(twin[0]["sp_real"]) for _ in range(9)]
    assert len(Utterances(changed(config, "loader", index_by="utterance"))) == len(data.lengths)


def test_workers_draw_differently(prepared):
    loader = torch.utils.data.DataLoader(
        Utterances(prepared), None, sampler=[0, 0], num_workers=2, worker_init_fn=worker_init_fn
    )
    first, second = loader
    assert not torch.equal(first["sp_real"], second["sp_real"])


@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=4),
    st.integers(2, 40),
    st.booleans(),
    st.integers(1, 4),
)
def test_collation_always_keeps_a_stop_frame(lengths, max_len_pad, fixed, reduction):
    items = []
    for length in lengths:
        frames = np.random.default_rng(length).random((length, 3), np.float32) + 1
        num_rep, num_rep_sync = segment_np(frames, q=1.2)  # nearly twice as many entries as frames
        items.append(
            dict.fromkeys(("sp_real", "cep_real", "cd_real"), frames)
            | {
                "num_rep": num_rep,
                "num_rep_sync": num_rep_sync,
                "spk_emb": np.ones(1),
                "speaker": 0,
                "loss_weight": 1.0,
                "extras": {},
            }
        )
    batch = MyCollator(max_len_pad, fixed, reduction)(items)
    width = batch.sp_real.shape[1]
    assert 0 <= width - (max_len_pad if fixed else batch.len_real.max() + 1) < reduction
    assert width % reduction == 0 and batch.len_real.max() <= min(max_len_pad, width - 1)
    assert (batch.sp_real[..., 0] > 0).sum(dim=1).eq(batch.len_real).all()
    for reps, counts in (
        (batch.num_rep, batch.len_short),
        (batch.num_rep_sync, batch.len_short_sync),
    ):
        assert reps.sum(dim=1).eq(batch.len_real).all() and counts.max() < reps.shape[1]


def test_multi_sampler():
    sampler = MultiSampler(5, 3, shuffle=True)
    assert len(sampler) == 15
    first, second = list(sampler), list(sampler)
    assert Counter(first) == dict.fromkeys(range(5), 3) and first != second
    assert list(MultiSampler(2, 2)) == [0, 1, 0, 1]


def shares(prepared, steps, **data):
    """For each step, how many of its 10 items come from the second corpus, which is one voice."""
    utterances = [replace(u, corpus=int(u.speaker == "low")) for u in manifest(prepared)]
    data = Utterances(
        changed(changed(prepared, "data", **data), "loader", memory_budget_gb=0), utterances
    )
    return [
        sum(data.corpora[draw.utterance] for draw in batch)
        for batch in take(StepSampler(data, 10, 0, Ranks()), steps)
    ]


def test_corpus_weights_and_the_first_phase(prepared):
    corpora = CorpusSettings("big", weight=99), CorpusSettings("small", weight=1)
    assert sum(shares(prepared, 50, corpora=corpora)) == 5
    assert shares(prepared, 4, corpora=corpora, first_phase_steps=3) == [5, 5, 5, 0]
    assert shares(
        prepared, 3, corpora=corpora, first_phase_steps=2, first_phase_corpus="small"
    ) == [10, 10, 0]


def test_buckets_hold_similar_lengths_in_shuffled_order(prepared):
    def lengths(bucket_batches):
        data = Utterances(
            changed(prepared, "loader", bucket_batches=bucket_batches, memory_budget_gb=0)
        )
        return np.array(
            [
                [data.lengths[d.utterance] for d in batch]
                for batch in take(StepSampler(data, 4, 0, Ranks()), 10)
            ]
        )

    assert np.ptp(lengths(10), axis=1).mean() < np.ptp(lengths(1), axis=1).mean() / 3
    assert (np.diff(lengths(10)[:, 0]) < 0).any()


def test_validation_is_fixed_held_out_and_covers_every_voice(prepared):
    held_out = choose_validation(manifest(prepared), 1)
    data = Utterances(prepared)
    assert {u.speaker for u in held_out} == {"low", "mid", "high"}
    assert not {u.id for u in held_out} & {
        f"{data.voices[s]}/{n.decode()}" for s, n in zip(data.speakers, data.names, strict=True)
    }
    other = Utterances(changed(replace(prepared, seed=5), "train", batch_size=2))
    assert equal(validation_batches(data, held_out), validation_batches(other, held_out))


def test_a_damaged_feature_file_is_named_and_kept(prepared, tmp_path):
    store = shutil.copytree(f"{prepared.out}/features", tmp_path / "store")
    data = Utterances(
        changed(changed(prepared, "features", store=str(store)), "loader", memory_budget_gb=0)
    )
    path = store / f"mel/{data.voices[0]}/{data.names[0].decode()}.npy"
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(RhythmSplitError, match=f"{path.name}: .* damaged"):
        data[Draw(0, 0)]
    assert path.exists()
