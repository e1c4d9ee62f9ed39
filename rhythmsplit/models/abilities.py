"""What a renderer can do with a model. Commands, the page and the experiments ask this."""

from dataclasses import dataclass

from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.config import ASPECTS

INPUTS = ("content", "rhythm", "pitch", "timbre")


@dataclass(frozen=True)
class Abilities:
    to_voice: frozenset[str] = frozenset(ASPECTS)  # the aspects that it converts toward a voice
    from_reference: frozenset[str] = frozenset(ASPECTS)  # and after a reading of the same sentence
    is_separable: bool = True  # Otherwise it changes all of `to_voice` or nothing.
    follows_plan: bool = True  # Otherwise it decides its own timing and pitch, and has no styles.
    removable: tuple[str, ...] = INPUTS
    learns_voices: bool = False  # from a reference, and by enrolment
    needs_codes: bool = True
    needs_vocoder: bool = False
    sample_rate: int = SAMPLE_RATE

    @property
    def converts_each_aspect(self) -> bool:
        return self.is_separable and self.to_voice | self.from_reference == set(ASPECTS)
