"""Where a pause may be inserted: between two words, and best where a phrase seems to end."""

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import nearest, seconds_to_edges

MIN_PHRASE_FRAMES = 20  # between an inserted pause and any other
EVEN_ODDS = 1.0  # the threshold that asks for no more than those
SURE, PHRASE_WEIGHT = 10.0, 0.1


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
