"""Each rhythm model on speech of several kinds: python -m benchmarks.rhythm TASK

emodb: neutral and sad German, there and back, in two folds; and its pauses inserted into timit.
vctk: four similar speakers, each to the others, in three folds.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import permutations
from pathlib import Path

import numpy as np

from benchmarks.judging import SHARED, SPEECH
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.segments import NO_UNIT
from rhythmsplit.config_file import load_config
from rhythmsplit.conversion.converter import Converter
from rhythmsplit.corpus.source import Source
from rhythmsplit.evaluation.experiments.study import Fold, Study
from rhythmsplit.labels.files import read_tiers
from rhythmsplit.utils.parallel import thread_map

MODELS = ("none", "uniform", "segments", "phrases")
# Lengths come from the rhythm model, so the decoder need not be trained.
UNTRAINED = ["train.steps=1", "model.synthesiser=world", "features.perturbed_share=0"]
NEAR_S = 0.04


def score(converted: Path, real: Path) -> dict[str, float]:
    command = [sys.executable, SHARED / "tools/pauses.py", converted, real]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def sentence(source: Source) -> str:
    return Path(source.path).stem.split("_")[-1]


def cross_validate(corpus: Path, folds: int, out: Path, within_speaker: bool) -> Converter:
    """Print each model's errors. Returns the last fold's system."""
    study = Study(corpus, out, load_config(None, UNTRAINED))
    names = sorted(set(map(sentence, study.sources)))
    for number in range(folds):
        test = [source for source in study.sources if sentence(source) in names[number::folds]]
        rest = [source for source in study.sources if source not in test]
        converter = study.system(Fold(f"fold-{number}", rest, test))
        analyses = dict(
            zip(test, thread_map(converter.analyse, [one.path for one in test]), strict=True)
        )
        for source, target in permutations(test, 2):
            if (
                sentence(source) != sentence(target)
                or (source.speaker == target.speaker) != within_speaker
            ):
                continue
            name = f"{source.speaker}-{target.speaker}-{target.style}-{sentence(source)}"
            (out / "real").mkdir(exist_ok=True)
            (out / f"real/{name}.flac").write_bytes(Path(target.path).read_bytes())
            options = {
                "from_voice": source.speaker,
                "from_style": source.style or None,
                "style": target.style or None,
            }
            for model in MODELS:
                system = converter.with_rhythm_model(model)
                result = system.convert(
                    analyses[source], target.speaker, aspects="rhythm", **options
                )
                result.save(out / model / f"{name}.wav")
    for model in MODELS:
        print(model, score(out / model, out / "real"), flush=True)
    return converter


def inserted_pauses(converter: Converter) -> None:
    paths = sorted((SPEECH / "timit").rglob("*.flac"))
    analyses: list[Analysis] = list(thread_map(converter.analyse, paths))
    hits = defaultdict(list)
    for path, analysis in zip(paths, analyses, strict=True):
        words_s = np.ravel([word[:2] for word in read_tiers(path.with_suffix(".wrd"))["words"]])
        for voice in converter.voices:
            result = converter.convert(analysis, voice, style="sad", aspects="rhythm")
            segments = result.segments
            middles = ((segments.edges[:-1] + segments.edges[1:]) / 2)[segments.units == NO_UNIT]
            for time_s in result.source_times_s[middles.astype(int)]:
                hits[voice].append(np.abs(words_s - time_s).min() <= NEAR_S)
    hits["all"] = [hit for own in hits.values() for hit in own]
    for voice, own in hits.items():
        print(
            f"timit to {voice}, sad: {len(own)} pauses inserted, "
            f"{100 * np.mean(own):.0f} % between words"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=("emodb", "vctk"))
    parser.add_argument("--out", type=Path, help="keep the runs and the audio here")
    args = parser.parse_args()
    logging.getLogger("rhythmsplit").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        out = args.out or Path(scratch)
        if args.task == "emodb":
            inserted_pauses(cross_validate(SPEECH / "emodb", 2, out, within_speaker=True))
        else:
            cross_validate(SPEECH / "vctk", 3, out, within_speaker=False)


if __name__ == "__main__":
    main()
