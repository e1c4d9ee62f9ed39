"""One update: AdamW with clipping and loss scaling, skipped when the loss is not finite.

Skipping is decided on the device, so no step waits for a GPU. It is decided from the gradients,
which all ranks share, so all ranks decide alike.
"""

from typing import Any

import torch
from torch import Tensor, nn

from rhythmsplit.config import TrainSettings
from rhythmsplit.models.base import ParameterGroup
from rhythmsplit.training.muon import Muon


class Optimiser:
    def __init__(
        self,
        groups: list[ParameterGroup],
        settings: TrainSettings,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.groups, self.settings = groups, settings
        self.adam = torch.optim.AdamW(
            [{"params": group.parameters} for group in self.groups], fused=True
        )
        self.muons = [Muon(group.matrices, dtype) for group in groups]
        self.scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
        # Steps skipped: in a row now, in the longest row since it was last read, and in all.
        self.skips = torch.zeros(3, device=device)

    def backward(self, loss: Tensor) -> None:
        # Times one, or times NaN: an infinite loss may otherwise have finite gradients.
        self.scaler.scale(loss * (1 + 0 * loss.detach())).backward()

    def step(self, learning_rate: float) -> Tensor:
        """Apply and clear the gradients. Returns their norm before clipping."""
        settings = self.settings
        for group, options in zip(self.groups, self.adam.param_groups, strict=True):
            options["lr"] = group.rate_share * learning_rate
            options["betas"] = group.beta1, settings.beta2
            options["weight_decay"] = settings.weight_decay
        self.scaler.unscale_(self.adam)
        limit = settings.clip_norm or torch.inf
        norm = torch.stack(
            [nn.utils.clip_grad_norm_(g.parameters, limit) for g in self.groups]
        ).norm()
        skipped = (~norm.isfinite()).float()
        for group, muon in zip(self.groups, self.muons, strict=True):
            muon.step(group.rate_share * learning_rate, settings.weight_decay, skipped)
        self.adam.found_inf = skipped  # type: ignore[attr-defined]  # The fused kernel honours it.
        self.adam.step()
        self.adam.zero_grad()
        # float16 overflows as a matter of course, until its scale has come down.
        skipped = skipped * (self.scaler.scale(torch.ones_like(skipped)) <= 1)
        self.scaler.update()
        in_a_row = (self.skips[0] + 1) * skipped
        self.skips = torch.stack(
            [in_a_row, self.skips[1].maximum(in_a_row), self.skips[2] + skipped]
        )
        return norm

    def read_skips(self) -> tuple[int, int]:
        """The longest row of skipped steps since the last reading, and the total."""
        _, longest, total = self.skips.tolist()
        self.skips[1] = 0
        return int(longest), int(total)

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimizer": self.adam.state_dict(),
            "momenta": [muon.momenta for muon in self.muons],
            "scaler": self.scaler.state_dict(),
            "skipped": int(self.skips[2]),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.adam.load_state_dict(state["optimizer"])
        for muon, momenta in zip(self.muons, state.get("momenta", ()), strict=False):
            for own, saved in zip(muon.momenta, momenta, strict=True):
                own.copy_(saved)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        self.skips[2] = state["skipped"]
