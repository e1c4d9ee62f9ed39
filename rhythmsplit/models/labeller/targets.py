"""A recording's label file as the labeller's stored targets."""

from pathlib import Path

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.labeller import MEMBERS, PHONES, SOUNDS
from rhythmsplit.audio.frames import FRAME_S, HOP, SAMPLE_RATE
from rhythmsplit.corpus.source import Source
from rhythmsplit.errors import AudioError
from rhythmsplit.features.makers import Maker
from rhythmsplit.labels.alphabets import find_vowels, plain_label
from rhythmsplit.labels.files import choose_tier, find_tier, phones_beside, read_tiers
from rhythmsplit.labels.tiers import Interval, Tier, cut
from rhythmsplit.utils.files import stamp

# A mark is 0, or where a phone begins 1 more than its label's index, and its flags.
MARKS_A_FRAME = 16  # one a millisecond
MARK_SAMPLES = HOP // MARKS_A_FRAME
NUCLEUS_FLAG, WORD_FLAG = 256, 512  # The second is on each edge of a word.
# A label allows some of the network's phones: one, a class's, or any consonant.
LABELS = [*PHONES, *SOUNDS, "consonant"]
ALLOWED = np.r_[np.eye(len(PHONES), dtype=bool), MEMBERS.T, [MEMBERS[:, 1:3].any(axis=1)]]
VOWELS = {*SOUNDS["vowel"].split(), "vowel"}
MAX_FOLDERS = 3  # between a folder of labels and a file


def marks_maker(folder: str) -> Maker:
    """`folder` is laid out as `segment --out` leaves it. With none, labels lie beside the audio."""

    def make(analysis: Analysis, source: Source, _: object) -> np.ndarray:
        path, start_s = _find_labels(source, folder)
        if path is None:
            raise AudioError(
                f"{source.path}: it has no phones {f'in {folder}' if folder else 'beside it'}. "
                "Add its TextGrid, or name their folder as model.labels."
            )
        return marks_of(path, start_s + analysis.window.start / SAMPLE_RATE, analysis.num_frames)

    def detail(source: Source) -> str:
        return stamp(str(_find_labels(source, folder)[0] or ""))

    return Maker("marks", {"marks": LABELS}, make, detail)


def _find_labels(source: Source, folder: str) -> tuple[Path | None, float]:
    """The file, and the source's start in it."""
    audio = Path(source.path)
    if not folder:
        return phones_beside(audio), source.start_s
    if own := phones_beside(Path(folder, source.speaker, f"{source.name}.wav")):
        return own, 0.0
    places = [audio.parts[-count:] for count in range(MAX_FOLDERS + 1, 0, -1)]
    found = (phones_beside(Path(folder, *place)) for place in places if place[0] != audio.anchor)
    return next(filter(None, found), None), source.start_s


def marks_of(path: Path, start_s: float, num_frames: int) -> np.ndarray:
    """(frames, MARKS_A_FRAME). Time that has no label is silence."""
    tiers = read_tiers(path)
    spoken = [phone for phone in choose_tier(tiers, None, path) if not phone.is_silence]
    vowels = find_vowels({phone.label for phone in spoken}, None, path)
    nuclei = _nuclei([one for one in spoken if one.label in vowels], find_tier(tiers, "syllables"))
    marks = np.zeros(num_frames * MARKS_A_FRAME + 1, np.int16)
    marks[0] = silence = 1 + LABELS.index("SIL")
    for phone in spoken:
        times_s = (np.array(phone[:2]) - start_s).clip(0, num_frames * FRAME_S)
        first, end = (times_s * SAMPLE_RATE / MARK_SAMPLES).round().astype(int)
        if first < end:
            label = _label_of(phone.label, phone.label in vowels)
            marks[first] = 1 + LABELS.index(label) + NUCLEUS_FLAG * (phone in nuclei)
            marks[end] = silence
    starts = np.flatnonzero(marks)
    for word in find_tier(tiers, "words") or ():
        for time_s in () if word.is_silence else word[:2]:
            place = (time_s - start_s) * SAMPLE_RATE / MARK_SAMPLES
            if abs((nearest := starts[np.abs(starts - place).argmin()]) - place) < MARKS_A_FRAME:
                marks[nearest] |= WORD_FLAG
    return marks[:-1].reshape(num_frames, -1)


def _nuclei(vowels: Tier, syllables: Tier | None) -> set[Interval]:
    """Each syllable's longest vowel. Without syllables, every vowel."""
    if syllables is None:
        return set(vowels)
    held = (cut(vowels, *syllable[:2]) for syllable in syllables if not syllable.is_silence)
    return {max(own, key=lambda one: one.end_s - one.start_s) for own in held if own}


def _label_of(label: str, is_vowel: bool) -> str:
    """The phone or class that it names, or else only whether it is a vowel."""
    for name in (label, plain_label(label).upper()):
        if name in LABELS and (name in VOWELS) == is_vowel:
            return name
    return "vowel" if is_vowel else "consonant"
