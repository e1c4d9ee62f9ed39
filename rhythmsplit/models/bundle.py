"""The exported model, which alone is enough to convert, and its description as plain values."""

import dataclasses
import hashlib
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import safetensors.numpy
import torch

from rhythmsplit import migrations, registry
from rhythmsplit.analysis.analysis import Teacher
from rhythmsplit.analysis.teachers import TeacherSetup
from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.config import CONVERSION_KEYS, Config, Precision
from rhythmsplit.config_file import config_to_dict, flatten, with_conversion_settings, with_values
from rhythmsplit.corpus.manifest import Utterance, read_manifest
from rhythmsplit.errors import (
    DamagedError,
    PluginError,
    RhythmSplitError,
    UnknownPartError,
    first_line,
)
from rhythmsplit.models.base import Model, Sizes, check_parts, resolve_model
from rhythmsplit.pretrained import locate
from rhythmsplit.prosody.rhythm_models import CorpusProfile, Prosody
from rhythmsplit.prosody.tempo import TimingNorms
from rhythmsplit.utils.files import as_path, atomic_path, read_versioned_json, write_json
from rhythmsplit.utils.run_folder import RunFolder

MODEL_VERSION = 4
SSL_SPEC = {"model": str, "layer": int, "revision": str}
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
ADVICE = "Copy it again, or run its training command again to export it afresh."
MAX_INLINE_VALUES = 128
REPLACED = ".model.replaced"  # where an exported model waits while its successor is swapped in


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
        own = _under("model.", replacements)
        settings = with_conversion_settings(
            self.settings, replacements, self.model.CONVERSION_SETTINGS
        )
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
    places = (path / "model", path, path / REPLACED, path / migrations.REPLACED_MODEL)
    if path.name in (DESCRIPTION, WEIGHTS):
        places = (path.parent,)  # type: ignore[assignment]
    return next((place for place in places if (place / DESCRIPTION).is_file()), None)


def save_bundle(bundle: Bundle, folder: Path) -> None:
    """Write to a new folder and swap it in, so that a crash never leaves a mixture."""
    arrays: dict[str, np.ndarray] = {}
    description = _describe(bundle, arrays, "")
    weights = safetensors.numpy.save(arrays)
    new, old = folder.with_name(f".{folder.name}.new"), folder.with_name(REPLACED)
    shutil.rmtree(new, ignore_errors=True)
    with atomic_path(new / WEIGHTS, durable=True) as scratch:
        scratch.write_bytes(weights)
    checksum = hashlib.sha256(weights).hexdigest()
    write_json(new / DESCRIPTION, {"version": MODEL_VERSION, "sha256": checksum, **description})
    if bundle.profile:
        bundle.profile.codebook.vocabulary.save(new / "units.txt")
    if folder.exists():
        for path in folder.iterdir():  # What the user keeps beside the weights stays there.
            if path.name not in (DESCRIPTION, WEIGHTS, "units.txt"):
                (shutil.copytree if path.is_dir() else shutil.copy2)(path, new / path.name)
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
    description = migrations.upgrade_model(description)
    name, kind, settings = resolve_model(description["model"])
    own = f"{prefix}weights."
    weights = {key: torch.tensor(array) for key, array in _under(own, arrays).items()}
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ValueError("its weights hold NaN")
    with torch.random.fork_rng(devices=[]):  # Loading must not disturb the caller's random stream.
        model = kind(settings, Sizes(**description["sizes"]))
    weights = migrations.upgrade_weights(weights, model.state_dict())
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


def to_record(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """A JSON value. Large arrays go into `arrays`, and the JSON holds their keys."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {name: to_record(item, arrays) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        if value.ndim == 1 and value.size <= MAX_INLINE_VALUES and value.dtype == np.float64:
            return value.tolist()
        key = f"array.{len(arrays)}"
        arrays[key] = np.ascontiguousarray(value)
        return key
    return value


def from_record(kind: Any, record: Any, arrays: dict[str, np.ndarray]) -> Any:
    if kind is TimingNorms:
        kind = migrations.earlier_norms(record) or kind
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = get_type_hints(kind)
        known = record.keys() & hints.keys()
        return kind(**{name: from_record(hints[name], record[name], arrays) for name in known})
    if get_origin(kind) is dict:
        return {name: from_record(get_args(kind)[1], item, arrays) for name, item in record.items()}
    if kind is np.ndarray:
        return arrays[record] if isinstance(record, str) else np.array(record, np.float64)
    return kind(record)


def count_minutes(utterances: Iterable[Utterance]) -> dict[str, dict[str, float]]:
    """By voice and style."""
    minutes: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for utterance in utterances:
        minutes[utterance.speaker][utterance.style] += utterance.frames * FRAME_S / 60
    return minutes


def describe_minutes(minutes: dict[str, dict[str, float]]) -> str:
    total = sum(sum(styles.values()) for styles in minutes.values())
    return f"{total:.0f} minutes of {len(minutes)} voices" if minutes else "its corpus"


def describe_model(bundle: Bundle) -> dict[str, Any]:
    model = bundle.model
    return {
        "model": bundle.name,
        "settings": config_to_dict(model.settings),
        "parameters": sum(
            weight.numel()
            for name, weight in model.named_parameters()
            if not name.startswith(model.TRAINING_ONLY)
        ),
        "teacher": bundle.teacher,
        "sample_rate": model.sample_rate(model.settings),
        "steps": bundle.about.get("steps"),
        "written_by": bundle.about.get("rhythmsplit"),
    }


def describe_run(path: Path) -> dict[str, Any]:
    """`describe_model`, and its `voices` with their `styles`. What was never measured is None."""
    bundle, manifest = load_bundle(path), RunFolder(path).manifest
    # A model of release 0.1.0 does not hold its minutes.
    minutes = count_minutes(read_manifest(manifest) if manifest.exists() else ())
    voices = []
    for owner in (bundle, *bundle.enrolled):
        for name in owner.voices:
            own = owner.about.get("minutes", minutes).get(name, {})
            profile = bundle.profile.voices.get(name) if bundle.profile else None
            styles = profile.styles.items() if profile else ()
            voice = _figures(name, sum(own.values()), profile.prosody if profile else None)
            voice["enrolled"] = owner is not bundle
            voice["styles"] = [_figures(style, own.get(style, 0), its) for style, its in styles]
            voices.append(voice)
    return describe_model(bundle) | {"voices": voices}


def _figures(name: str, minutes: float, prosody: Prosody | None) -> dict[str, Any]:
    rate = prosody.rhythm.measures.get("syllable_rate") if prosody else None
    has_pitch = prosody and prosody.pitch.num_frames
    return {
        "name": name,
        "minutes": round(minutes, 2) if minutes else None,
        "median_f0_hz": round(prosody.pitch.median_hz, 1) if prosody and has_pitch else None,
        "syllable_rate": round(rate, 2) if rate else None,
    }


def _under(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those whose keys have the prefix, without it."""
    return {key.removeprefix(prefix): values[key] for key in values if key.startswith(prefix)}
