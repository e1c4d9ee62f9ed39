"""Releases 0.1.0 and 0.2.0 read tempo from the codes.

Their runs hold no audio to measure the voices again, so other speech is measured as those were.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.labels.tiers import merged

Norms = dict[str, np.ndarray]


def upgrade_profile(profile: dict[str, Any], settings: dict[str, Any]) -> None:
    """Give each voice the one `slowness` that the run's rhythm model went by."""
    old = profile["norms"]
    voices = profile["voices"].values()
    rhythms = [one["rhythm"] for own in voices for one in (own["prosody"], *own["styles"].values())]
    trust, gain = old.get("trust", 1.0), settings.get("rhythm.tempo_gain", 1.15)
    norms = {"pace": old["pace"], "response": old["response"], "trust": [trust]}
    if settings["rhythm.model"] != "segments" and all(
        "code_speed" in one.get("measures", ()) for one in rhythms
    ):
        weight = 1 - trust * (1 - settings.get("rhythm.vowel_weight", 0.22))
        norms["weights"] = weights = [(1 - weight) / old["response"][0], weight]
        rates = [[one["measures"][key] for key in ("code_speed", "vowel_rate")] for one in rhythms]
        logs = np.log(np.array(rates) + 1e-6)
        norms["usual"] = usual = logs.mean(axis=0).tolist()
        tempi = (usual - logs) @ weights
    else:
        norms["gain"], tempi = [gain], [gain * one["slowness"] for one in rhythms]
    for rhythm, tempo in zip(rhythms, tempi, strict=True):
        del rhythm["class_habits"], rhythm["unit_habits"]
        rhythm["measures"] = rhythm.get("measures", {}) | {"code_slowness": rhythm["slowness"]}
        rhythm["slowness"] = tempo
    profile["norms"] = {"of_codes": norms}


def code_slowness(norms: Norms, recordings: Sequence[Any], counted: Sequence[np.ndarray]) -> float:
    pairs = list(zip(recordings, counted, strict=True))
    found = max(0.0, sum(one.pace[mask].sum() for one, mask in pairs)) + 1e-6
    expected = sum(norms["pace"][one.units[mask]].sum() for one, mask in pairs) + 1e-6
    return float(np.clip(np.log(expected / found) / norms["response"][0], -1, 1))


def slowness(norms: Norms, recordings: Sequence[Any], counted: Sequence[np.ndarray]) -> float:
    if "gain" in norms:
        return float(norms["gain"][0]) * code_slowness(norms, recordings, counted)
    paces = np.concatenate([one.pace[one.speech] for one in recordings]).clip(0)
    phones = [phone.label for one in recordings for phone in merged(one.tiers["phones"])]
    rates = paces.mean() + 1e-6, max(1, phones.count("vowel")) / (len(paces) * FRAME_S)
    return float((norms["usual"] - np.log(rates)) @ norms["weights"])


def local_slowness(norms: Norms, analysis: Any, measures: dict[str, float]) -> np.ndarray:
    own = measures.get("code_slowness", code_slowness(norms, [analysis], [analysis.speech]))
    pace, response = norms["pace"], norms["response"][0]
    gaps = pace[analysis.units] - analysis.pace * np.exp(own * response)
    return norms["trust"] * gaps / (pace.mean() * response) * analysis.speech
