"""Forced alignment. pocketsphinx places the words, and the labeller then moves every edge."""

import logging
from dataclasses import dataclass, field

import numpy as np
from pocketsphinx import Decoder

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.writer import to_int16
from rhythmsplit.errors import TranscriptError
from rhythmsplit.labels.tiers import Tiers
from rhythmsplit.words.edges import Placed, place_phones
from rhythmsplit.words.pronouncing import Lexicon, Word

log = logging.getLogger(__name__)

# Wider than pocketsphinx's own, which lose the path in noise and in a learner's speech.
BEAMS = {"beam": 1e-80, "wbeam": 1e-60, "pbeam": 1e-80}
# Right transcripts score up to 0.8, and a few of learners' more. Wrong ones mostly pass 1.4.
DOUBTFUL_MISFIT, MAX_MISFIT = 0.9, 1.35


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
