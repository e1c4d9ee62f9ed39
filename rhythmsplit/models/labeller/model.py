"""The labeller as a model that the Solver trains. `analysis.labeller` runs what it exports."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rhythmsplit.analysis.labeller import BANDS, DILATIONS, PHONES
from rhythmsplit.config import Amount, Width
from rhythmsplit.data.collator import Batch
from rhythmsplit.data.needs import Needs
from rhythmsplit.features.makers import Maker
from rhythmsplit.features.waves import wave_maker
from rhythmsplit.models.base import Model, ParameterGroup, Sizes, Validation, weighted_mean
from rhythmsplit.models.labeller.examples import IGNORED, add_example
from rhythmsplit.models.labeller.targets import ALLOWED, marks_maker
from rhythmsplit.models.masks import masked_mean


@dataclass(frozen=True)
class LabellerSettings:
    width: Width = 132
    boundary_weight: Amount = 4.0
    nucleus_weight: Amount = 12.0
    labels: str = ""  # their folder, if they do not lie beside the recordings


def _convolve(layer: nn.Module, values: Tensor, dilation: int) -> Tensor:
    """A linear layer over three taps. As a channels-last image, nothing has to be copied."""
    assert isinstance(layer, nn.Linear)
    weight = layer.weight.unflatten(1, (1, 3, -1)).permute(0, 3, 1, 2)
    image = values[:, None].permute(0, 3, 1, 2)
    if not values.is_cpu:  # Channels last gives wrong results on MPS (pytorch issue 192212).
        weight, image = weight.contiguous(), image.contiguous()
    return functional.conv2d(image, weight, layer.bias, 1, (0, dilation), dilation)[:, :, 0].mT


def _normalised(hidden: Tensor) -> Tensor:
    return functional.layer_norm(hidden, hidden.shape[-1:])


class LabellerModel(Model):
    Settings = LabellerSettings
    HAS_VOICES = False
    allowed: Tensor

    def __init__(self, settings: LabellerSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.input = nn.Linear(6 * BANDS, settings.width)
        self.layers = nn.ModuleList(
            nn.Linear(3 * settings.width, settings.width) for _ in DILATIONS
        )
        self.output = nn.Linear(settings.width, 2 + len(PHONES))
        self.output.bias.data[:2] = -2.5  # Boundaries and nuclei are rare.
        self.register_buffer("allowed", torch.tensor(ALLOWED), persistent=False)

    @classmethod
    def needs(cls, settings: LabellerSettings) -> Needs:
        return Needs(kinds=("wave", "marks"), codes=False, prepare=add_example)

    @classmethod
    def makers(cls, settings: LabellerSettings) -> list[Maker]:
        return [wave_maker(), marks_maker(settings.labels)]

    def parameter_groups(self, stage: str) -> list[ParameterGroup]:
        inner = [*self.input.parameters(), *self.layers.parameters()]
        matrices = [weight for weight in inner if weight.ndim == 2]
        return [ParameterGroup(self.trainable(stage), matrices=matrices)]

    def logits(self, inputs: Tensor) -> Tensor:
        """(batch, steps, 2 + phones): a boundary's, a nucleus's, and each phone's."""
        hidden = _convolve(self.input, inputs, 1)
        for layer, dilation in zip(self.layers, DILATIONS, strict=True):
            hidden = hidden + _convolve(layer, _normalised(hidden), dilation).relu()
        return self.output(_normalised(hidden)).float()

    def _losses(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        logits, labels = self.logits(batch.extras["inputs"]), batch.extras["labels"].long()
        phones, is_real = logits[..., 2:], labels != IGNORED
        wrong = phones.logsumexp(dim=-1) - phones.masked_fill(
            ~self.allowed[labels], -1e4
        ).logsumexp(dim=-1)
        events = functional.binary_cross_entropy_with_logits(
            logits[..., :2], batch.extras["events"], reduction="none"
        )
        parts = {"phones": wrong, "boundary": events[..., 0], "nucleus": events[..., 1]}
        parts["loss"] = (
            wrong
            + self.settings.boundary_weight * events[..., 0]
            + self.settings.nucleus_weight * events[..., 1]
        )
        return logits, {
            name: weighted_mean(masked_mean(part, is_real), batch) for name, part in parts.items()
        }

    def forward(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        return self._losses(batch)[1]

    def validate(self, batch: Batch, stage: str) -> Validation:
        logits, figures = self._losses(batch)
        pictures = {
            "spectra": batch.extras["inputs"][0, :, :BANDS],
            "real": batch.extras["events"][0],
        }
        return Validation(figures, pictures | {"predicted": logits[0, :, :2].sigmoid()})

    def arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        """In 16 bits, which keeps the export under a megabyte."""
        return {name: array.astype(np.float16) for name, array in super().arrays(prefix).items()}
