"""Rough phones for a recording: pocketsphinx's forced alignment of its words."""

import re
import subprocess
import unicodedata
from functools import cache
from typing import Any

import numpy as np
from pocketsphinx import Decoder

from rhythmsplit.audio.files import to_int16
from rhythmsplit.labels.tiers import Interval, Tier

RECOGNISER = "facebook/wav2vec2-base-960h"
# espeak-ng's English and Dutch sounds, in the IPA, as the nearest of the aligner's.
NEAREST = dict(
    pair.split(":")
    for pair in """
    aɪ:AY aʊ:AW eɪ:EY oʊ:OW ɔɪ:OY ɛɪ:EY œy:AW ʌʊ:AW tʃ:CH dʒ:JH a:AA ɑ:AA æ:AE ɐ:AH
    ʌ:AH ə:AH ɵ:AH ɔ:AO o:OW ɛ:EH e:EY ɜ:ER ɚ:ER ø:ER œ:ER ɪ:IH ᵻ:IH i:IY ʊ:UH u:UW y:UW b:B d:D
    ð:DH f:F ɡ:G h:HH x:HH ɣ:HH k:K l:L ɬ:L m:M n:N ɲ:N ŋ:NG p:P r:R ɹ:R ɾ:D s:S ʃ:SH t:T ʔ:T
    θ:TH v:V ʋ:W w:W j:Y z:Z ʒ:ZH""".split()  # noqa: RUF001, SIM905
)


@cache
def _decoder() -> Decoder:
    return Decoder(lm=None, bestpath=False, loglevel="FATAL")


@cache
def _recogniser() -> Any:
    from transformers import pipeline

    return pipeline("automatic-speech-recognition", RECOGNISER, device="cpu")


def transcribe(wave: np.ndarray) -> str:
    return _recogniser()(wave)["text"]


def _entry(word: str, language: str) -> str:
    """The word's name in the aligner's dictionary, to which it is added if need be."""
    name = word if language == "en-us" else f"{language}_{word}"
    if _decoder().lookup_word(name) is None:
        spoken = subprocess.check_output(["espeak-ng", "-q", "--ipa", "-v", language, word])
        ipa = re.sub(r"\(.*?\)", "", unicodedata.normalize("NFD", spoken.decode()))
        if language == "nl":
            ipa = ipa.replace("ɾ", "r")
        sounds = re.findall("|".join(NEAREST), ipa)
        _decoder().add_word(name, " ".join(NEAREST[sound] for sound in sounds) or "SIL", False)
    return name


def align(wave: np.ndarray, text: str, language: str) -> Tier:
    """ARPAbet's phones and SIL. Empty if the words do not fit the recording."""
    decoder, samples = _decoder(), to_int16(wave).tobytes()

    def listen() -> None:
        decoder.start_utt()
        decoder.process_raw(samples, full_utt=True)
        decoder.end_utt()

    words = [_entry(word, language) for word in re.findall(r"\w[\w']*", text.lower())]
    try:
        decoder.set_align_text(" ".join(words))
        listen()
        decoder.set_alignment()
        listen()
    except RuntimeError:
        return []
    return [
        Interval(
            one.start / 100, (one.start + one.duration) / 100, re.sub(r"\+.*", "SIL", one.name)
        )
        for one in decoder.get_alignment().phones()
    ]
