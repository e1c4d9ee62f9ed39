"""What each paper claims, and whether an experiment's result bears it out."""

from typing import Any, NamedTuple

from rhythmsplit.config import ASPECTS
from rhythmsplit.evaluation.estimates import difference, mean, with_interval
from rhythmsplit.evaluation.experiments.disentangling import CORRELATION, DISTORTION

LENGTH, RDD = "length error, s", "mean RDD"
ABOVE, BELOW = 1, -1


class Claim(NamedTuple):
    """That a row's figure lies on one `side` of a number, or of another row's figure."""

    text: str
    published: str
    column: str
    side: int
    against: str | float
    row: str = ""  # by default, the model's own


CLAIMS = {
    "aspects": [
        Claim(
            f"SpeechSplit: {aspect} is converted apart from the other two",
            "by listeners",
            f"{aspect} moved, %",
            ABOVE,
            " + ".join(other for other in ASPECTS if other != aspect),
            aspect,
        )
        for aspect in ASPECTS
    ],
    "pitch": [
        Claim(
            "SpeechSplit: the contour follows the reference's",
            "1.04 †",
            "GPE, %",
            BELOW,
            "unconverted, level matched",
            "converted, level matched",
        )
    ],
    "removal": [
        Claim("SpeechSplit: with no rhythm, it is blank", "†", CORRELATION, BELOW, 0.5, "rhythm"),
        Claim("SpeechSplit: with no content, it is slurred", "†", DISTORTION, ABOVE, 4, "content"),
    ],
    "fast-slow": [
        Claim("AutoPST: lengths move toward the target's", "0.343", LENGTH, BELOW, "unconverted"),
        Claim("AutoPST: fast and slow change places", "0.111", RDD, ABOVE, 0),
    ],
    "ablations": [
        Claim(f"AutoPST: it beats {variant}", published, LENGTH, BELOW, variant)
        for variant, published in (
            ("random resampling", "0.343 against 0.383"),
            ("no resampling", ""),
            ("one stage", ""),
        )
    ],
    "abnormal-rhythm": [
        Claim("AutoPST: a doubled stretch is undone", "76", "added time removed, %", ABOVE, 50)
    ],
    "styles": [Claim("AutoPST: two styles' tempi change places", "", RDD, ABOVE, 0)],
}


def weigh(claim: Claim, result: dict[str, Any]) -> dict[str, str]:
    """`ours`, `against` and `holds`. A 95 % interval decides, paired where it can be."""
    samples = {row: own.get(claim.column, {}) for row, own in result["samples"].items()}
    own = samples[claim.row or next(row for row in samples if row != "unconverted")]
    figure = mean(own)
    if isinstance(claim.against, str):
        other = samples.get(claim.against, {})
        gap, bound, baseline = difference(own, other), 0.0, mean(other)
        against = f"{claim.against}: {with_interval(baseline)}" if baseline else ""
    else:
        gap, bound, against = figure, claim.against, f"{claim.against:g}"
    if not (figure and gap):
        return {"holds": "not run: this model has no such variant"}
    holds = "undecided: too few sentences"
    if gap["low"] is not None:
        least, most = sorted(claim.side * (gap[end] - bound) for end in ("low", "high"))
        holds = "yes" if least > 0 else "no" if most <= 0 else "undecided"
    return {"ours": with_interval(figure), "against": against, "holds": holds}
