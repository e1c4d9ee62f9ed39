"""The guards for GPUs, tested on what a CPU can show of them."""

import gc
import threading
import weakref

import pytest
import torch
from torch import nn

from rhythmsplit.config import TrainSettings
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.models.base import ParameterGroup
from rhythmsplit.models.layers import LstmDecoder
from rhythmsplit.models.speechsplit.networks import BottleneckEncoder
from rhythmsplit.training.optimiser import Optimiser
from rhythmsplit.training.solver import fit_batch_size
from rhythmsplit.utils import parallel
from rhythmsplit.utils.devices import choose_device, choose_dtype, choose_teacher_dtype


@pytest.mark.parametrize(
    "layer", [LstmDecoder(16, 8, 1, 4, True), BottleneckEncoder(16, 16, 1, 4, 1, 2)]
)
def test_an_lstm_runs_with_autocast_off(layer):
    seen = []
    layer.lstm.register_forward_pre_hook(
        lambda _, given: seen.append((torch.is_autocast_enabled("cpu"), given[0].dtype))
    )
    with torch.autocast("cpu", torch.bfloat16):
        layer(torch.randn(2, 6, 16, dtype=torch.bfloat16))
    assert seen == [(False, torch.float32)]


@pytest.mark.parametrize(
    ("name", "features", "training", "teacher"),
    [
        ("Intel Xeon", "avx2 avx512_bf16 amx_bf16", torch.bfloat16, torch.bfloat16),
        ("Intel Xeon", "avx2 avx512_bf16", torch.float32, torch.int8),
        ("AMD EPYC", "avx2 avx512_bf16", torch.bfloat16, torch.int8),
        ("AMD EPYC", "avx2", torch.float32, torch.int8),
        ("Apple M2", "", torch.float32, torch.float32),
    ],
)
def test_each_cpu_gets_its_fastest_precision(monkeypatch, name, features, training, teacher):
    capabilities = {"cpu_name": name, **dict.fromkeys(features.split(), True)}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    cpu = torch.device("cpu")
    assert (choose_dtype(cpu), choose_teacher_dtype(cpu)) == (training, teacher)


@pytest.fixture
def mac(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(parallel, "ONE_THREAD", threading.Event())


def test_once_mps_is_chosen_all_work_stays_on_one_thread(mac):
    def threads():
        return set(parallel.thread_map(lambda _: threading.current_thread(), range(9), workers=3))

    assert threading.current_thread() not in threads()
    assert choose_device().type == "mps" and threads() == {threading.current_thread()}


def test_torchrun_on_a_mac_takes_the_cpu(mac, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert choose_device().type == "cpu"
    with pytest.raises(RhythmSplitError, match="device=cpu"):
        choose_device("mps")


@pytest.mark.parametrize(
    ("capability", "chosen"), [((6, 1), "cpu"), ((7, 0), "cpu"), ((8, 9), "cuda")]
)
def test_auto_takes_only_a_gpu_that_torch_has_kernels_for(monkeypatch, capability, chosen):
    current = []
    for name, stand_in in {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "get_device_capability": lambda _: capability,
        "get_arch_list": lambda: ["sm_75", "sm_86", "sm_100", "compute_120"],
        "set_device": current.append,
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert choose_device().type == chosen
    assert choose_device("cuda:1") == current[-1] == torch.device("cuda:1")


def test_overflows_count_as_skipped_only_once_the_scale_is_down():
    weight = nn.Parameter(torch.ones(1))
    optimiser = Optimiser(
        [ParameterGroup([weight])], TrainSettings(), torch.device("cpu"), torch.float16
    )
    counts = []
    for _ in range(19):
        optimiser.backward(weight.sum() * torch.inf)
        optimiser.step(0.1)
        counts.append(optimiser.read_skips()[1])
    assert counts == [0] * 16 + [1, 2, 3] and weight.item() == 1  # The scale starts at 2 ** 16.


def test_measuring_a_batch_frees_its_graph():
    outputs = []

    class Squashing(nn.Linear):
        device = torch.device("cpu")

        def stages(self):
            return {"main": 1}

        def forward(self, batch, stage):
            outputs.append(weakref.ref(output := super().forward(batch).sigmoid()))
            return {"loss": output.sum()}

    fit_batch_size(Squashing(4, 4), torch.ones(1, 4))
    gc.collect()
    assert outputs[0]() is None
