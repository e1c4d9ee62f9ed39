"""Taking a recording apart, into a form that can be looked at and edited."""

from dataclasses import dataclass, field, replace

import numpy as np

from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE
from rhythmsplit.audio.level import loudness_db
from rhythmsplit.audio.pitch import track_f0
from rhythmsplit.audio.world import SYNTHESIS_F0_HZ
from rhythmsplit.config import SegmentationSettings
from rhythmsplit.errors import AudioError, RhythmSplitError
from rhythmsplit.features.clip import Clip
from rhythmsplit.features.teachers import Teacher
from rhythmsplit.rhythm.phones import Phones
from rhythmsplit.rhythm.segmenters import (
    RandomSegmenter,
    Segmentable,
    Segmenter,
    UnitSegmenter,
    phones_of,
    segment,
    timed_of,
)
from rhythmsplit.rhythm.segments import Segments
from rhythmsplit.rhythm.tempo import Timed
from rhythmsplit.rhythm.units import Codebook, Frames
from rhythmsplit.rhythm.voices import Heard, signature_of

MAX_EDITED_STRETCH, MAX_EDITED_EXTRA_S = 20, 60


@dataclass
class Analysis:
    """A recording taken apart. Change `durations_s` or `f0_hz`, then synthesise or convert it."""

    clip: Clip = field(repr=False)
    codes: np.ndarray = field(repr=False)  # (frames, channels)
    codebook: Codebook = field(repr=False)
    timed: Timed = field(repr=False)
    durations_s: np.ndarray  # (segments,) how long each segment is to last
    f0_hz: np.ndarray  # (frames,) on the recording's own frames; 0 is unvoiced
    settings: SegmentationSettings = field(default_factory=SegmentationSettings, repr=False)

    @classmethod
    def of(
        cls,
        clip: Clip,
        teacher: Teacher,
        codebook: Codebook | None,
        segmenter: Segmenter | None = None,
        settings: SegmentationSettings | None = None,
    ) -> "Analysis":
        """A model with no codebook, as an imported one, gets units from the recording itself."""
        frames = Frames(teacher.encode(clip), clip.level, clip.f0)
        settings = settings or SegmentationSettings()
        codebook = codebook or Codebook.fit([frames], settings.units, 0, settings.boundary_price)
        if frames.codes.shape[1] != len(codebook.mean):
            raise AudioError(
                f"The codes have {frames.codes.shape[1]} channels, and the model was trained on "
                f"{len(codebook.mean)}. Use the same encoder."
            )
        recording = Segmentable(clip, frames.codes, codebook, settings)
        timed = timed_of(segmenter or UnitSegmenter(), recording)
        return cls(
            clip,
            frames.codes,
            codebook,
            timed,
            timed.segments.durations_s,
            clip.f0.astype(np.float64),
            settings,
        )

    @classmethod
    def of_signal(cls, clip: Clip) -> "Analysis":
        """With no model: the segments are phones, and the codes have no channels."""
        clip.known.setdefault("f0", track_f0(clip.wave, clip.f0_range_hz))
        timed = Timed(phones_of(clip).on_frames(clip.num_frames), np.zeros(clip.num_frames))
        codes, f0_hz = np.zeros((clip.num_frames, 0)), clip.f0.astype(np.float64)
        return cls(clip, codes, Codebook.empty(), timed, timed.segments.durations_s, f0_hz)

    @property
    def is_edited(self) -> bool:
        as_recorded = np.array_equal(self.durations_s, self.segments.durations_s)
        return not (as_recorded and np.array_equal(self.f0_hz, self.clip.f0))

    @property
    def phones(self) -> Phones:
        return phones_of(self.clip)

    @property
    def original(self) -> tuple[np.ndarray, int]:
        """The samples at their own rate, and that rate."""
        return self.clip.original or (self.wave, SAMPLE_RATE)

    @property
    def wave(self) -> np.ndarray:
        return self.clip.wave

    @property
    def segments(self) -> Segments:
        """As they are in the recording, whatever `durations_s` has been changed to."""
        return self.timed.segments

    @property
    def spectrogram(self) -> np.ndarray:
        """(frames, 80) mel."""
        return self.clip.mel

    @property
    def loudness_db(self) -> float:
        return loudness_db(self.clip.level)

    def edit(
        self, *, durations_s: np.ndarray | None = None, f0_hz: np.ndarray | None = None
    ) -> "Analysis":
        """A copy with other durations or another contour."""
        edited = replace(
            self,
            durations_s=np.array(
                self.durations_s if durations_s is None else durations_s, np.float64
            ),
            f0_hz=np.array(self.f0_hz if f0_hz is None else f0_hz, np.float64),
        )
        longest_s = MAX_EDITED_STRETCH * self.clip.num_frames * FRAME_S + MAX_EDITED_EXTRA_S
        lengths, contour = edited.durations_s, edited.f0_hz
        if lengths.shape != (len(self.segments),) or not (
            (lengths >= 0).all() and FRAME_S <= lengths.sum() <= longest_s
        ):
            raise RhythmSplitError(
                f"durations_s needs {len(self.segments)} lengths, one a segment, none negative, "
                f"adding up to between {FRAME_S} and {longest_s:.0f} s."
            )
        if (
            contour.shape != (self.clip.num_frames,)
            or not ((contour >= 0) & (contour <= SYNTHESIS_F0_HZ[1])).all()
        ):
            raise RhythmSplitError(
                f"f0_hz needs {self.clip.num_frames} values, one a frame, from 0 (unvoiced) to "
                f"{SYNTHESIS_F0_HZ[1]:.0f} Hz."
            )
        return edited

    def cut_by(self, segmenter: Segmenter, seed: int = 0, q: float | None = None) -> Segments:
        """Another segmenter's cuts, with this model's units and classes."""
        recording = Segmentable(self.clip, self.codes, self.codebook, self.settings, seed, q)
        return segment(segmenter, recording, on_frames=False)

    def random_segments(
        self, seed: int = 0, q: float | None = None, tau: int | None = None
    ) -> Segments:
        """The cuts of `segment_np`."""
        settings = replace(self.settings, tau=tau or self.settings.tau)
        return replace(self, settings=settings).cut_by(RandomSegmenter(), seed, q)

    def heard(self) -> Heard:
        signature = signature_of(self.clip.cepstrum, self.clip.f0, self.segments)
        return Heard(self.timed, self.clip.f0, self.loudness_db, signature)
