"""The exported model: safetensors and JSON, which alone are enough to convert."""

import hashlib
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from rhythmsplit import registry
from rhythmsplit.analysis.analysis import Teacher
from rhythmsplit.analysis.teachers import TeacherSetup
from rhythmsplit.config import CONVERSION_KEYS, Config, Precision
from rhythmsplit.config_file import config_to_dict, flatten, with_values
from rhythmsplit.config_inert import warn_of_inert
from rhythmsplit.errors import (
    ConfigError,
    DamagedError,
    PluginError,
    RhythmSplitError,
    UnknownPartError,
    first_line,
)
from rhythmsplit.legacy import upgraded_model
from rhythmsplit.models.base import Model, Sizes
from rhythmsplit.models.records import from_record, to_record
from rhythmsplit.models.registry import check_parts, resolve_model
from rhythmsplit.pretrained import locate
from rhythmsplit.rhythm.profiles import CorpusProfile
from rhythmsplit.utils.files import as_path, atomic_path, read_versioned_json, write_json

MODEL_VERSION = 3
SSL_SPEC = {"model": str, "layer": int, "revision": str}
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"

ADVICE = "Copy it again, or run its training command again to export it afresh."


@dataclass
class Bundle:
    name: str  # in the registry
    model: Model
    voices: list[str]  # that `model` was trained on, in its order
    teacher: dict[str, Any] = field(default_factory=lambda: {"name": "cepstrum"})
    profile: CorpusProfile | None = None  # An imported model has none.
    about: dict[str, Any] = field(default_factory=dict)
    # Models that serve this one: "teacher" (SEA), "vocoder" and "labeller".
    parts: dict[str, "Bundle"] = field(default_factory=dict)
    # Voices added after training, each with a decoder of its own.
    enrolled: list["Bundle"] = field(default_factory=list)
    settings: Config = field(default_factory=Config)  # Only its CONVERSION_KEYS count.

    def with_settings(self, replacements: Mapping[str, Any]) -> "Bundle":
        """Replace settings that act only when converting. The models are changed in place."""
        own = {
            key.removeprefix("model."): value
            for key, value in replacements.items()
            if key.startswith("model.")
        }
        settings = with_values(self.settings, replacements)
        for key in replacements:
            is_live = key.startswith(CONVERSION_KEYS) and key != "segmentation.units"
            if not (is_live or key.removeprefix("model.") in self.model.CONVERSION_SETTINGS):
                raise ConfigError(f"{key} does not act when converting. Train with it instead.")
        warn_of_inert(replacements, settings)
        for owner in (self, *self.enrolled) if own else ():
            values = {"name": self.name, **config_to_dict(owner.model.settings), **own}
            owner.model.settings = resolve_model(values)[2]
        profile = self.profile
        if profile:
            price = settings.segmentation.boundary_price / self.settings.segmentation.boundary_price
            codebook = replace(
                profile.codebook, boundary_cost=price * profile.codebook.boundary_cost
            )
            profile = replace(profile, codebook=codebook)
        parts = dict(self.parts)
        if "segmentation.labeller" in replacements:
            parts["labeller"] = load_part(settings.segmentation.labeller, "labeller")
        return replace(self, settings=check_parts(settings), profile=profile, parts=parts)

    def make_teacher(self, device: torch.device, precision: Precision = "auto") -> Teacher:
        return make_teacher(self.teacher, self.parts.get("teacher"), device, precision)


def make_teacher(
    spec: dict[str, Any], sea: Bundle | None, device: torch.device, precision: Precision
) -> Teacher:
    kind = registry.find("teacher", spec["name"])
    if not hasattr(kind, "from_setup"):
        return kind()
    return kind.from_setup(TeacherSetup(spec, device, precision, sea.model if sea else None))


def find_model_folder(path: Path) -> Path | None:
    """A run's exported model, or `path` if it is one. An export cut short leaves the old one."""
    places = (path / "model", path, path / "model.old")
    if path.name in (DESCRIPTION, WEIGHTS):
        places = (path.parent,)  # type: ignore[assignment]
    return next((place for place in places if (place / DESCRIPTION).is_file()), None)


