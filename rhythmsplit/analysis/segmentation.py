"""One recording's segmentation, which measures, scores, saves and shows itself."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from rhythmsplit import registry
from rhythmsplit.analysis.analyser import Analyser
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.labeller import load_labeller, syllables_of
from rhythmsplit.analysis.measures import (
    BOUNDARY_TOLERANCE_S,
    Durations,
    count_hits,
    measure_words,
    rhythm_measures,
    scores_of,
)
from rhythmsplit.analysis.segments import Segments
from rhythmsplit.analysis.teachers import CepstrumTeacher
from rhythmsplit.audio.files import Audio, Recording
from rhythmsplit.audio.frames import SAMPLE_RATE, level_db
from rhythmsplit.config import Config
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.alphabets import find_vowels
from rhythmsplit.labels.files import choose_tier, read_tiers, textgrid
from rhythmsplit.labels.tiers import Interval, Tier, Tiers, cut, inner_boundaries, merged
from rhythmsplit.options import PICTURES, Format
from rhythmsplit.pretrained import locate
from rhythmsplit.utils.files import as_path, write_json, write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LABELS_VERSION = 1
MAX_KEPT_S = 600  # A longer recording is read again when it is drawn or played.
SHOWN_S, MIN_SHOWN_S = 10.0, 0.01  # the first in a notebook
SUFFIXES = tuple(f".{name.lower()}" for name in get_args(Format))


@dataclass(frozen=True)
class Segmentation:
    """Made by `rhythmsplit.segment`. Its labels are model-labelled."""

    name: str
    method: str
    length_s: float
    phones: list[Interval] = field(repr=False)  # by class, or as the user's labels have them
    syllables: list[Interval] = field(repr=False)
    segments: Segments = field(repr=False)  # the method's cuts, with any model's units
    audio: Audio = field(repr=False)  # the samples, or what a long recording is read from
    settings: Config = field(repr=False)
    has_units: bool = False
    words: list[Interval] = field(default_factory=list, repr=False)
    phone_names: list[Interval] = field(default_factory=list, repr=False)  # from aligning
    vowels: Collection[str] = field(default=("vowel",), repr=False)  # among the phones' labels

    @classmethod
    def of(
        cls,
        audio: Audio,
        analyser: Analyser,
        method: str | Path = "phones",
        seed: int = 0,
        q: float | None = None,
        codes: np.ndarray | None = None,
    ) -> "Segmentation":
        """With no teacher, a `method` that needs codes cuts cepstra."""
        analyser, method = with_method(analyser, method)
        segmenter = registry.find("segmenter", method)()
        if analyser.teacher is None and method != "phones":
            analyser = replace(analyser, teacher=CepstrumTeacher())
        waves, segments, length_s = [], [], 0.0
        tiers: Tiers = {"phones": [], "syllables": []}
        for analysis in analyser.windows(audio, codes):
            window = analysis.window
            segments.append(analysis.cut_by(segmenter, seed, q).between(*window.own_frames))
            _extend(tiers, analysis)
            if (length_s := window.end / SAMPLE_RATE) <= MAX_KEPT_S:
                waves.append(analysis.wave[window.lead : len(window.wave) - window.tail])
        return cls(
            Path(Recording(audio).name).name,
            method,
            length_s,
            tiers["phones"],
            tiers["syllables"],
            Segments.joined(segments),
            (np.concatenate(waves), SAMPLE_RATE) if length_s <= MAX_KEPT_S else audio,
            analyser.settings,
            bool(analyser.teacher),
        )

    def with_words(
        self, find: Callable[[Analysis], Tiers], vowels: Collection[str] | None = None
    ) -> "Segmentation":
        """Any phones that `find` knows take the place of the labeller's."""
        tiers = find(Analysis(self.wave, self.settings))
        if not (phones := tiers.get("phones")):
            return replace(self, words=tiers["words"])
        vowels = find_vowels({one.label for one in phones if not one.is_silence}, vowels, self.name)
        return replace(
            self,
            words=tiers["words"],
            phones=phones,
            phone_names=tiers.get("phone_names", []),
            syllables=tiers.get("syllables") or syllables_of(phones, vowels, tiers["words"]),
            vowels=vowels,
        )

    def word_measures(self) -> list[dict[str, Any]]:
        """A row for each word: its times, syllables, F0, level, and the pause after it."""
        if not self.words:
            return []
        return measure_words(self.words, self.syllables, self.f0_hz, level_db(self.wave))

    @cached_property
    def wave(self) -> np.ndarray:
        """At 16 kHz."""
        return Recording(self.audio).read()

    @cached_property
    def f0_hz(self) -> np.ndarray:
        """(frames,), 0 where unvoiced."""
        windows = Analyser(None, None, self.settings).windows(self.audio)
        return np.concatenate([one.f0[slice(*one.window.own_frames)] for one in windows])

    @property
    def tiers(self) -> Tiers:
        own = self.segments.tiers(self.length_s) if self.has_units else {}
        names = "phones", "phone_names", "syllables", "words"
        return own | {
            name: tier for name in names if (tier := getattr(self, name)) or name == "syllables"
        }

    @property
    def durations(self) -> Durations:
        return Durations.of(self.phones, self.syllables, self.vowels)

    def measures(self) -> dict[str, float | None]:
        """Rates, pauses and the rhythm measures, as one row."""
        return rhythm_measures([self.durations])

    def count_matches(
        self,
        labels: str | Path | Tier,
        tier: str | None = None,
        tolerance_s: float = BOUNDARY_TOLERANCE_S,
    ) -> tuple[int, int, int]:
        """Hits, and the numbers of inner boundaries here and in `labels`, a file or a tier."""
        if isinstance(labels, str | os.PathLike):
            labels = choose_tier(read_tiers(Path(labels)), tier, labels)
        true_s = inner_boundaries(labels)
        own = self.phones if self.method == "phones" else self.tiers["units"]
        found_s = inner_boundaries(
            {"syllables": self.syllables, "words": self.words}.get(tier or "") or own
        )
        return count_hits(found_s, true_s, tolerance_s), len(found_s), len(true_s)

    def score(
        self, labels: str | Path, tier: str | None = None, tolerance_s: float = BOUNDARY_TOLERANCE_S
    ) -> dict[str, float]:
        """Precision, recall, F1 and R-value in %, with boundaries matched one to one.

        Args:
            labels: a TextGrid, Audacity labels or a TIMIT file.
            tier: of a TextGrid; by default `phones`, or else its finest. Our syllables are scored
                against one called `syllables`, and the method's cuts against any other.
            tolerance_s: how far apart a matching pair may lie.
        """
        return scores_of(self.count_matches(as_path(labels, "score"), tier, tolerance_s))

    def figure(
        self,
        start_s: float = 0.0,
        end_s: float | None = None,
        *,
        reference: str | Path | None = None,
        tier: str | None = None,
        more: Mapping[str, Sequence[Interval]] | None = None,
        width: float = 7.0,
    ) -> "Figure":
        """Waveform, spectrogram with boundaries and F0, and the tiers.

        Args:
            start_s: where the time axis begins.
            end_s: and ends; by default, with the recording.
            reference: a label file to show as the last tier.
            tier: of that file.
            more: further tiers, by title.
            width: in inches. One column of a paper is about 3.3.
        """
        from rhythmsplit.analysis.figures import segmentation_figure

        end_s = self.length_s if end_s is None else min(end_s, self.length_s)
        if not 0 <= start_s <= end_s - MIN_SHOWN_S:
            raise RhythmSplitError(
                f"{self.name}: nothing can be shown from {start_s:g} to {end_s:g} s. "
                f"Give a range of {MIN_SHOWN_S} s or more, within 0 to {self.length_s:.2f} s."
            )
        tiers = {name: own for name, own in self.tiers.items() if name != "classes"}
        tiers |= {title: list(own) for title, own in (more or {}).items()}
        if reference:
            tiers["reference"] = choose_tier(read_tiers(Path(reference)), tier, reference)
        return segmentation_figure(self.wave, self.f0_hz, tiers, (start_s, end_s), width)

    def save(self, path: str | Path, **figure_options: Any) -> None:
        """The suffix chooses: .TextGrid, .txt (Audacity), .json, .png, .pdf or .svg."""
        path = as_path(path, "save")
        suffix, segments = check_suffix(path), self.segments.within(self.length_s)
        if suffix[1:] in PICTURES:
            from rhythmsplit.utils.drawing import save_figure

            save_figure(self.figure(**figure_options), path, dpi=200)
        elif suffix == ".textgrid":
            write_text(path, textgrid(self.tiers))
        elif suffix == ".txt":
            named = [(a, b, f"{unit} {kind}") for a, b, unit, kind in segments]
            rows = named if self.has_units else self.phones
            write_text(path, "".join(f"{a:.6f}\t{b:.6f}\t{label}\n" for a, b, label in rows))
        else:
            keys = ("start_s", "end_s", "unit", "class")
            content = {
                "version": LABELS_VERSION,
                "audio": self.name,
                "method": self.method,
                "measures": self.measures(),
                **{
                    name: [one._asdict() for one in tier]
                    for name, tier in self.tiers.items()
                    if name not in ("units", "classes")
                },
                "length_s": self.length_s,
                "statistics": self.segments.statistics(),
                "segments": [dict(zip(keys, one, strict=True)) for one in segments],
            }
            write_json(path, content)

    def play(self, index: int | None = None, tier: str = "syllables") -> Any:
        """A notebook's player of one interval of a tier, or with no `index` of the whole."""
        from IPython.display import Audio

        start_s, end_s = (0, self.length_s) if index is None else self.tiers[tier][index][:2]
        return Audio(
            self.wave[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)], rate=SAMPLE_RATE
        )

    def _repr_png_(self) -> bytes:
        from rhythmsplit.utils.drawing import figure_bytes

        return figure_bytes(self.figure(0, SHOWN_S, width=9))


