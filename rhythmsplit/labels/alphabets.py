"""The alphabets that phones are labelled in. A tier's is recognised whole, or it is refused."""

import re
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path

from rhythmsplit.errors import RhythmSplitError

ARPABET_VOWELS = "aa ae ah ao aw ax ax-h axr ay eh el em en eng er ey ih ix iy ow oy uh uw ux"
ARPABET_CONSONANTS = (
    "b bcl ch cl d dcl dh dx epi f g gcl hh hv jh k kcl l m n ng nx p pcl q r s sh t tcl th v "
    "w wh y z zh"
)
IPA_VOWELS = "aeiouyæøœɐɑɒɔɘəɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏᵻᵿɿʅ"  # noqa: RUF001
SYLLABIC_MARKS = "\u0329\u030d"
SAMPA_VOWEL = r"[@3IU]\\|[aeiouyAEIMOQUVY1236789@{}&](?!\\)"
SAMPA_MARKS = r"_\\|_.\\?|[:~`'%=\"]\\?"
WORD_POSITION = re.compile(r"(?<=.)_[BIES]$")  # Kaldi's
STRESS = re.compile(r"(?<=[A-Za-z])[012]$")
# Of Vowels, Glides and Consonants. Longer mixtures are syllables or words.
VOWEL_SHAPE, CONSONANT_SHAPE = re.compile("G?V{1,3}G?"), re.compile("[CG]{1,3}")

# Each gives a label's kind: "vowel", "consonant", or None if it does not have that label.
Alphabet = Callable[[str], str | None]


def plain_label(label: str) -> str:
    """Without its stress or its place in the word."""
    return STRESS.sub("", WORD_POSITION.sub("", label.strip()))


def _listed(vowels: str, consonants: str) -> Alphabet:
    kinds = dict.fromkeys(vowels.split(), "vowel") | dict.fromkeys(consonants.split(), "consonant")
    return lambda label: kinds.get(plain_label(label).lower())


def _kind_of(shape: str, is_syllabic: bool) -> str | None:
    if CONSONANT_SHAPE.fullmatch(shape):
        return "vowel" if is_syllabic else "consonant"
    return "vowel" if VOWEL_SHAPE.fullmatch(shape) else None


def _ipa(label: str) -> str | None:
    signs = unicodedata.normalize("NFD", WORD_POSITION.sub("", label.strip())).rstrip("0123456789")
    shape = ""
    for sign in signs:
        category = unicodedata.category(sign)
        if category in ("Ll", "Lo"):
            is_ipa = unicodedata.name(sign, "").startswith(("LATIN", "GREEK"))
            shape += (
                "V" if sign in IPA_VOWELS else "G" if sign in "jwɥɹ" else "C" if is_ipa else "?"
            )
        elif category not in ("Mn", "Lm", "Sk", "No") and sign not in ":'":
            return None
    return _kind_of(shape, any(mark in signs for mark in SYLLABIC_MARKS))


def _sampa(label: str) -> str | None:
    signs = re.sub(SAMPA_MARKS, "", WORD_POSITION.sub("", label.strip()))
    symbols = re.findall(rf"({SAMPA_VOWEL})|([jwH]|r\\)(?!\\)|([A-Za-z45?]\\?)|.", signs)
    shape = "".join("V" if v else "G" if g else "C" if c else "?" for v, g, c in symbols)
    return _kind_of(shape, "=" in label)


ALPHABETS: dict[str, Alphabet] = {
    "our classes": _listed("vowel", "sonorant obstruent consonant"),
    "C and V": _listed("v", "c"),
    "ARPAbet": _listed(ARPABET_VOWELS, ARPABET_CONSONANTS),
    "the IPA": _ipa,
    "X-SAMPA": _sampa,
}


def find_vowels(
    labels: Collection[str], given: Collection[str] | None = None, path: Path | str = "the labels"
) -> set[str]:
    """Which of a tier's spoken labels are vowels: those `given`, or else its alphabet's."""
    if given is not None:
        forms = {one: {one, WORD_POSITION.sub("", one), plain_label(one)} for one in labels}
        vowels = {label for label in labels if forms[label].intersection(given)}
        if labels and not vowels:
            raise RhythmSplitError(
                f"{path}: none of its labels ({_some(labels)}) is among --vowels. Add its vowels."
            )
        return vowels
    if set(labels) <= {"obstruent"}:
        return set()
    unknown = {}
    for name, kind_of in ALPHABETS.items():
        kinds = {label: kind_of(label) for label in labels}
        if "vowel" in kinds.values():
            unknown[name] = [label for label in labels if not kinds[label]]
            if not unknown[name]:
                return {label for label in labels if kinds[label] == "vowel"}
    cause = f"no alphabet that we know has a vowel among its labels ({_some(labels)})"
    if unknown:
        nearest = min(unknown, key=lambda name: len(unknown[name]))
        cause = f"its labels are nearest to {nearest}, but these are unknown: "
        cause += _some(unknown[nearest])
    raise RhythmSplitError(
        f"{path}: {cause}. Choose a tier of phones with --tier, or list the vowels with --vowels."
    )


def _some(labels: Collection[str]) -> str:
    return ", ".join(map(repr, sorted(labels)[:12])) + (", ..." if len(labels) > 12 else "")
