"""A recording's words: aligned from a transcript, or read from the label files beside it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE
from rhythmsplit.corpus.source import Source
from rhythmsplit.errors import RhythmSplitError, TranscriptError
from rhythmsplit.labels.files import find_tier, labels_beside, read_tiers
from rhythmsplit.labels.tiers import Tiers

if TYPE_CHECKING:
    from rhythmsplit.analysis.aligner import Aligner

NAMES = ("words", "phones", "syllables")


@dataclass(frozen=True)
class WordFinder:
    """Each method returns a `words` tier, with `phones` and `syllables` where those are known."""

    lexicon: Path | None = None
    language: str = "en"

    @property
    def files(self) -> list[Path]:
        return [self.lexicon] if self.lexicon else []

    @cached_property
    def aligner(self) -> "Aligner":
        try:
            from rhythmsplit.analysis.aligner import Aligner
            from rhythmsplit.analysis.pronouncing import Lexicon
        except ImportError as error:
            raise RhythmSplitError(
                f"Aligning needs pocketsphinx and num2words ({error}). Install the 'align' extra."
            ) from None
        return Aligner(Lexicon.read(self.lexicon) if self.lexicon else Lexicon())

    def aligned(self, analysis: Analysis, source: Source) -> Tiers:
        """From the source's text; without any, from the text alone of the words beside it."""
        text = source.text or " ".join(
            one.label for one in tiers_beside(source.path, source.span_s).get("words", [])
        )
        if not text:
            raise TranscriptError(
                f"{source.path}: it has no transcript. Give --text, or a transcripts.tsv."
            )
        return self.aligner(analysis, text, source.path)

    def labels_of(self, analysis: Analysis, path: str, text: str = "") -> Tiers:
        """The tiers beside the recording at `path`. If those lack words, any `text` is aligned."""
        tiers = tiers_beside(path)
        if "words" in tiers:
            return fitting(tiers, len(analysis.wave) / SAMPLE_RATE, path)
        return tiers | (self.aligner(analysis, text, path) if text else {})

    def read(self, analysis: Analysis, source: Source) -> Tiers:
        tiers = words_beside(source.path, source.span_s)
        return fitting(tiers, len(analysis.wave) / SAMPLE_RATE, source.path)


def words_beside(path: str, span_s: tuple[float, float | None] | None = None) -> Tiers:
    if "words" not in (tiers := tiers_beside(path, span_s)):
        raise TranscriptError(
            f"{path}: no TextGrid or .wrd beside it has a tier of words. Add one, as "
            "`segment --align` writes it."
        )
    return tiers


def tiers_beside(path: str, span_s: tuple[float, float | None] | None = None) -> Tiers:
    """Those of all its label files, the best first. `words` and `syllables` lose silences."""
    tiers: Tiers = {}
    for labels in reversed(labels_beside(Path(path))):
        own = read_tiers(labels, span_s)
        named = {name: tier for name in NAMES if (tier := find_tier(own, name))}
        tiers |= named | {k: v for k, v in own.items() if all(v is not n for n in named.values())}
    for name in {"words", "syllables"} & tiers.keys():
        tiers[name] = [one for one in tiers[name] if not one.is_silence]
    return {name: tier for name, tier in tiers.items() if tier}


def fitting(tiers: Tiers, length_s: float, name: str) -> Tiers:
    if (end_s := tiers["words"][-1].end_s) > length_s + 2 * FRAME_S:
        raise TranscriptError(
            f"{name}: its words run to {end_s:.2f} s, and it ends at {length_s:.2f} s. "
            "Give that recording's own labels."
        )
    return tiers
