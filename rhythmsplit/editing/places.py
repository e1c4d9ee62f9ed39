"""Where in a recording an edit acts."""

import unicodedata

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.editing.edits import Edit
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.tiers import Interval, Tier

MAX_LISTED = 60


def length_of(analysis: Analysis) -> float:
    wave, rate = analysis.original
    return len(wave) / rate


def syllables_in(analysis: Analysis, span: Interval) -> Tier:
    """The known ones, or else the labeller's, which are made to end where the span does."""
    if known := analysis.labels.get("syllables"):
        return [one for one in known if span.start_s <= (one.start_s + one.end_s) / 2 < span.end_s]
    pairs = zip(analysis.tiers["syllables"], analysis.tiers["nuclei"], strict=True)
    return [
        Interval(max(one.start_s, span.start_s), min(one.end_s, span.end_s), one.label)
        for one, nucleus in pairs
        if span.start_s <= nucleus.start_s < span.end_s
    ]


def place_of(edit: Edit, analysis: Analysis) -> Interval:
    length_s = length_of(analysis)
    span = Interval(edit.start_s or 0.0, length_s if edit.end_s is None else edit.end_s, "")
    if not span.start_s < min(span.end_s, length_s) or span.end_s > length_s + FRAME_S:
        raise RhythmSplitError(
            f"nothing lies from {span.start_s:g} to {span.end_s:g} s. "
            f"Give a span within 0 to {length_s:.3f} s."
        )
    if edit.word is not None or edit.index is not None:
        span = _word(edit, analysis.words)
    if edit.syllable is not None:
        syllables = syllables_in(analysis, span)
        if abs(edit.syllable) > len(syllables):
            raise RhythmSplitError(
                f"{repr(span.label) if span.label else 'it'} has {len(syllables)} syllables, "
                f"and so no syllable {edit.syllable}. Choose another, or give times."
            )
        span = _counted(syllables, edit.syllable)._replace(label=span.label)
    return span._replace(end_s=min(span.end_s, length_s))


def _counted(tier: Tier, number: int) -> Interval:
    return tier[number - 1 if number > 0 else number]


def _bare(word: str) -> str:
    word = unicodedata.normalize("NFC", word).casefold().replace("\u2019", "'")
    return "".join(
        sign for sign in word.strip() if sign == "'" or unicodedata.category(sign)[0] != "P"
    ).strip("'")


def _word(edit: Edit, words: Tier) -> Interval:
    if not words:
        raise RhythmSplitError(
            "its words are not known. Give its text, or put a TextGrid of them beside it."
        )
    listed = ", ".join(f"{n} {one.label}" for n, one in enumerate(words[:MAX_LISTED], start=1))
    listed += ", ..." * (len(words) > MAX_LISTED)
    same = [n for n, one in enumerate(words, 1) if _bare(one.label) == _bare(edit.word or "")]
    if edit.index is None and len(same) == 1:
        return _counted(words, same[0])
    if edit.index is None:
        times = " and ".join(map(str, same))
        cause = f"{edit.word!r} is word {times}" if same else f"it has no word {edit.word!r}"
    elif abs(edit.index) > len(words):
        cause = f"it has no word {edit.index}"
    elif edit.word is None or _bare(_counted(words, edit.index).label) == _bare(edit.word):
        return _counted(words, edit.index)
    else:
        cause = f"word {edit.index} is not {edit.word!r}"
    raise RhythmSplitError(f"{cause}. Give an index from: {listed}.")
