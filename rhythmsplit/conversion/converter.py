"""The Converter, whose verbs take recordings apart and convert them."""

from collections.abc import Mapping
from copy import copy
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rhythmsplit import registry
from rhythmsplit.analysis.analyser import Analyser
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.labeller import PHONES, STEP_S, Labeller
from rhythmsplit.audio import world
from rhythmsplit.audio.files import Audio
from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE, resample
from rhythmsplit.audio.mel import griffin_lim
from rhythmsplit.config import Config, Precision
from rhythmsplit.config_file import with_conversion_settings
from rhythmsplit.conversion.job import Job
from rhythmsplit.conversion.planner import CANNOT_EDIT
from rhythmsplit.conversion.renderers.base import Renderer, Setup
from rhythmsplit.conversion.request import Request
from rhythmsplit.conversion.result import Conversion
from rhythmsplit.conversion.voices import Voices
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.options import Options, Target
from rhythmsplit.pretrained import BASE
from rhythmsplit.prosody.rhythm_models import RhythmModel
from rhythmsplit.prosody.tempo import TimingNorms
from rhythmsplit.registry import Abilities


class Track(NamedTuple):
    times_s: np.ndarray  # (rows,) the middle of each row
    values: np.ndarray  # (rows,) or (rows, channels)
    columns: tuple[str, ...] = ()  # where the channels have names


