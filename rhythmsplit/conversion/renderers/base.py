"""What a renderer is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rhythmsplit.analysis.analyser import Analyser
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.conversion.request import Request
from rhythmsplit.conversion.result import Rendered
from rhythmsplit.prosody.plan import Plan
from rhythmsplit.registry import Abilities

if TYPE_CHECKING:
    import torch

    from rhythmsplit.models.base import Model
    from rhythmsplit.models.bundle import Bundle


@dataclass(frozen=True)
class Setup:
    bundle: "Bundle" = field(repr=False)
    analyser: Analyser
    device: "torch.device"
    vocoder: str | Path = ""
    vocoder_config: str | Path = ""


class Renderer(ABC):
    vocode: Callable[..., np.ndarray]  # in those that speak a mel

    def __init__(self, setup: Setup | None) -> None:
        """With no model loaded, only a renderer of the source's own timbre is made, from None."""
        self.setup = setup

    @classmethod
    def abilities_with(cls, model: "type[Model]", settings: Any) -> Abilities:
        """What it can do with a model of this kind, trained or not."""
        return Abilities(learns_voices=model.LEARNS_VOICES, sample_rate=model.sample_rate(settings))

    @abstractmethod
    def render(self, analysis: Analysis, plan: Plan, request: Request) -> Rendered: ...
