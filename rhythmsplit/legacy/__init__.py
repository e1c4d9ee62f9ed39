"""All that exists only so that the programs and models of earlier releases keep working."""

import importlib
from copy import copy
from dataclasses import replace
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import ModuleType
from typing import Any

from rhythmsplit import registry

# The modules that a release's docs, notebooks or plugins named, by where their contents are now.
MOVED = {
    "conversion.analysis": "analysis.analysis",
    "conversion.prosody": "conversion.planning.plan",
    "features.clip": "analysis.analysis",
    "features.teachers": "analysis.teachers analysis.analysis",
    "rhythm.random_segments": "analysis.random_segments",
    "rhythm.segmenters": "analysis.segmenters analysis.analysis",
    "rhythm.segments": "analysis.segments",
    "rhythm.tempo": "rhythm.norms",
    "rhythm.tiers": "labels.files labels.tiers",
}
RENAMED = dict.fromkeys(["Clip", "Segmentable", "Timed"], "Analysis")
# What a model of release 0.1.0, which stored no settings, was made with.
FIRST_SETTINGS = {
    "rhythm.model": "segments",
    "rhythm.segmenter": "units",
    "rhythm.repair_evidence": 5,
    "rhythm.tempo_noise": 0.04,
    "rhythm.speech_regression": 0.4,
}


class MovedModules:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_moved = name.startswith("rhythmsplit.") and name.partition(".")[2] in MOVED
        return ModuleSpec(name, self) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for place in MOVED[module.__name__.partition(".")[2]].split():
            names = vars(importlib.import_module(f"rhythmsplit.{place}"))
            vars(module).update({name: names[name] for name in names if not name.startswith("_")})
            vars(module).update({old: names[new] for old, new in RENAMED.items() if new in names})


def upgraded_model(description: dict[str, Any]) -> dict[str, Any]:
    """A `model.json` of any version as today's."""
    settings = FIRST_SETTINGS | description.get("settings", {})
    if profile := description["profile"]:
        profile["codebook"].pop("sonority", None)
        if "pace" in profile["norms"]:
            from rhythmsplit.legacy.tempo import upgrade_profile

            upgrade_profile(profile, settings)
    return description | {"settings": settings}


class Phones:
    """An analysis's tiers as arrays. `kinds` count vowel, sonorant, obstruent and pause from 0."""

    def __init__(self, tiers: dict[str, Any]) -> None:
        import numpy as np

        phones, kinds = tiers["phones"], ["vowel", "sonorant", "obstruent", "pause"]
        self.tiers = lambda: {name: tiers[name] for name in ("phones", "syllables")}
        self.edges_s = np.array([0, *(phone.end_s for phone in phones)])
        self.kinds = np.array([kinds.index(phone.label) for phone in phones])
        pairs = zip(tiers["syllables"], tiers["nuclei"], strict=True)
        self.syllables_s = np.reshape([(a, at, b) for (a, b, _), (at, _, _) in pairs], (-1, 3))

    def kind_at(self, times_s: Any) -> Any:
        return self.kinds[self.edges_s[1:-1].searchsorted(times_s, "right")]

    def classes_at(self, times_s: Any) -> Any:
        return (self.kind_at(times_s) - 1).clip(0)


class OldAnalysis:
    """An analysis used to wrap several other values, and plugins were given those."""

    clip = timed = frames = property(lambda self: self)
    level_db = property(attrgetter("level"))
    spectrogram = property(attrgetter("mel"))
    settings = property(attrgetter("config.segmentation"))
    phones = property(lambda self: Phones(self.tiers))

    @classmethod
    def of(cls: Any, clip: Any, teacher: Any, codebook: Any, segmenter: Any = None) -> Any:
        analysis = cls(clip.wave, clip.config, teacher, codebook=codebook, original=clip.original)
        segmenter = segmenter or registry.find("segmenter", "units")()
        analysis.segments = analysis.cut_by(segmenter, on_frames=True)
        return analysis

    def random_segments(
        self: Any, seed: int = 0, q: float | None = None, tau: int | None = None
    ) -> Any:
        other, settings = copy(self), replace(self.settings, tau=tau or self.settings.tau)
        other.config = replace(self.config, segmentation=settings)
        return other.cut_by(registry.find("segmenter", "segment_np")(), seed, q)


class OldConverter:
    def analyse_clip(self: Any, clip: Any) -> Any:
        return self.analyser.of_wave(clip.wave, original=clip.original)

    def analyse_reference(self: Any, audio: Any, most_s: float) -> Any:
        return self.analyser.reference(audio, most_s)

    def own_codes(self: Any, audio: Any, codes: Any) -> Any:
        return self.analyser.own_codes(audio, codes)
