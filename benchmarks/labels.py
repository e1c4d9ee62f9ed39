"""Scoring a folder of TextGrids against a corpus's own labels, in %."""

import unicodedata
from pathlib import Path

import numpy as np

from rhythmsplit.analysis.measures import boundary_scores, count_hits
from rhythmsplit.labels.alphabets import ARPABET_VOWELS, IPA_VOWELS, SYLLABIC_MARKS
from rhythmsplit.labels.files import read_tiers
from rhythmsplit.labels.tiers import Tier, labels_at

STEP_S = 0.005


def _vowels(phones: Tier, is_ipa: bool) -> Tier:
    signs = {*IPA_VOWELS, *SYLLABIC_MARKS}
    if is_ipa:
        return [one for one in phones if signs & set(unicodedata.normalize("NFD", one.label))]
    return [one for one in phones if one.label in ARPABET_VOWELS.split()]


def _labelled(tier: Tier) -> Tier:
    return [one for one in tier if one.label]


def score_counts(grids: Path, table: Path) -> dict[str, float]:
    """Against a syllables.tsv."""
    true = dict(line.split("\t") for line in table.read_text().splitlines())
    tiers = (read_tiers((grids / name).with_suffix(".TextGrid")) for name in true)
    found = np.array([len(_labelled(own["syllables"])) for own in tiers])
    counts = np.array(list(true.values()), int)
    return {"count_error": round(float(100 * np.abs(found - counts).sum() / counts.sum()), 1)}


def score_labels(grids: Path, corpus: Path) -> dict[str, float]:
    """Against TIMIT's files or TextGrids in the IPA. A right syllable holds one vowel's middle."""
    boundaries, syllables, agreement, counts, gaps_s = [], [], [], [], []
    for file in sorted([*corpus.rglob("*.phn"), *corpus.rglob("*.TextGrid")]):
        ours = read_tiers((grids / file.relative_to(corpus)).with_suffix(".TextGrid"))
        tiers = read_tiers(file)
        phones = tiers.get("phones") or tiers["phone"]
        found_s, true_s = (np.array([a for a, _, _ in t[1:]]) for t in (ours["phones"], phones))
        boundaries.append((count_hits(found_s, true_s), len(found_s), len(true_s)))

        vowels = np.reshape([one[:2] for one in _vowels(phones, file.suffix != ".phn")], (-1, 2))
        spoken = [one for one in phones if not one.is_silence]
        times_s = np.arange(spoken[0].start_s, spoken[-1].end_s, STEP_S)
        is_vowel = np.searchsorted(vowels.ravel(), times_s, "right") % 2 == 1
        agreement += [*(is_vowel == (labels_at(ours["phones"], times_s) == "vowel"))]

        spans_s = np.reshape([one[:2] for one in _labelled(ours["syllables"])], (-1, 2))
        held = np.diff(np.searchsorted(vowels.mean(axis=1), spans_s)).ravel()
        syllables.append((np.sum(held == 1), len(held), len(vowels)))
        counts.append((abs(len(held) - len(vowels)), len(vowels)))

        if (words := file.with_suffix(".wrd")).exists() and (said := ours.get("words")):
            edges_s = [
                np.ravel([one[:2] for one in _labelled(tier)])
                for tier in (said, read_tiers(words)["words"])
            ]
            is_same = len(edges_s[0]) == len(edges_s[1])
            gaps_s += [*(np.abs(np.subtract(*edges_s)) if is_same else edges_s[1] + np.inf)]
    scores = boundary_scores(*np.sum(boundaries, axis=0)) | {
        "vowel_accuracy": np.mean(agreement),
        "syllable_f1": boundary_scores(*np.sum(syllables, axis=0))["f1"],
        "count_error": np.divide(*np.sum(counts, axis=0)),
    }
    for ms in (20, 50) if gaps_s else ():
        scores[f"words_{ms}"] = np.mean(np.round(gaps_s, 6) <= ms / 1000)
    return {name: round(100 * float(value), 1) for name, value in scores.items()}


def score(grids: Path, corpus: Path) -> dict[str, float]:
    table = corpus / "syllables.tsv"
    return score_counts(grids, table) if table.exists() else score_labels(grids, corpus)
