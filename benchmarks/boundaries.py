"""The labeller against corpora's own labels: python -m benchmarks.boundaries [RUN]"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import rhythmsplit
from benchmarks.data import SPEECH, TRAIN
from benchmarks.labels import score
from rhythmsplit.analysis.measures import MEASURES, rhythm_measures
from rhythmsplit.labels.files import read_tiers, textgrid
from rhythmsplit.labels.tiers import tier_of

TIMIT = SPEECH / "timit"
PHONE_S, SYLLABLE_S = 0.08, 0.2  # of the baseline


def cut_evenly(grids: Path) -> None:
    """The baseline is told where the speech begins and ends, and hears nothing else."""
    for path in grids.rglob("*.TextGrid"):
        spoken = [one for one in read_tiers(path)["phones"] if not one.is_silence]
        start_s, end_s = (spoken[0].start_s, spoken[-1].end_s) if spoken else (0, SYLLABLE_S)
        tiers = {}
        for name, length_s in (("phones", PHONE_S), ("syllables", SYLLABLE_S)):
            count = max(1, round((end_s - start_s) / length_s))
            labels = np.resize(["obstruent", "vowel"], count).tolist()
            tiers[name] = tier_of(np.linspace(start_s, end_s, count + 1), labels)
        path.write_text(textgrid(tiers))


def print_agreement(method: str) -> None:
    """Of each measure with the same measure of TIMIT's labels."""
    found = rhythmsplit.measure(TIMIT, method=method)
    real = rhythmsplit.measure(*sorted(TIMIT.rglob("*.phn")))
    for name in (name for name in MEASURES if not name.startswith("mean_")):
        clips, speakers = (
            np.array([[one[name] for one in getattr(tables, rows)] for tables in (found, real)])
            for rows in ("clips", "speakers")
        )
        print(
            f"{name}: r over clips {np.corrcoef(clips)[0, 1]:.2f}, over speakers "
            f"{np.corrcoef(speakers)[0, 1]:.2f}; "
            f"{found.overall[name]:.3g} for {real.overall[name]:.3g}"
        )


def print_sampling_error(method: str) -> None:
    """How far 95 in 100 random draws of one voice's sentences lie from the figure of them all."""
    rng, errors = np.random.default_rng(0), {10: [], 30: [], 120: []}
    for voice in sorted(path for path in TRAIN.iterdir() if path.is_dir()):
        clips = [one.durations for one in rhythmsplit.measure(voice, method=method).measured]
        whole = rhythm_measures(clips)
        for length_s, own in errors.items():
            count = round(length_s / whole["speech_s"] * len(clips))
            for _ in range(300):
                drawn = rhythm_measures([clips[n] for n in rng.integers(len(clips), size=count)])
                own.append([abs((drawn[name] or 0) - whole[name]) for name in MEASURES])
    for length_s, own in errors.items():
        limits = zip(MEASURES, np.quantile(own, 0.95, axis=0), strict=True)
        print(f"{length_s} s:", ", ".join(f"{name} {limit:.2g}" for name, limit in limits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", help="whose codes two methods cut, if not the labeller's")
    parser.add_argument("--method", default="phones", help="a run that trained another labeller")
    args = parser.parse_args()
    for name in ("timit", "languages", "learners/test"):
        with tempfile.TemporaryDirectory() as scratch:
            rhythmsplit.measure(SPEECH / name, out=scratch, method=args.method)
            print(name, score(Path(scratch), SPEECH / name))
            cut_evenly(Path(scratch))
            print(name, "cut evenly", score(Path(scratch), SPEECH / name), flush=True)
    print_agreement(args.method)
    print_sampling_error(args.method)
    model = rhythmsplit.load(args.run)
    for method in ("units", "segment_np"):
        row = rhythmsplit.measure(TIMIT, against=TIMIT, model=model, method=method).overall
        print(f"{method}: F1 {row['f1']:.1f}, R-value {row['r_value']:.1f}")


if __name__ == "__main__":
    main()
