"""How each kind of feature is made, and the recipe that tells when a stored one is out of date."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from rhythmsplit.analysis.analysis import Analysis, Teacher
from rhythmsplit.analysis.teachers import takes_users_codes
from rhythmsplit.audio import world
from rhythmsplit.audio.frames import HOP, interpolate
from rhythmsplit.audio.perturb import perturb
from rhythmsplit.config import Precision
from rhythmsplit.corpus.source import Source
from rhythmsplit.utils.files import short_hash, stamp

SIGNAL_KINDS = ("mel", "cepstrum", "f0", "envelope", "aperiodicity", "level")
# Raise this when a change to the analysis should make every store extract again.
ANALYSIS_REVISION = 1


@dataclass(frozen=True)
class Maker:
    kind: str
    settings: dict[str, Any]
    # From a clip, its source and a random source seeded by its sound. None leaves the clip out.
    make: Callable[[Analysis, Source, np.random.Generator], np.ndarray | None]
    # Whatever else about one source the result depends on.
    detail: Callable[[Source], str] | None = None
    uses_f0: bool = False
    uses_original: bool = False  # the samples at the recording's own rate
    # The settings as release 0.1.0 noted them, without the precision. Its features still serve.
    released: dict[str, Any] | None = None

    @cached_property
    def recipe(self) -> str:
        return short_hash([ANALYSIS_REVISION, self.settings])

    def accepts(self, recipe: str | None, source: Source) -> bool:
        own = self.recipe_for(source)
        released = short_hash([ANALYSIS_REVISION, self.released or self.settings])
        return recipe in (own, released + own[len(self.recipe) :])

    def recipe_for(self, source: Source) -> str:
        return self.recipe + self.detail(source) if self.detail else self.recipe


def signal_makers(kinds: Iterable[str] = SIGNAL_KINDS) -> list[Maker]:
    def maker(kind: str) -> Maker:
        read, uses_f0 = attrgetter(kind), kind in ("f0", "envelope", "aperiodicity")
        return Maker(
            kind, {"analysis": ANALYSIS_REVISION}, lambda clip, *_: read(clip), None, uses_f0
        )

    return [maker(kind) for kind in kinds]


def code_makers(
    teacher: Teacher, perturbed_share: float, harshness: float = 1.0, precision: Precision = "auto"
) -> list[Maker]:
    """The codes and, for a share of the clips, the codes of a perturbed copy on the same frames."""

    def perturbed(clip: Analysis, _: Source, rng: np.random.Generator) -> np.ndarray | None:
        if rng.random() >= perturbed_share or not len(clip.wave):
            return None
        wave, speed = perturb(clip.wave, rng, harshness)
        codes = teacher.encode(Analysis(wave))
        return interpolate(codes, np.arange(clip.num_frames) / speed).astype(np.float16)

    own_files = takes_users_codes(teacher)
    makers = [
        Maker(
            "code",
            teacher.spec,
            lambda clip, *_: teacher.encode(clip).astype(np.float16),
            (lambda source: stamp(dict(source.arrays).get("code", ""))) if own_files else None,
        )
    ]
    if perturbed_share and not own_files:
        settings = {**teacher.spec, "share": perturbed_share, "harshness": harshness}
        makers.append(Maker("code_perturbed", settings, perturbed))
    if dtype := getattr(teacher, "dtype", None):
        return [
            replace(
                maker,
                settings=maker.settings | {"precision": str(dtype).removeprefix("torch.")},
                released=maker.settings if precision == "auto" else None,
            )
            for maker in makers
        ]
    return makers


def monotone(clip: Analysis, f0_hz: float) -> np.ndarray:
    """The clip resynthesised with every voiced frame at `f0_hz`, as samples (frames, 256)."""
    flat = world.WorldFrames(f0_hz * (clip.f0 > 0), clip.envelope, clip.aperiodicity)
    return world.synthesise(flat).reshape(-1, HOP)


def monotone_maker(mean_f0_hz: dict[str, float]) -> Maker:
    return Maker(
        "monotone",
        {"monotone": "speaker mean"},
        lambda clip, source, _: monotone(clip, round(mean_f0_hz.get(source.speaker, 150))),
        lambda source: f"@{round(mean_f0_hz.get(source.speaker, 150))}",
        uses_f0=True,
    )
