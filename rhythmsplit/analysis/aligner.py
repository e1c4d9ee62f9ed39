"""Forced alignment. pocketsphinx places the words, and the labeller then moves every edge."""

import logging
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from pocketsphinx import Decoder

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.labeller import (
    CLASS_OF_PHONE,
    MEMBERS,
    PHONES,
    SOUNDS,
    STEP_S,
    syllables_of,
)
from rhythmsplit.analysis.pronouncing import Lexicon, Word
from rhythmsplit.audio.files import to_int16
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.errors import TranscriptError
from rhythmsplit.labels.tiers import Interval, Tiers, tier_of

log = logging.getLogger(__name__)
# Wider than pocketsphinx's own, which lose the path in noise and in a learner's speech.
BEAMS = {"beam": 1e-80, "wbeam": 1e-60, "pbeam": 1e-80}
# Right transcripts score up to 0.8, and a few of learners' more. Wrong ones mostly pass 1.4.
DOUBTFUL_MISFIT, MAX_MISFIT = 0.9, 1.35
STOPS = ("B", "CH", "D", "G", "JH", "K", "P", "T")  # Each begins with its closure.
CLASS_SHARE, FLOOR = 0.15, 1e-4  # A phone is also heard in others of its class.
BOUNDARY_WEIGHT, BOUNDARY_FLOOR = 3.0, 0.01
PULL, DELAY_STEPS = 0.5, 1.0  # toward pocketsphinx's edge, for each step; it is this early
REACH_STEPS, MIN_PHONE_STEPS, MIN_PAUSE_STEPS, PAUSE_COST = 15, 2, 5, 4.0


class Placed(NamedTuple):
    text: str
    phones: tuple[str, ...]
    start: int  # in steps of 10 ms
    end: int


@dataclass(frozen=True)
class Aligner:
    lexicon: Lexicon = field(default_factory=Lexicon)

    def __call__(self, analysis: Analysis, transcript: str, name: str) -> Tiers:
        """`words`, `syllables`, `phones` and `phone_names`, of the recording called `name`."""
        words = self.lexicon.words_of(transcript)
        if not words:
            raise TranscriptError(f"{name}: its transcript has no words. Give them with --text.")
        if guessed := dict.fromkeys(word.text for word in words if word.is_guessed):
            log.warning(
                "%s: not in the English dictionary, so guessed from the spelling: %s. "
                "Give their phones in a --lexicon.",
                name,
                ", ".join(guessed),
            )
        if placed := _place_words(analysis.wave, words):
            tiers, misfit = place_phones(analysis, placed)
            if DOUBTFUL_MISFIT < misfit < MAX_MISFIT:
                log.warning(
                    "%s: its transcript fits poorly. Check the words and their edges.", name
                )
            if misfit < MAX_MISFIT:
                return tiers
        raise TranscriptError(
            f"{name}: its transcript does not fit the recording. Give all of its words, in "
            "English. For another language, use --words with a TextGrid beside it."
        )


def _place_words(wave: np.ndarray, words: list[Word]) -> list[Placed]:
    """Nothing, if no path leads through them all."""
    # A new decoder each time, since one adapts to what it has heard.
    decoder = Decoder(lm=None, dict=None, bestpath=False, loglevel="FATAL", **BEAMS)
    entries = {}
    for index, word in enumerate(words):
        for number, phones in enumerate(word.pronunciations, start=1):
            entries[key := f"w{index}" + f"({number})" * (number > 1)] = word.text, phones
            decoder.add_word(key, " ".join(phones), False)
    decoder.set_align_text(" ".join(f"w{index}" for index in range(len(words))))
    decoder.start_utt()
    decoder.process_raw(
        to_int16(wave * (0.5 / (np.abs(wave).max() + 1e-9))).tobytes(), full_utt=True
    )
    decoder.end_utt()
    found = [one for one in decoder.seg() or () if one.word in entries]
    placed = [Placed(*entries[one.word], one.start_frame, one.end_frame + 1) for one in found]
    return placed if len(placed) == len(words) else []


def _heard_as() -> np.ndarray:
    """(the labeller's phones, the dictionary's): how much one counts as the other."""
    weights = np.maximum(np.eye(len(PHONES)), CLASS_SHARE * MEMBERS @ MEMBERS.T)
    closure, silence = PHONES.index("CL"), PHONES.index("SIL")
    stops = list(map(PHONES.index, STOPS))
    weights[closure, stops], weights[closure, silence], weights[silence, stops] = 1, 0.1, 0.05
    return weights


