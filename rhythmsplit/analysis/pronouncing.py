"""From an English transcript to its words, and the ways that each may be said."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any

from num2words import num2words
from pocketsphinx import get_model_path

from rhythmsplit.analysis.labeller import PHONES
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.utils.files import read_text

Pronunciation = tuple[str, ...]  # ARPAbet, without stress
Entries = dict[str, list[Pronunciation]]
ARPABET = frozenset(PHONES) - {"CL", "SIL"}
# A hyphen or an apostrophe may lie within a word, and a point, comma or colon within a number.
WORD = re.compile(r"[$£€]?[^\W_]+(?:(?:['\u2019-]|(?<=\d)[.,:](?=\d))[^\W_]+)*%?|&")
PART = re.compile(r"\d[\d,]*(?:\.\d+)?(?:st|nd|rd|th)?|[^\W\d_]+(?:'[^\W\d_]+)*|[$£€%&]")
SIGNS = {"$": "dollars", "£": "pounds", "€": "euros", "%": "percent", "&": "and"}
MAX_PRONUNCIATIONS, MAX_DIGITS, MIN_STEM = 12, 15, 4
# For guessing: each spelling's commonest sound. Longer ones come first.
SPELLINGS = dict(
    pair.split(":")
    for pair in """
    tion:SH_AH_N ch:CH sh:SH th:TH ph:F ck:K ng:NG qu:K_W ee:IY ea:IY oo:UW ou:AW ai:EY ay:EY
    oi:OY oy:OY au:AO er:ER ir:ER ur:ER a:AE b:B c:K d:D e:EH f:F g:G h:HH i:IH j:JH k:K l:L m:M
    n:N o:AA p:P q:K r:R s:S t:T u:AH v:V w:W x:K_S y:IY z:Z""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Word:
    text: str  # as it was written, without the punctuation around it
    pronunciations: list[Pronunciation]
    is_guessed: bool


@cache
def _dictionary() -> Entries:
    entries: Entries = {}
    for line in read_text(Path(get_model_path("en-us/cmudict-en-us.dict"))).splitlines():
        word, *phones = line.split()
        entries.setdefault(word.partition("(")[0], []).append(tuple(phones))
    return entries


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold().replace("\u2019", "'"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@dataclass(frozen=True)
class Lexicon:
    """The CMU dictionary, under the user's own entries."""

    own: Entries = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Lexicon":
        """Each line is a word and its phones, as in the CMU dictionary."""
        own: Entries = {}
        for number, line in enumerate(read_text(path).splitlines(), start=1):
            if line.strip() and not line.startswith(("#", ";;;")):
                word, *phones = line.split()
                plain = tuple(phone.upper().rstrip("012") for phone in phones)
                if not plain or set(plain) - ARPABET:
                    raise RhythmSplitError(
                        f"{path}: line {number} is not a word with its ARPAbet phones. "
                        "Write it as: rhythm R IH DH AH M"
                    )
                own.setdefault(_plain(word).partition("(")[0], []).append(plain)
        return cls(own)

    def words_of(self, transcript: str) -> list[Word]:
        return list(map(self._word, WORD.findall(unicodedata.normalize("NFC", transcript))))

    def _listed(self, word: str) -> list[Pronunciation]:
        return self.own.get(word) or _dictionary().get(word, [])

    def _word(self, text: str) -> Word:
        if listed := self._listed(plain := _plain(text)):
            return Word(text, listed, False)
        parts = sorted(PART.findall(plain), key=lambda part: part in "$£€")
        readings = [" ".join(one).split() for one in _some(list(map(_readings, parts)))]
        said = [
            sum(choice, ())
            for reading in readings
            for choice in _some([self._listed(word) or [self._guess(word)] for word in reading])
        ]
        is_guessed = not all(self._listed(word) for reading in readings for word in reading)
        return Word(text, list(dict.fromkeys(filter(None, said))) or [("AH",)], is_guessed)

    def _guess(self, word: str) -> Pronunciation:
        """The longest listed word that it begins with, and the rest by its spelling."""
        stems = (word[:end] for end in range(len(word), MIN_STEM - 1, -1))
        stem = next(filter(self._listed, stems), "")
        rest = re.sub(r"(.)\1(?<![eo])", r"\1", word[len(stem) :]).removesuffix("e")
        sounds = "_".join(SPELLINGS[one] for one in re.findall("|".join(SPELLINGS), rest))
        return (*(self._listed(stem)[0] if stem else ()), *filter(None, sounds.split("_")))


def _some(choices: list[list[Any]]) -> list[tuple[Any, ...]]:
    return list(islice(product(*choices), MAX_PRONUNCIATIONS))


def _readings(part: str) -> list[str]:
    """A number may be read as an amount, as a year, or digit by digit."""
    if not part[0].isdecimal():
        return [SIGNS.get(part, part)]
    number = part.replace(",", "").rstrip("stndrh")
    digits = " ".join(num2words(int(digit)) for digit in number if digit != ".")
    if len(number) > MAX_DIGITS:
        return [digits]
    forms = [num2words(number, ordinal=part[-1].isalpha() and "." not in number), digits]
    if len(part) == 4 and part.isdecimal():
        forms.append(num2words(int(part), to="year"))
    forms = [re.sub(r"[-,]", " ", form) for form in forms]
    return list(dict.fromkeys([*forms, *(form.replace(" and ", " ") for form in forms)]))
