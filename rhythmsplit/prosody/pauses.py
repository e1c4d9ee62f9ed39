"""How much, how often and how long a voice pauses, and giving speech another voice's pauses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.segments import Segments
from rhythmsplit.audio.frames import FRAME_S, nearest, seconds_to_edges

# Nobody pauses in so little speech, so only what a recording has beyond it counts.
UNBROKEN_S = 0.8
MIN_PAUSE_FRAMES, CLOSED_GAP_FRAMES = 10, 2
MAX_LENGTHENING = 2.5  # A pause grows to at most so many of the target's usual ones.
PRIOR_PAUSES = 1.0
# Many of a long recording's pauses lie between sentences, and say nothing of those within one.
# Speech under this share of the target's recordings gets so many fewer than the rate would give.
SHORT_SHARE, PAUSES_BETWEEN_SENTENCES = 0.5, 2
MIN_PHRASE_FRAMES = 20  # between an inserted pause and any other
EVEN_ODDS = 1.0  # the threshold that asks for no more than those
SURE, PHRASE_WEIGHT = 10.0, 0.1


def _room_s(speech_s: float) -> float:
    return max(speech_s - UNBROKEN_S, speech_s / 4)


def measure_pausing(recordings: Sequence[Segments]) -> dict[str, float]:
    """Seconds of pause, and pauses, for each second of speech that has room for one."""
    pauses_s = np.concatenate([one.durations_s[one.is_inner_pause] for one in recordings])
    room_s = sum(_room_s(float(one.durations_s[one.is_speech].sum())) for one in recordings) + 1e-9
    return {"pause_time": float(pauses_s.sum() / room_s), "pause_rate": len(pauses_s) / room_s}


@dataclass(frozen=True)
class Pausing:
    time: float
    rate: float
    speech_s: float  # behind those
    recording_s: float = 0.0  # of that, in a usual recording

    @classmethod
    def of(cls, measures: Mapping[str, float], num_frames: int) -> "Pausing":
        speech_s, recording_s = max(1, num_frames) * FRAME_S, measures.get("recording_s", 0.0)
        return cls(measures["pause_time"], measures["pause_rate"], speech_s, recording_s)

    @property
    def usual_frames(self) -> float:
        return self.time / self.rate / FRAME_S if self.rate else MIN_PAUSE_FRAMES

    @property
    def variance(self) -> float:
        """Of `time`, if pauses come at random and their lengths vary as much as their mean."""
        count = self.rate * self.speech_s + PRIOR_PAUSES
        return 2 * count * (self.usual_frames * FRAME_S / self.speech_s) ** 2


def plan_pauses(
    frames: np.ndarray,
    speech_s: float,
    stretch: float,
    source: Pausing,
    target: Pausing,
    places: int,
) -> tuple[np.ndarray, np.ndarray]:
    """New lengths for pauses of `frames`, and the lengths of any to insert, up to `places` of them.

    The speech lasts `speech_s`, and is being made `stretch` times as long.
    """
    difference = target.time - source.time
    trust = difference**2 / (difference**2 + source.variance + target.variance)
    time, rate = source.time + trust * difference, source.rate + trust * (target.rate - source.rate)
    frames = frames * stretch
    if difference <= 0:
        return _fewer(frames, time / (source.time + 1e-9), rate / (source.rate + 1e-9)), np.zeros(0)
    room_s = _room_s(speech_s * stretch)
    added = (time - source.time) * room_s / FRAME_S
    count = round((rate - source.rate) * room_s)
    if speech_s * stretch < SHORT_SHARE * target.recording_s:
        count -= PAUSES_BETWEEN_SENTENCES
    elif not len(frames):
        count = max(1, count)
    count = max(0, min(count, places, int(added / MIN_PAUSE_FRAMES)))
    longest = MAX_LENGTHENING * target.usual_frames
    # A new pause is a usual one at most. The rest goes to all alike.
    lengths = np.r_[frames, np.full(count, min(target.usual_frames, added / max(1, count)))]
    left = added - lengths[len(frames) :].sum()
    lengths = np.maximum(lengths, np.minimum(longest, lengths + left / max(1, len(lengths))))
    return lengths[: len(frames)], lengths[len(frames) :]


def _fewer(frames: np.ndarray, time_share: float, count_share: float) -> np.ndarray:
    """The shortest pauses go, and the others share the time that is left."""
    total = time_share * frames.sum()
    count = min(
        len(frames), max(1, round(count_share * len(frames))), round(total / MIN_PAUSE_FRAMES)
    )
    kept = np.argsort(-frames)[:count]
    lengths = np.minimum(frames, CLOSED_GAP_FRAMES)
    lengths[kept] = frames[kept] * min(1.0, total / (frames[kept].sum() + 1e-9))
    return lengths


def places_to_pause(analysis: Analysis, threshold: float) -> list[float]:
    """Frame edges, the best first. Without known words, the labeller says where they meet."""
    segments = analysis.segments
    times_s = np.array([one.start_s for one in (analysis.words or analysis.tiers["phones"])[1:]])
    is_word, is_phrase = analysis.labeller.word_odds(analysis.probabilities, times_s)
    if analysis.words:
        is_word = np.full(len(times_s), SURE)
    order = np.argsort(-is_word - PHRASE_WEIGHT * is_phrase)
    edges = seconds_to_edges(times_s[order][is_word[order] + EVEN_ODDS > threshold])
    silent = ~segments.is_speech
    taken = [0, *segments.edges[:-1][silent], *segments.edges[1:][silent], segments.edges[-1]]
    chosen: list[float] = []
    for edge in edges[nearest(analysis.speech, edges - 0.5)].tolist():
        if np.abs(np.array([*taken, *chosen]) - edge).min() >= MIN_PHRASE_FRAMES:
            chosen.append(edge)
    return chosen
