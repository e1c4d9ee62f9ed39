"""WORLD's envelope and aperiodicity as a training target."""

import numpy as np
import torch
from torch import Tensor

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio import world
from rhythmsplit.data.collator import Batch
from rhythmsplit.models.base import Model, Sizes, Validation

WORLD_KINDS = ("envelope", "aperiodicity")
WORLD_SIZE = world.ENVELOPE_SIZE + world.APERIODICITY_SIZE


class WorldPredictor(Model):
    """A model whose output is standardised envelope coefficients, then the aperiodicity."""

    envelope_moments: Tensor
    aperiodicity_moments: Tensor

    def __init__(self, settings: object, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.add_moments("envelope", world.ENVELOPE_SIZE)
        self.add_moments("aperiodicity", world.APERIODICITY_SIZE)

    def _moments(self) -> Tensor:
        return torch.cat([self.envelope_moments, self.aperiodicity_moments], dim=1)

    def standardise(self, envelope: Tensor, aperiodicity: Tensor) -> Tensor:
        mean, deviation = self._moments()
        return (torch.cat([envelope, aperiodicity], dim=-1) - mean) / deviation

    def envelope_of(self, output: Tensor) -> Tensor:
        """WORLD's 60 coefficients, from the standardised output."""
        mean, deviation = self.envelope_moments
        return output[..., : len(mean)].float() * deviation + mean

    def target_from(self, clip: Analysis) -> Tensor:
        """(frames, 61): the output that would reproduce a recording."""
        return self.standardise(self.tensor(clip.envelope), self.tensor(clip.aperiodicity))[0]

    def target_of(self, batch: Batch) -> Tensor:
        return self.standardise(batch.extras["envelope"], batch.extras["aperiodicity"])

    def frame_error(self, output: Tensor, target: Tensor) -> Tensor:
        """(batch, frames): L1, each coefficient weighted by the root of its deviation."""
        weights = self.envelope_moments[1].sqrt()
        weights = torch.cat([weights, weights[1:2] / 2])  # The aperiodicity is in other units.
        return ((output - target).abs() * (weights / weights.sum())).sum(dim=-1)

    def to_world(self, output: Tensor, f0_hz: np.ndarray, widening: float) -> world.WorldFrames:
        """One item's (frames, 61) output as WORLD frames.

        Regression blurs formants, so all but the level and the tilt are widened about their mean.
        """
        mean, deviation = self._moments()
        values = (output * deviation + mean).cpu().numpy()
        envelope, detail = values[:, : world.ENVELOPE_SIZE], values[:, 2 : world.ENVELOPE_SIZE]
        detail += (widening - 1) * (detail - detail.mean(axis=0))
        return world.WorldFrames(f0_hz, envelope, values[:, world.ENVELOPE_SIZE :])

    def show(self, figures: dict[str, Tensor], output: Tensor, batch: Batch) -> Validation:
        """The figures, with the first item's real and predicted log spectra and its sound."""
        mean, deviation = self.envelope_moments
        basis = self.tensor(world.envelope_basis()[:, ::4])[0]
        real = batch.extras["envelope"][0]
        predicted = output[0, :, : world.ENVELOPE_SIZE] * deviation + mean
        length = batch.len_real[0]
        f0_hz = batch.extras["f0"][0, :length].cpu().numpy()
        with torch.autocast(self.device.type, enabled=False):
            pictures = {"real": real[:length] @ basis, "predicted": predicted[:length] @ basis}
        return Validation(
            figures, pictures, lambda: world.synthesise(self.to_world(output[0, :length], f0_hz, 1))
        )
