"""What one edit asks for."""

from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any

from rhythmsplit.errors import RhythmSplitError

RANGES = {
    "stretch": (0.1, 10),
    "pause_after_s": (0, 60),
    "pitch_shift": (-24, 24),
    "gain_db": (-80, 40),
    "pitch_range": (0, 4),
    "isochrony": (0, 1),
    "low_pass_hz": (100, 3500),
    "start_s": (0, 1e6),
    "end_s": (0, 1e6),
}
PLACES = ("word", "index", "syllable", "start_s", "end_s")
FILES = ("like", "pitch_tier", "duration_tier")


@dataclass(frozen=True, kw_only=True)
class Edit:
    """A place, and its changes. With no place, it is the whole recording."""

    word: str | None = None  # its text, whatever its case and punctuation
    index: int | None = None  # of the word, from 1; or from -1, for the last
    syllable: int | None = None  # likewise: within the word if there is one, else the recording
    start_s: float | None = None
    end_s: float | None = None

    stretch: float = 1.0  # of its length
    pause_after_s: float = 0.0  # added to any that is there
    pitch_shift: float = 0.0  # semitones
    gain_db: float = 0.0
    pitch_range: float = 1.0  # scales the contour around its median; 0 is flat
    isochrony: float = 0.0  # 1 gives its syllables one length
    like: str | Path | None = None  # another reading, whose timing and contour it takes
    pitch_tier: str | Path | None = None  # Praat's, on the recording's own time
    duration_tier: str | Path | None = None
    # These take the words out of the whole recording, and leave its rhythm and melody.
    hum: bool = False
    low_pass_hz: float | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and low <= float(value) <= high):
                raise RhythmSplitError(
                    f"A {name} of {value!r} is out of range. Give {low:g} to {high:g}."
                )
        for name in ("index", "syllable"):
            if (value := getattr(self, name)) is not None and not (
                hasattr(value, "__index__") and value
            ):
                raise RhythmSplitError(
                    f"{name} is {value!r}. Count from 1, or from -1 for the last."
                )
        given = self.given.keys()
        if given & PLACES[:3] and given & PLACES[3:]:
            raise RhythmSplitError("An edit names both a word or syllable and times. Choose one.")
        if given & PLACES and given & {"hum", "low_pass_hz"}:
            raise RhythmSplitError(
                "hum and low_pass_hz act on the whole recording. Give them an edit of their own."
            )

    @property
    def given(self) -> dict[str, Any]:
        """The fields that are not at their defaults."""
        values = ((one, getattr(self, one.name)) for one in fields(self))
        return {one.name: value for one, value in values if value != one.default}
