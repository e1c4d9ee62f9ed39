"""A voice's rhythm, and the new length that it gives each segment of someone else's speech.

docs/rhythm.md says how the weights were chosen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.segments import CLASSES, PAUSE
from rhythmsplit.audio.frames import runs
from rhythmsplit.config import RhythmSettings
from rhythmsplit.rhythm.norms import TimingNorms, log_pauses, shrunk_means, spoken_segments

DEFAULTS = RhythmSettings()
PRIOR_SEGMENTS, PRIOR_PAUSES, PRIOR_FRAMES = 15, 8, 110
# A stretch is abnormal where local slowness exceeds the level by enough, summed over frames.
ABNORMAL_LEVEL, SUSPECT_EVIDENCE = 0.25, 5.0
TRUSTED_FRAMES = 110  # Less speech than this says little of a tempo.
FACTOR_RANGE = (0.25, 3.0)


@dataclass(frozen=True)
class RhythmProfile:
    slowness: float  # the log of how much longer than the corpus's average its speech lasts
    num_frames: int  # of speech behind that
    class_habits: np.ndarray  # (classes,) log lengthening of each class of sound, beyond `slowness`
    unit_habits: np.ndarray  # (units,) and of each unit, beyond its class
    log_pause_frames: float
    measures: dict[str, float] = field(default_factory=dict)  # the rhythm model's own

    @classmethod
    def fit(cls, recordings: Sequence[Analysis], norms: TimingNorms) -> "RhythmProfile":
        slowness, num_frames = norms.slowness(recordings)
        units, classes, lengths = spoken_segments(recordings)
        excess = lengths - norms.log_frames[units]
        excess -= excess.mean() if len(excess) else 0
        by_class = shrunk_means(classes, excess, len(CLASSES), 4 * PRIOR_SEGMENTS)
        by_unit = shrunk_means(units, excess - by_class[classes], len(norms.pace), PRIOR_SEGMENTS)
        usual_pause = norms.log_pause_frames[0] + slowness
        pause = np.r_[log_pauses(recordings), np.full(PRIOR_PAUSES, usual_pause)].mean()
        return cls(slowness, num_frames, by_class, by_unit, float(pause))

    @classmethod
    def estimate(
        cls, analysis: Analysis, norms: TimingNorms, earlier: "RhythmProfile | None" = None
    ) -> "RhythmProfile":
        """An unknown speaker's rhythm from one recording, and from `earlier` parts of it.

        One sentence says little, so the estimate leans toward the corpus's average.
        """
        before, weight = (earlier.slowness, earlier.num_frames) if earlier else (0.0, PRIOR_FRAMES)
        rough, _ = norms.slowness([analysis])
        normal = analysis.speech & (_abnormal_stretch(norms.local_slowness(analysis, rough)) == 0)
        slowness, num_frames = norms.slowness([analysis], [normal])
        slowness = (weight * before + num_frames * slowness) / (weight + num_frames)
        no_habits = np.zeros(len(CLASSES)), np.zeros(len(norms.pace))
        return cls(
            slowness, weight + num_frames, *no_habits, float(norms.log_pause_frames[0] + slowness)
        )

    def leaning_on(self, prior: "RhythmProfile") -> "RhythmProfile":
        """Borrow the tempo and the pauses from `prior`, where too little speech was heard."""
        doubt = 1 - min(1, self.num_frames / TRUSTED_FRAMES) ** 2
        return replace(
            self,
            measures={
                key: value + doubt * (prior.measures.get(key, value) - value)
                for key, value in self.measures.items()
            },
            slowness=self.slowness + doubt * (prior.slowness - self.slowness),
            log_pause_frames=self.log_pause_frames
            + doubt * (prior.log_pause_frames - self.log_pause_frames),
        )


def retime(
    analysis: Analysis,
    source: RhythmProfile,
    target: RhythmProfile,
    norms: TimingNorms,
    settings: RhythmSettings = DEFAULTS,
) -> np.ndarray:
    """(segments,) the length in frames that `target` would give each of `source`'s segments."""
    segments = analysis.segments
    frames = segments.frames
    difference = target.slowness - source.slowness
    tempo = (
        settings.tempo_gain * difference * difference**2 / (difference**2 + settings.tempo_noise**2)
    )

    factors = speech_factors(analysis, tempo, source, target, norms, settings)
    departure = (np.log(frames) - source.log_pause_frames).clip(-1, 1)
    pauses = (
        target.log_pause_frames - source.log_pause_frames - settings.pause_regression * departure
    )
    silences = np.exp(np.where(segments.is_inner_pause, pauses, tempo))
    return frames * np.where(segments.classes == PAUSE, silences, factors).clip(*FACTOR_RANGE)


def speech_factors(
    analysis: Analysis,
    tempo: float,
    source: RhythmProfile,
    target: RhythmProfile,
    norms: TimingNorms,
    settings: RhythmSettings,
) -> np.ndarray:
    """(segments,) how much longer each is to last, as the speech's log length grows by `tempo`."""
    segments = analysis.segments
    frames, spoken = segments.frames, segments.is_speech
    # Classes and habits decide how the speech shares its time; tempo alone decides how much it has.
    habits = (target.class_habits - source.class_habits)[segments.classes] + (
        target.unit_habits - source.unit_habits
    )[segments.units]
    elasticity = np.array([settings.sonorant_elasticity, settings.obstruent_elasticity, 1.0])
    shares = np.exp(tempo * elasticity[segments.classes] + settings.habit_weight * habits)
    if spoken.any():
        shares *= np.exp(tempo) / np.average(shares[spoken], weights=frames[spoken])

    local = norms.local_slowness(analysis, source.slowness)
    stretch = _abnormal_stretch(local, settings.repair_evidence)
    evened = (1 - settings.speech_regression * (local - stretch).clip(-1, 1)) * np.exp(
        -settings.repair_gain * stretch
    )
    return shares * np.add.reduceat(evened, segments.edges[:-1]) / frames


def _abnormal_stretch(local: np.ndarray, evidence: float = SUSPECT_EVIDENCE) -> np.ndarray:
    """(frames,) the mean slowness of each stretch too slow to be chance, and zero elsewhere."""
    gains = (local - ABNORMAL_LEVEL).tolist()
    # Viterbi with two states. `lead` is how far "abnormal" is ahead; entering it has a price.
    lead, leads = -np.inf, []
    for gain in gains:
        lead = min(0.0, max(lead, -evidence)) + gain
        leads.append(lead)
    abnormal, state = np.zeros(len(local), bool), False
    for frame in reversed(range(len(local))):
        state = abnormal[frame] = leads[frame] > (-evidence if state else 0)
    edges = runs(abnormal)
    return np.repeat(np.add.reduceat(local, edges[:-1]) / np.diff(edges), np.diff(edges)) * abnormal