def with_method(analyser: Analyser, method: str | Path) -> tuple[Analyser, str]:
    """A method is a segmenter's name, or a labeller's run, whose phones are then the cuts."""
    name = str(method).lower()
    if name not in registry.PARTS["segmenter"] and (locate(method).is_dir() or "/" in name):
        return replace(analyser, labeller=load_labeller(method)), "phones"
    registry.check("segmenter", name, "method")
    return analyser, name


def _extend(tiers: Tiers, analysis: Analysis) -> None:
    """Add a window's own phones, and the syllables whose nuclei are its own."""
    window, phones, syllables = analysis.window, tiers["phones"], tiers["syllables"]
    span = np.array([window.lead, len(window.wave) - window.tail, window.offset]) / SAMPLE_RATE
    first, *others = cut(analysis.tiers["phones"], *span.tolist())
    phones[-1:] = [*merged([*phones[-1:], first]), *others]  # A seam may have cut one in two.
    own = {nucleus.label for nucleus in cut(analysis.tiers["nuclei"], *span.tolist())}
    for syllable in cut(analysis.tiers["syllables"], *span.tolist()):
        if syllable.label in own:
            syllables.append(syllable._replace(label=str(len(syllables) + 1)))


def check_suffix(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise RhythmSplitError(
            f"{path}: unknown format. End --out with .TextGrid, .txt, .json, .png, .pdf or .svg."
        )
    return path.suffix.lower()
