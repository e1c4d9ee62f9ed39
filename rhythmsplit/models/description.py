"""What a model is and whom it knows, as plain values. No teacher is loaded."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.config_file import config_to_dict
from rhythmsplit.corpus.manifest import Utterance, read_manifest
from rhythmsplit.models.bundle import Bundle, load_bundle
from rhythmsplit.rhythm.profiles import Prosody
from rhythmsplit.utils.run_folder import RunFolder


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
            voices.append(
                _figures(name, sum(own.values()), profile.prosody if profile else None)
                | {
                    "enrolled": owner is not bundle,
                    "styles": [_figures(style, own.get(style, 0), its) for style, its in styles],
                }
            )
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
