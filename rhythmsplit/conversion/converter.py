"""The Converter: a loaded model, and the verbs that use it. Only it assembles the parts."""

from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rhythmsplit import registry
from rhythmsplit.analysis.analyser import Analyser
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.labeller import Labeller
from rhythmsplit.audio.reader import Audio
from rhythmsplit.config import Precision
from rhythmsplit.conversion.job import Job
from rhythmsplit.conversion.options import Options, Target
from rhythmsplit.conversion.renderers.base import Renderer, Setup
from rhythmsplit.conversion.request import Request
from rhythmsplit.conversion.result import Speech
from rhythmsplit.conversion.retimer import Retimer
from rhythmsplit.conversion.voices import Voices
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.legacy import OldConverter
from rhythmsplit.models.abilities import Abilities
from rhythmsplit.models.bundle import Bundle
from rhythmsplit.models.registry import find_renderer
from rhythmsplit.utils.devices import choose_device


class Converter(Retimer, OldConverter):
    """Made by `rhythmsplit.load(run)`."""

    def __init__(
        self,
        bundle: Bundle,
        device: str = "auto",
        precision: Precision = "auto",
        vocoder: str | Path = "",
        vocoder_config: str | Path = "",
    ) -> None:
        self.bundle, self.device = bundle, choose_device(device)
        model, profile, settings = bundle.model, bundle.profile, bundle.settings
        renderer = find_renderer(type(model), model.settings, settings)
        if renderer is None:
            option = "--method" if bundle.name == "labeller" else "--vocoder"
            raise RhythmSplitError(
                f"A {bundle.name} model converts nothing by itself. Pass its run as {option}."
            )
        self.abilities = renderer.abilities_with(type(model), model.settings)
        if vocoder and not self.abilities.needs_vocoder:
            raise RhythmSplitError(
                f"The {bundle.name} model writes no mel for a vocoder. Leave out --vocoder."
            )
        for owner in (bundle, *bundle.enrolled):
            owner.model.to(self.device)
        self.teacher = bundle.make_teacher(self.device, precision)
        own = bundle.parts.get("labeller")
        labeller = Labeller(own.model.arrays()) if own else None
        codebook = profile.codebook if profile else None
        self.analyser = Analyser(self.teacher, codebook, settings, labeller)
        rhythm_model = registry.find("rhythm model", settings.rhythm.model)
        self.rhythm_model = rhythm_model(settings.rhythm, profile.norms) if profile else None
        self.known_voices = Voices(bundle, self.abilities)
        setup = Setup(bundle, self.analyser, self.device, vocoder, vocoder_config)
        self.renderer: Renderer = renderer(setup)
        self.retimer: Renderer = registry.find("renderer", settings.conversion.retimer)(setup)

    @property
    def voices(self) -> list[str]:
        return list(self.known_voices.names)

    def styles(self, voice: str) -> list[str]:
        return self.known_voices.styles(voice)

    def with_rhythm_model(self, name: str) -> "Converter":
        """The same model, already loaded, with another rhythm model.

        One that times itself takes no plan, so its voices' rhythm is given to the recording itself.
        """
        other = copy(self)
        if self.rhythm_model:
            kind = registry.find("rhythm model", name)
            other.rhythm_model = kind(self.rhythm_model.settings, self.rhythm_model.norms)
            if not self.abilities.follows_plan:
                prosody = frozenset({"rhythm", "pitch"})
                other.abilities = Abilities(prosody, prosody, removable=())
                other.known_voices = Voices(self.bundle, other.abilities)
        return other

    def prepare(self, to: Target = None, **options: Any) -> Job:
        """Check the options and analyse any reference once, for converting many recordings."""
        request = Request.of(
            Options(to, **options), self.analyser, self.rhythm_model, self.known_voices
        )
        renderer = self.retimer if request.keeps_samples else self.renderer
        return Job(request, self.analyser, self.rhythm_model, renderer)

    def segment(
        self,
        audio: Audio,
        method: str | None = None,
        seed: int = 0,
        q: float | None = None,
        codes: np.ndarray | None = None,
    ) -> Speech:
        """A recording of any length with its segments.

        Args:
            audio: the recording.
            method: "phones", "units", "segment_np" or a plugin's; by default, the model's own.
            seed: of segment_np's draws.
            q: a fixed quantile instead of them.
            codes: (frames, channels), for a model trained on the user's own.
        """
        method = method or self.bundle.settings.rhythm.segmenter
        segmenter = registry.find("segmenter", method, "method")()
        windows = self.analyser.windows(audio, codes)
        return Speech.joined([Speech.of(one, one.cut_by(segmenter, seed, q)) for one in windows])

    def _inner_arrays(self, analysis: Analysis) -> dict[str, np.ndarray]:
        with torch.inference_mode():
            inner = self.bundle.model.representations(analysis)
        return {name: values.float().cpu().numpy() for name, values in inner.items()}

    def vocode(self, mel: np.ndarray) -> np.ndarray:
        """A 16 kHz wave from a (frames, 80) mel."""
        return self.renderer.vocode(mel)