def place_phones(analysis: Analysis, words: list[Placed]) -> tuple[Tiers, float]:
    """The tiers, and the misfit: in nats a step of speech, against the likeliest phones."""
    phones, boundary = analysis.probabilities.phones, analysis.probabilities.boundary
    fit = np.log(phones @ _heard_as() + FLOOR)
    fit -= fit.max(axis=1, keepdims=True)
    between = np.r_[0, (boundary[1:] + boundary[:-1]) / 2, 0]
    edges = _best_edges(fit, BOUNDARY_WEIGHT * np.log(between + BOUNDARY_FLOOR), words)
    labels = [phone for word in words for phone in ("SIL", *word.phones)] + ["SIL"]
    path = np.repeat(list(map(PHONES.index, labels)), np.diff(edges))
    spoken = max(1, np.sum((path != PHONES.index("SIL")) | (phones[:, -1] < 0.5)))
    misfit = -fit[np.arange(len(path)), path].sum() / spoken

    length_s = len(analysis.wave) / SAMPLE_RATE
    edges_s = np.where(edges == len(fit), length_s, (edges - 0.5) * STEP_S)
    return _tiers(tier_of(edges_s.clip(0, length_s), labels), words), float(misfit)


def _best_edges(fit: np.ndarray, gains: np.ndarray, words: list[Placed]) -> np.ndarray:
    """Where each phone begins, and the last ends. Around each word lies a pause, of any length.

    `fit` is (steps, phones), and `gains` (steps + 1,) are for an edge before each step.
    """
    summed, total = np.r_[0 * fit[:1], fit.cumsum(axis=0)], len(fit)
    times, best = np.zeros(1, int), np.zeros(1)  # where the path so far may end, and its scores
    trail: list[tuple[int, np.ndarray]] = []

    def extend(phone: str, ends: np.ndarray, aim: float | None) -> None:
        nonlocal times, best
        own, is_pause = summed[:, PHONES.index(phone)], phone == "SIL"
        opening = best - own[times]
        record = np.maximum.accumulate(opening)
        holder = np.maximum.accumulate(np.where(opening == record, np.arange(len(times)), 0))
        is_inner = is_pause and bool(trail) and ends[0] < total
        latest = ends - (MIN_PAUSE_STEPS if is_inner else 1 if is_pause else MIN_PHONE_STEPS)
        last = np.searchsorted(times, latest, "right") - 1
        scores = np.where(last >= 0, record[last] + own[ends] + gains[ends], -np.inf)
        starts = times[holder[last]]
        if is_pause:
            skipped = np.where(np.isin(ends, times), np.interp(ends, times, best.clip(-1e9)), -1e9)
            scores -= PAUSE_COST * is_inner
            scores, starts = np.maximum(scores, skipped), np.where(skipped > scores, ends, starts)
        times, best = ends, scores - (0 if aim is None else PULL * np.abs(ends - aim - DELAY_STEPS))
        trail.append((ends[0], starts))

    for word in words:
        span = np.arange(max(0, word.start - REACH_STEPS), min(total, word.end + REACH_STEPS) + 1)
        extend("SIL", span, word.start)
        for number, phone in enumerate(word.phones, start=1):
            extend(phone, span, word.end if number == len(word.phones) else None)
    extend("SIL", np.array([total]), None)
    edges = [total]
    for first, starts in reversed(trail):
        edges.append(starts[edges[-1] - first])
    return np.array(edges[::-1])


def _tiers(phones: list[Interval], words: list[Placed]) -> Tiers:
    ends = np.cumsum([len(word.phones) + 1 for word in words])
    spans = [
        Interval(phones[end - len(word.phones)].start_s, phones[end - 1].end_s, word.text)
        for word, end in zip(words, ends, strict=True)
    ]
    named = [one for one in phones if one.end_s > one.start_s]
    return {
        "words": spans,
        "phones": [one._replace(label=CLASS_OF_PHONE[one.label]) for one in named],
        "phone_names": [one for one in named if one.label != "SIL"],
        "syllables": syllables_of(named, SOUNDS["vowel"].split(), spans),
    }
