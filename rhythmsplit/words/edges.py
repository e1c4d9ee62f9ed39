"""Laying known phones on the labeller's probabilities, near where their words were placed."""

from typing import NamedTuple

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.labeller import MEMBERS, PHONES, SOUNDS, STEP_S
from rhythmsplit.analysis.phones import CLASS_OF_PHONE, syllables_of
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.labels.tiers import Interval, Tiers, tier_of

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
