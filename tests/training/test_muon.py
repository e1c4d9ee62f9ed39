"""Muon, inside the one optimiser."""

from copy import deepcopy

import torch

from rhythmsplit.config import TrainSettings
from rhythmsplit.models.base import ParameterGroup
from rhythmsplit.training.optimiser import Optimiser


def start():
    torch.manual_seed(0)
    layer = torch.nn.Linear(24, 8)
    group = ParameterGroup(list(layer.parameters()), matrices=[layer.weight])
    settings = TrainSettings(clip_norm=0)
    return layer, Optimiser([group], settings, torch.device("cpu"), torch.float32)


def loss_of(layer, seed):
    inputs = torch.randn(32, 24, generator=torch.Generator().manual_seed(seed))
    return (layer(inputs) - inputs[:, :8]).square().mean()


def step(layer, optimiser, seed, scale=1.0):
    optimiser.backward(scale * loss_of(layer, seed))
    optimiser.step(0.05)


def test_it_moves_a_matrix_as_torchs_does():
    (ours, optimiser), (theirs, _) = start(), start()
    decay = optimiser.settings.weight_decay
    oracle = torch.optim.Muon([theirs.weight], 0.05, decay, adjust_lr_fn="match_rms_adamw")
    first = ours.weight.detach().clone()
    for seed in range(5):
        theirs.bias.data = ours.bias.data.clone()
        step(ours, optimiser, seed)
        oracle.zero_grad()
        loss_of(theirs, seed).backward()
        oracle.step()
    # torch's works in bfloat16, which is good to a few parts in 100.
    assert (ours.weight - theirs.weight).norm() < 0.05 * (theirs.weight - first).norm()


def test_a_skipped_step_and_a_restart_change_nothing():
    (plain, optimiser), (troubled, restarted) = start(), start()
    step(plain, optimiser, 0)
    troubled.load_state_dict(plain.state_dict())
    restarted.load_state_dict(deepcopy(optimiser.state_dict()))
    step(troubled, restarted, 5, scale=float("inf"))
    step(plain, optimiser, 1)
    step(troubled, restarted, 1)
    assert torch.equal(plain.weight, troubled.weight) and torch.equal(plain.bias, troubled.bias)
