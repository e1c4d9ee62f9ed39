"""What a conversion is asked to do."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, get_args

from rhythmsplit.audio.reader import Audio
from rhythmsplit.config import (
    ASPECTS,
    PITCH_SHIFT_RANGE,
    SPEED_RANGE,
    Loudness,
    ReferenceMode,
    Removal,
)
from rhythmsplit.errors import RhythmSplitError, suggestion

if TYPE_CHECKING:
    from rhythmsplit.conversion.analysis import Analysis


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `Converter.convert`."""

    to: str | None = None  # a trained or enrolled voice
    reference: "Audio | Analysis | None" = None  # instead of `to`: a recording to sound like
    from_voice: str | None = None  # the source's voice; without it, its habits are estimated
    aspects: str | Iterable[str] | None = None  # by default, all that the model can convert
    speed: float = 1.0
    pitch_shift: float = 0.0  # semitones
    style: str | None = None  # of the target voice
    from_style: str | None = None
    reference_mode: ReferenceMode = "auto"  # "same" copies timing and contour; "style" does not
    reference_voice: str | None = None  # the reference's voice, if it is a known one
    loudness: Loudness = "auto"
    remove: Removal = ""  # an input to silence

    def __post_init__(self) -> None:
        for name, limits in (("speed", SPEED_RANGE), ("pitch_shift", PITCH_SHIFT_RANGE)):
            value = getattr(self, name)
            if not (isinstance(value, Real) and limits.low <= float(value) <= limits.high):
                raise RhythmSplitError(
                    f"A {name.replace('_', ' ')} of {value} is out of range. "
                    f"Give {limits.low:g} to {limits.high:g}."
                )
        for name, choices in (
            ("reference_mode", ReferenceMode),
            ("loudness", Loudness),
            ("remove", Removal),
        ):
            if getattr(self, name) not in get_args(choices):
                raise RhythmSplitError(
                    f"Unknown {name} {getattr(self, name)!r}. Choose from: "
                    f"{', '.join(get_args(choices))}."
                )
        if self.to is not None and self.reference is not None:
            raise RhythmSplitError("A target voice and a reference were both given. Choose one.")
        if self.reference is None and (self.reference_voice or self.reference_mode != "auto"):
            raise RhythmSplitError(
                "The reference's voice or mode was given, but no reference. Add --reference."
            )
        if self.style and (self.reference is not None or self.target is None):
            raise RhythmSplitError("A style belongs to a known voice. Name one with --to.")
        if self.from_style and self.from_voice is None:
            raise RhythmSplitError(
                "The source's style belongs to a known voice. Name one with --from."
            )
        if self.aspects is not None:
            object.__setattr__(self, "aspects", parse_aspects(self.aspects))

    @property
    def target(self) -> str | None:
        """A style alone converts to that style of the source's own voice."""
        return self.from_voice if self.to is None and self.style else self.to


def parse_aspects(aspects: str | Iterable[str]) -> frozenset[str]:
    names = aspects.replace(",", " ").split() if isinstance(aspects, str) else list(aspects)
    for name in names:
        if name.lower() not in ASPECTS:
            raise RhythmSplitError(
                f"Unknown aspect {name!r}.{suggestion(name, ASPECTS)} Choose from: "
                f"{', '.join(ASPECTS)}."
            )
    return frozenset(name.lower() for name in names)
