"""What a conversion is asked to do."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from rhythmsplit.audio.reader import MAX_LENGTH_S, MIN_LENGTH_S, Audio
from rhythmsplit.config import (
    ASPECTS,
    OUTPUT_RATE_RANGE,
    PITCH_SHIFT_RANGE,
    SPEED_RANGE,
    STRENGTH_RANGE,
    Between,
    Loudness,
    ReferenceMode,
    Register,
    Removal,
)
from rhythmsplit.errors import RhythmSplitError, suggestion
from rhythmsplit.rhythm.timing import length_at_strength

if TYPE_CHECKING:
    from rhythmsplit.analysis.analysis import Analysis

Target: TypeAlias = str | Mapping[str, float] | None


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `Converter.convert`."""

    to: Target = None  # a trained or enrolled voice, or a blend of several by their shares
    reference: "Audio | Analysis | None" = None  # a recording to sound like; with `to`, in prosody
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
    duration: float | None = None  # of the output, in seconds
    timing: str | Path | None = None  # labels that say where the intervals of `timing_from` go
    timing_from: str | Path | None = None  # the source's own labels
    tier: str | None = None  # of those two, if they are TextGrids
    strength: float | str | Mapping[str, float] = 1.0  # 0 to 2: overall, or for each aspect
    output_rate: int | Literal["source"] | None = None  # by default the model's, else the source's
    register: Register = "auto"  # whose level of pitch the output has
    words: bool = False  # insert pauses only between the words of the labels beside the source

    def __post_init__(self) -> None:
        _check_range("speed", self.speed, SPEED_RANGE)
        _check_range("pitch shift", self.pitch_shift, PITCH_SHIFT_RANGE)
        for name, choices in (
            ("reference_mode", ReferenceMode),
            ("loudness", Loudness),
            ("remove", Removal),
            ("register", Register),
        ):
            if getattr(self, name) not in get_args(choices):
                raise RhythmSplitError(
                    f"Unknown {name} {getattr(self, name)!r}. Choose from: "
                    f"{', '.join(get_args(choices))}."
                )
        self._check_timing()
        object.__setattr__(self, "strength", parse_strength(self.strength))
        if self.output_rate not in (None, "source"):
            _check_range("sample rate", self.output_rate, OUTPUT_RATE_RANGE, ", or source")
        if self.to is not None and self.reference_voice:
            raise RhythmSplitError("--to and --reference-voice both name the timbre. Choose one.")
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

    def _check_timing(self) -> None:
        if (self.timing is None) != (self.timing_from is None) or (self.tier and not self.timing):
            raise RhythmSplitError(
                "--timing-from gives the source's labels, and --timing their new times. Give both."
            )
        asked = {
            "--speed": self.speed != 1,
            "--duration": self.duration is not None,
            "--timing": self.timing,
        }
        if len(given := [flag for flag, is_given in asked.items() if is_given]) > 1:
            raise RhythmSplitError(f"{' and '.join(given)} each set the length. Choose one.")
        if self.duration is not None:
            _check_range("duration", self.duration, Between(MIN_LENGTH_S, MAX_LENGTH_S), " s")

    def strength_of(self, aspect: str) -> float:
        return parse_strength(self.strength)[aspect]

    @property
    def applied_speed(self) -> float:
        """`speed`, at the rhythm's strength."""
        return 1 / length_at_strength(1 / self.speed, self.strength_of("rhythm"))

    @property
    def applied_pitch_shift(self) -> float:
        return self.pitch_shift * self.strength_of("pitch")

    @property
    def changes_nothing(self) -> bool:
        has_target = self.target is not None or self.reference is not None
        is_retimed = self.speed != 1 or self.duration or self.timing
        return not (has_target or is_retimed or self.pitch_shift or self.remove)

    @property
    def names_a_voice(self) -> bool:
        return bool(self.to or self.from_voice or self.reference_voice)

    @property
    def target(self) -> Target:
        """A style alone converts to that style of the source's own voice."""
        return self.from_voice if self.to is None and self.style else self.to


def _check_range(name: str, value: object, limits: Between, unit: str = "") -> None:
    if not (isinstance(value, Real) and limits.low <= float(value) <= limits.high):
        raise RhythmSplitError(
            f"A {name} of {value} is out of range. Give {limits.low:g} to {limits.high:g}{unit}."
        )


def parse_strength(strength: float | str | Mapping[str, float]) -> dict[str, float]:
    """Each aspect's, from 0.5, "0.5", "rhythm=0.5,pitch=2" or a mapping. The rest have 1."""
    if isinstance(strength, str):
        parts = [part.rpartition("=") for part in strength.replace(",", " ").split()]
        try:
            named = {name: float(value) for name, _, value in parts}
        except ValueError:
            named = {}
        if len(named) != len(parts) or not named:
            raise RhythmSplitError(
                f"{strength!r} is not a strength. Write 0.5, or rhythm=0.5,pitch=1.5."
            )
    else:
        named = dict(strength) if isinstance(strength, Mapping) else {"": strength}
    for value in named.values():
        _check_range("strength", value, STRENGTH_RANGE)
    overall = named.pop("", 1.0)
    parse_aspects(named)
    return dict.fromkeys(ASPECTS, overall) | {name.lower(): named[name] for name in named}


def parse_aspects(aspects: str | Iterable[str]) -> frozenset[str]:
    names = aspects.replace(",", " ").split() if isinstance(aspects, str) else list(aspects)
    for name in names:
        if name.lower() not in ASPECTS:
            raise RhythmSplitError(
                f"Unknown aspect {name!r}.{suggestion(name, ASPECTS)} Choose from: "
                f"{', '.join(ASPECTS)}."
            )
    return frozenset(name.lower() for name in names)