def save_bundle(bundle: Bundle, folder: Path) -> None:
    """Write to a new folder and swap it in, so that a crash never leaves a mixture."""
    arrays: dict[str, np.ndarray] = {}
    description = _describe(bundle, arrays, "")
    weights = safetensors.numpy.save(arrays)
    new, old = folder.with_name(f"{folder.name}.new"), folder.with_name(f"{folder.name}.old")
    shutil.rmtree(new, ignore_errors=True)
    with atomic_path(new / WEIGHTS, durable=True) as scratch:
        scratch.write_bytes(weights)
    write_json(
        new / DESCRIPTION,
        {"version": MODEL_VERSION, "sha256": hashlib.sha256(weights).hexdigest(), **description},
    )
    if bundle.profile:
        bundle.profile.codebook.vocabulary.save(new / "units.txt")
    if folder.exists():
        shutil.rmtree(old, ignore_errors=True)
        folder.rename(old)
    new.rename(folder)
    shutil.rmtree(old, ignore_errors=True)


def load_bundle(path: str | Path) -> Bundle:
    """Load a run's exported model onto the CPU."""
    folder = find_model_folder(locate(as_path(path, "load")))
    if folder is None:
        if Path(path, "checkpoints").is_dir():
            raise RhythmSplitError(
                f"{path}: training has not finished. Run its command again to finish it."
            )
        raise RhythmSplitError(
            f"{path}: no exported model here. Give a run folder that training wrote."
        )
    description = read_versioned_json(folder / DESCRIPTION, MODEL_VERSION, "model", ADVICE)
    try:
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != description["sha256"]:
            raise ValueError(f"{WEIGHTS} does not match its checksum")
        return _rebuild(description, safetensors.numpy.load(weights), "")
    except UnknownPartError as error:
        raise UnknownPartError(f"{path}: it needs a part that is not loaded. {error}") from None
    except PluginError:
        raise
    except Exception as error:  # Damaged content can raise almost anything.
        raise DamagedError(
            f"{folder}: the model is damaged ({first_line(error)}). {ADVICE}"
        ) from None


def load_part(path: str | Path, name: str) -> Bundle:
    """The model called `name` that a run holds, as its own or as one of its parts."""
    bundle = load_bundle(locate(path))
    for found in (bundle, *bundle.parts.values()):
        if found.name == name:
            return Bundle(found.name, found.model, found.voices)
    raise RhythmSplitError(f"{path}: it holds no {name} model. Give a run that trained one.")


def conversion_settings(config: Config) -> dict[str, Any]:
    settings = flatten(config_to_dict(config))
    return {key: settings[key] for key in settings if key.startswith(CONVERSION_KEYS)}


def _describe(bundle: Bundle, arrays: dict[str, np.ndarray], prefix: str) -> dict[str, Any]:
    arrays |= bundle.model.arrays(f"{prefix}weights.")
    return {
        "model": {"name": bundle.name, **config_to_dict(bundle.model.settings)},
        "settings": conversion_settings(bundle.settings) if bundle.profile else {},
        "sizes": asdict(bundle.model.sizes),
        "voices": bundle.voices,
        "teacher": bundle.teacher,
        "about": bundle.about,
        "parts": {
            name: _describe(part, arrays, f"{prefix}{name}.") for name, part in bundle.parts.items()
        },
        "enrolled": [
            _describe(part, arrays, f"{prefix}enrolled.{n}.")
            for n, part in enumerate(bundle.enrolled)
        ],
        "profile": to_record(bundle.profile, arrays),
    }


def _rebuild(description: dict[str, Any], arrays: dict[str, np.ndarray], prefix: str) -> Bundle:
    description = upgraded_model(description)
    assumed = registry.find("model", description["model"]["name"], "model.name").ASSUMED_SETTINGS
    name, kind, settings = resolve_model(assumed | description["model"])
    own = f"{prefix}weights."
    weights = {
        key.removeprefix(own): torch.tensor(array)
        for key, array in arrays.items()
        if key.startswith(own)
    }
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ValueError("its weights hold NaN")
    with torch.random.fork_rng(devices=[]):  # Loading must not disturb the caller's random stream.
        model = kind(settings, Sizes(**description["sizes"]))
    model.load_state_dict(model.training_weights() | weights)
    teacher = dict(description["teacher"])
    registry.check("teacher", teacher["name"])
    if teacher["name"] == "ssl":
        teacher |= {key: kind(teacher[key]) for key, kind in SSL_SPEC.items()}
    return Bundle(
        name,
        model.eval().requires_grad_(False),
        list(map(str, description["voices"])),
        teacher,
        description["profile"] and from_record(CorpusProfile, description["profile"], arrays),
        dict(description["about"]),
        {
            key: _rebuild(part, arrays, f"{prefix}{key}.")
            for key, part in description["parts"].items()
        },
        [
            _rebuild(part, arrays, f"{prefix}enrolled.{n}.")
            for n, part in enumerate(description["enrolled"])
        ],
        check_parts(with_values(Config(), description["settings"])),
    )
