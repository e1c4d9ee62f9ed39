"""The exported model: safetensors and JSON, which alone are enough to convert."""

import hashlib
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from rhythmsplit.config import Precision
from rhythmsplit.errors import DamagedError, RhythmSplitError, first_line
from rhythmsplit.features.teachers import CepstrumTeacher, NpyTeacher, Teacher
from rhythmsplit.models.base import Model, Sizes
from rhythmsplit.models.registry import resolve_model
from rhythmsplit.rhythm.voices import CorpusProfile
from rhythmsplit.utils.devices import choose_teacher_dtype
from rhythmsplit.utils.files import atomic_path, read_versioned_json, write_json
from rhythmsplit.utils.records import from_record, to_record

MODEL_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
CURE = "Copy it again, or run its training command again to export it afresh."


@dataclass
class Bundle:
    name: str  # in the registry
    model: Model
    voices: list[str]  # that `model` was trained on, in its order
    teacher: dict[str, Any] = field(default_factory=lambda: {"name": "cepstrum"})
    profile: CorpusProfile | None = None  # An imported model has none.
    about: dict[str, Any] = field(default_factory=dict)
    # Models that serve this one: "teacher" (SEA) and "vocoder".
    parts: dict[str, "Bundle"] = field(default_factory=dict)
    # Voices added after training, each with a decoder of its own.
    enrolled: list["Bundle"] = field(default_factory=list)

    def make_teacher(self, device: torch.device, precision: Precision = "auto") -> Teacher:
        return make_teacher(self.teacher, self.parts.get("teacher"), device, precision)


def make_teacher(
    spec: dict[str, Any], sea: Bundle | None, device: torch.device, precision: Precision
) -> Teacher:
    if spec["name"] == "ssl":
        from rhythmsplit.features.ssl import SslTeacher

        dtype = choose_teacher_dtype(device, precision)
        return SslTeacher(spec["model"], spec["layer"], spec["revision"], device, dtype)
    if spec["name"] == "sea":
        from rhythmsplit.models.sea import Sea, SeaTeacher

        if sea is None or not isinstance(sea.model, Sea):
            raise RhythmSplitError(
                "The sea teacher needs a trained SEA model. Set sea.run to a run of one."
            )
        weights = safetensors.numpy.save(_arrays_of(sea.model, ""))
        return SeaTeacher(sea.model.to(device), hashlib.sha256(weights).hexdigest()[:16])
    return NpyTeacher() if spec["name"] == "npy" else CepstrumTeacher()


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
    folder = find_model_folder(Path(path).expanduser())
    if folder is None:
        if Path(path, "checkpoints").is_dir():
            raise RhythmSplitError(
                f"{path}: training has not finished. Run its command again to finish it."
            )
        raise RhythmSplitError(
            f"{path}: no exported model here. Give a run folder that training wrote."
        )
    description = read_versioned_json(folder / DESCRIPTION, MODEL_VERSION, "model", CURE)
    try:
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != description["sha256"]:
            raise ValueError(f"{WEIGHTS} does not match its checksum")
        return _rebuild(description, safetensors.numpy.load(weights), "")
    except (
        OSError,
        KeyError,
        TypeError,
        ValueError,
        AttributeError,
        RuntimeError,
        RhythmSplitError,
        safetensors.SafetensorError,
    ) as error:
        raise DamagedError(
            f"{folder}: the model is damaged ({first_line(error)}). {CURE}"
        ) from None


def load_part(path: str | Path, name: str) -> Bundle:
    """The model called `name` that a run holds, as its own or as one of its parts."""
    bundle = load_bundle(path)
    for found in (bundle, *bundle.parts.values()):
        if found.name == name:
            return Bundle(found.name, found.model, found.voices)
    raise RhythmSplitError(f"{path}: it holds no {name} model. Give a run that trained one.")


def _arrays_of(model: Model, prefix: str) -> dict[str, np.ndarray]:
    return {
        prefix + name: tensor.cpu().contiguous().numpy()
        for name, tensor in model.state_dict().items()
    }


def _describe(bundle: Bundle, arrays: dict[str, np.ndarray], prefix: str) -> dict[str, Any]:
    arrays |= _arrays_of(bundle.model, f"{prefix}weights.")
    return {
        "model": {"name": bundle.name, **asdict(bundle.model.settings)},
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
    name, kind, settings = resolve_model(description["model"])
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
    model.load_state_dict(weights)
    teacher = dict(description["teacher"])
    if teacher["name"] == "ssl":
        teacher |= {
            "model": str(teacher["model"]),
            "layer": int(teacher["layer"]),
            "revision": str(teacher["revision"]),
        }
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
    )
