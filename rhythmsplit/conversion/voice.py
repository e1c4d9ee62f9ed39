"""Whom to sound like, or who is speaking."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.rhythm.durations import TRUSTED_FRAMES
from rhythmsplit.rhythm.profiles import Prosody
from rhythmsplit.rhythm.rhythm_models import RhythmModel

if TYPE_CHECKING:  # It imports torch, which is not needed without a model.
    from rhythmsplit.models.decoders import Timbre


@dataclass(frozen=True)
class Voice:
    """An imported model's voices have only a row."""

    name: str
    row: int | None = None  # in the model's table of voices
    prosody: Prosody | None = None
    loudness_db: float | None = None
    timbre: "Timbre | None" = None  # for a model that follows a plan
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @classmethod
    def of_reference(
        cls, reference: Analysis, rhythm_model: RhythmModel | None, gives_tempo: bool
    ) -> "Voice":
        """Its prosody alone."""
        prosody, notes = Prosody.fit([reference], rhythm_model) if rhythm_model else None, []
        if gives_tempo and (frames := reference.speech.sum()) < TRUSTED_FRAMES:
            notes.append(
                f"The reference has {frames * FRAME_S:.1f} s of speech, too little to show a "
                "tempo, so that leans on the source's. Give 3 s or more."
            )
        return cls("the reference", None, prosody, notes=tuple(notes))
