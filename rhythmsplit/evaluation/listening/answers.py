"""Listeners' answers, unblinded by their test's key."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rhythmsplit.errors import DamagedError, RhythmSplitError
from rhythmsplit.evaluation.estimates import Figures, Samples, samples_of_cases
from rhythmsplit.utils.files import read_versioned_json

VERSION, KEY = 1, "key-{}.json"
ADVICE = "Give the files that listeners saved, in the folder that listening wrote."
MOS = "Mean opinion score, 1 to 5"


def are_answers(path: Path) -> bool:
    if path.is_dir():
        return any(path.glob(KEY.format("*"))) and not (path / "results.json").exists()
    return path.name.startswith("answers") and path.suffix == ".json"


def _cases(answers: dict[str, Any], key: dict[str, Any]) -> list[tuple[str, str, Figures]]:
    clips, first = dict(enumerate(key["clips"])), key["systems"][0]
    rated: list[tuple[str, str, str, float]] = []
    for one in answers["mos"]:
        system, item = clips[one["clip"]]
        rated.append((system, item, MOS, range(1, 6).index(one["score"]) + 1))
    for one in answers["ab"]:
        (number,) = (number for number in one["clips"] if clips[number][0] != first)
        system, item = clips[number]
        rated.append((system, item, f"Preferred to {first}, %", 100 * (one["chosen"] == number)))
    return [
        (repr((answers["listener"], item)), Path(item).name, {system: {measure: (value, 1)}})
        for system, item, measure, value in rated
    ]


def read_answers(paths: Sequence[Path]) -> dict[str, dict[str, Samples]]:
    """By system and measure. A listener's file counts once, however many copies there are."""
    files = [f for p in paths for f in (sorted(p.rglob("answers*.json")) if p.is_dir() else [p])]
    if not files:
        raise RhythmSplitError(f"{paths[0]}: nobody has answered yet. {ADVICE}")
    cases, keys = [], []
    for file in files:
        answers = read_versioned_json(file, VERSION, "file of answers", ADVICE)
        try:
            name = KEY.format(answers["listening_test"])
            places = (folder / name for folder in file.absolute().parents)
            if not (place := next(filter(Path.is_file, places), None)):
                raise RhythmSplitError(f"{file}: its test's {name} is not beside it. {ADVICE}")
            keys.append(read_versioned_json(place, VERSION, "key", ADVICE))
            cases += _cases(answers, keys[-1])
        except (KeyError, TypeError, ValueError):
            raise DamagedError(f"{file}: the answers are damaged. {ADVICE}") from None
        if keys[-1] != keys[0]:
            raise RhythmSplitError(f"{file}: it answers another test than {files[0]}. Move it.")
    samples = samples_of_cases(cases)
    return {system: samples.get(system, {}) for system in keys[0]["systems"]}