class Converter:
    """Made by `rhythmsplit.load`. Its `audio` is a path, a file's bytes, or (samples, rate).

    With no run it needs neither torch nor a download, and changes everything but timbre. The base
    model is loaded when a reference's timbre is first asked for.
    """

    def __init__(
        self,
        run: str | Path | None = None,
        device: str = "auto",
        precision: Precision = "auto",
        vocoder: str | Path = "",
        vocoder_config: str | Path = "",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self._base = cache(partial(Converter, BASE, device, precision, settings=settings))
        self._again = partial(Converter, run, device, precision, vocoder, vocoder_config, settings)
        self.bundle: Any = None
        self.known_voices: Voices | None = None
        self.abilities, setup = Abilities(), None
        if run is None:
            self.analyser = Analyser(None, None, with_conversion_settings(Config(), settings or {}))
            norms: TimingNorms | None = TimingNorms()
        else:
            setup = self._load(run, device, precision, vocoder, vocoder_config, settings or {})
            profile = setup.bundle.profile
            norms = profile.norms if profile else None
        config = self.analyser.settings
        kind = registry.find("rhythm model", config.rhythm.model, "rhythm.model")
        self.rhythm_model: RhythmModel | None = kind(config.rhythm, norms) if norms else None
        self.retimer: Renderer = registry.find("renderer", config.conversion.retimer)(setup)

    def _load(
        self,
        run: str | Path,
        device: str,
        precision: Precision,
        vocoder: str | Path,
        vocoder_config: str | Path,
        settings: Mapping[str, Any],
    ) -> Setup:
        from rhythmsplit.models.base import find_renderer  # These import torch.
        from rhythmsplit.models.bundle import load_bundle
        from rhythmsplit.utils.devices import choose_device

        self.bundle = bundle = load_bundle(run).with_settings(settings)
        self.device, model = choose_device(device), bundle.model
        renderer = find_renderer(type(model), model.settings, bundle.settings)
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
        codebook = bundle.profile.codebook if bundle.profile else None
        self.analyser = Analyser(self.teacher, codebook, bundle.settings, labeller)
        self.known_voices = Voices(bundle, self.abilities)
        setup = Setup(bundle, self.analyser, self.device, vocoder, vocoder_config)
        self.renderer: Renderer = renderer(setup)
        return setup

    @property
    def voices(self) -> list[str]:
        return list(self.known_voices.names) if self.known_voices else []

    def styles(self, voice: str) -> list[str]:
        return self.known_voices.styles(voice) if self.known_voices else []

    def convert(
        self,
        audio: Audio | Analysis,
        to: Target = None,
        *,
        sample_rate: int | None = None,
        codes: np.ndarray | None = None,
        **options: Any,
    ) -> Conversion:
        """Convert a recording of any length, or its analysis.

        Args:
            audio: the source.
            to: a trained or enrolled voice, or a blend such as {"anna": 0.7, "ben": 0.3}.
            sample_rate: of `audio`, if that is a bare array.
            codes: (frames, channels), for a model trained on the user's own.
            **options: the fields of `Options`.
        """
        return self.prepare(to, **options).convert(_with_rate(audio, sample_rate), codes)

    def prepare(self, to: Target = None, **options: Any) -> Job:
        """Check the options and analyse any reference once, for converting many recordings."""
        asked = Options(to, **options)
        takes_timbre = asked.reference is not None and (
            asked.aspects is None or "timbre" in asked.aspects
        )
        if takes_timbre and not (self.bundle or asked.names_a_voice):
            return self._base().prepare(to, **options)
        request = Request.of(asked, self.analyser, self.rhythm_model, self.known_voices)
        renderer = self.retimer if request.keeps_samples else self.renderer
        return Job(request, self.analyser, self.rhythm_model, renderer)

    def analyse(
        self, audio: Audio, *, sample_rate: int | None = None, codes: np.ndarray | None = None
    ) -> Analysis:
        """Take a recording apart, whole and in memory, to look at it or to edit it."""
        return self.analyser.whole(_with_rate(audio, sample_rate), codes)

    def synthesise(self, analysis: Analysis, to: Target = None) -> Conversion:
        """Speak an analysis with its `durations_s` and `f0_hz`, in `to`'s timbre or its own."""
        if not self.abilities.follows_plan:
            raise RhythmSplitError(CANNOT_EDIT)
        return self.convert(analysis.edit(), to, aspects=None if to is None else "timbre")

    def arrays(self, audio: Audio | Analysis) -> dict[str, Track]:
        """F0 and the labeller's probabilities; with a model, its codes and its own arrays."""
        analysis = (
            self.analyser.adopted(audio) if isinstance(audio, Analysis) else self.analyse(audio)
        )
        labelled = analysis.probabilities
        frames_s = FRAME_S * np.arange(analysis.num_frames)
        steps_s = STEP_S * np.arange(len(labelled.phones))
        tracks = {
            "f0_hz": Track(frames_s, analysis.f0),
            "phones": Track(steps_s, labelled.phones, tuple(PHONES)),
            "boundary": Track(steps_s, labelled.boundary),
            "nucleus": Track(steps_s, labelled.nucleus),
        }
        if self.bundle:
            tracks["codes"] = Track(frames_s, analysis.codes)
            middle_s = np.array([len(analysis.wave) / SAMPLE_RATE / 2])
            for name, tensor in self.bundle.model.representations(analysis).items():
                values = tensor.float().cpu().numpy()
                tracks[name] = (
                    Track(frames_s, values) if values.ndim > 1 else Track(middle_s, values[None])
                )
        return tracks

    def decode(self, codes: Mapping[str, Any], to: str) -> np.ndarray:
        """A 16 kHz wave of a voice, from the model's own codes, which may be swapped or edited.

        Args:
            codes: `content`, and any `rhythm` and `pitch`, as `arrays` gives them or as arrays.
            to: one of its voices.
        """
        import torch

        if not (self.known_voices and hasattr(model := self.bundle.model, "decode_codes")):
            raise RhythmSplitError("This model cannot decode codes. Load a run that has its own.")
        voice, wanted = self.known_voices.known(to), self.arrays((np.zeros(4096), SAMPLE_RATE))
        arrays = {}
        for name in wanted.keys() & {"content", "rhythm", "pitch"}:
            given, width = codes.get(name), wanted[name].values.shape[1]
            arrays[name] = values = np.asarray(getattr(given, "values", given), np.float32)
            if values.shape[1:] != (width,) or not len(values) or not np.isfinite(values).all():
                raise RhythmSplitError(f"Give the {name} code as (frames, {width}) finite numbers.")
        with torch.inference_mode():
            decoded = model.decode_codes(arrays, voice.timbre or voice.row)
        if isinstance(decoded, world.WorldFrames):
            return world.synthesise(decoded)
        if decoded.ndim == 2:
            return self.vocode(decoded)
        return resample(decoded, self.abilities.sample_rate, SAMPLE_RATE)

    def untrained(self) -> "Converter":
        """A control: the same run, whose network has random weights."""
        import torch

        model = (other := self._again()).bundle.model
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            fresh = type(model)(model.settings, model.sizes)
        model.load_state_dict(dict(fresh.named_parameters()), strict=False)
        return other

    def vocode(self, mel: np.ndarray) -> np.ndarray:
        """A 16 kHz wave from a (frames, 80) mel."""

        return getattr(self.renderer, "vocode", griffin_lim)(mel)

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


def _with_rate(audio: Any, sample_rate: int | None) -> Any:
    return (audio, sample_rate) if sample_rate and isinstance(audio, np.ndarray) else audio
