"""Write recordings' phones and syllables, measure their rhythm, and score them against labels."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rhythmsplit.cli.arguments import add_model, load_model, report_skipped
from rhythmsplit.errors import RhythmSplitError

if TYPE_CHECKING:
    from rhythmsplit.segmentation.segmenting import Segmenting

FORMATS = ("TextGrid", "json", "txt", "png", "pdf", "svg")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="recordings, folders or lists; or TextGrids to measure",
    )
    add(
        "--out",
        type=Path,
        metavar="PATH",
        help="a folder, or for one recording a file whose suffix is a --format",
    )
    add(
        "--format",
        type=lambda text: {name.lower(): name for name in FORMATS}.get(text.lower(), text),
        choices=FORMATS,
        help="of each recording's file in a folder (default: TextGrid)",
    )
    add(
        "--method",
        default="phones",
        help="phones (default), a codebook's units, AutoPST's segment_np, or a plugin's",
    )
    add("--seed", type=int, default=0, help="of segment_np's draws")
    add(
        "--quantile",
        type=float,
        metavar="Q",
        help="a fixed q for segment_np, 0 to 2, instead of draws",
    )
    add(
        "--against",
        type=Path,
        metavar="LABELS",
        help="score against this label file, or a folder laid out like INPUT",
    )
    add("--tier", help="of the labels given (default: phones, else the finest)")
    add(
        "--tolerance",
        type=float,
        default=0.02,
        metavar="SECONDS",
        help="of a match (default: 0.02)",
    )
    add(
        "--from-labels",
        action="store_true",
        help="measure a folder's own label files, and not its audio",
    )
    add("--vowels", metavar="a,e,...", help="the labels that are vowels, if not ARPAbet, IPA or V")
    add("--start", type=float, default=0.0, metavar="SECONDS", help="of a figure")
    add("--end", type=float, metavar="SECONDS", help="of a figure")
    add("--width", type=float, default=7.0, metavar="INCHES", help="of a figure (default: 7)")
    add("--codes", type=Path, metavar="NPY", help="for a model trained on your own codes")
    add_model(parser, required=False)


def run(args: Namespace) -> int:
    if not (args.out or args.against):
        raise RhythmSplitError("Nothing to do. Give --out, or --against labels to score.")
    if not (0 < args.tolerance <= 1 and 2 <= args.width <= 100):
        raise RhythmSplitError(
            "--tolerance takes 0 to 1 s, and --width 2 to 100 inches. Correct them."
        )
    if args.against and not args.against.exists():
        raise RhythmSplitError(f"{args.against}: no such labels. Check the path.")

    from rhythmsplit.segmentation.corpus import CorpusJob
    from rhythmsplit.segmentation.result import SUFFIXES, check_suffix
    from rhythmsplit.segmentation.segmenting import Segmenting

    first, out = args.inputs[0], args.out
    is_one = len(args.inputs) == 1 and not first.is_dir()
    names_a_file = (
        out and not out.is_dir() and (out.suffix.lower() in SUFFIXES or (is_one and out.suffix))
    )
    if names_a_file:
        if check_suffix(out)[1:] != (args.format or out.suffix[1:]).lower() or not is_one:
            raise RhythmSplitError(
                f"{out}: a file holds one recording, in its suffix's format. "
                "Give a folder as --out."
            )
    elif args.codes or (args.against and args.against.is_file() and not is_one):
        raise RhythmSplitError(
            "--codes, or one file as --against, goes with one recording and one file as --out."
        )
    segmenting = Segmenting(load_model(args).analyser, args.method, abs(args.seed), args.quantile)
    figure_options = {"start_s": args.start, "end_s": args.end, "width": args.width}
    if names_a_file:
        print(f"Wrote {out}: {_describe(_segment_one(args, segmenting, figure_options), args)}")
        return 0
    vowels = args.vowels.replace(",", " ").split() if args.vowels else None
    suffix = f".{args.format or 'TextGrid'}"
    job = CorpusJob(
        segmenting, out, suffix, args.against, args.tier, args.tolerance, vowels, figure_options
    )
    tables = job.run(args.inputs, args.from_labels)
    failures = report_skipped(tables.problems)
    where = f", into {out} with clips.csv and speakers.csv" if out else ""
    print(f"{len(tables.measured)} files{where}: {_describe(tables.overall, args)}")
    return failures


def _segment_one(
    args: Namespace, segmenting: "Segmenting", figure_options: dict[str, Any]
) -> dict[str, Any]:
    from rhythmsplit.features.teachers import load_array
    from rhythmsplit.rhythm.tiers import find_labels
    from rhythmsplit.utils.files import refuse_overwriting

    (audio,), model = args.inputs, args.model
    reference = args.against and find_labels(args.against, Path(audio.name), args.tier)
    if args.against and not reference:
        raise RhythmSplitError(f"{args.against}: it has no labels for {audio.name}. Name the file.")
    stored = [model / "units.txt", model / "model.json", *model.glob("model/*")] if model else []
    refuse_overwriting([args.out], [audio, *stored, *filter(None, [reference])])
    result = segmenting(audio, load_array(args.codes) if args.codes else None)
    scores = result.score(reference, args.tier, args.tolerance) if reference else {}
    result.save(args.out, reference=reference, tier=args.tier, **figure_options)
    return result.measures() | scores


def _describe(row: dict[str, Any], args: Namespace) -> str:
    text = "no speech"
    if row["speech_s"]:
        text = (
            f"speaking rate {row['speech_rate']:.2f} syllables a second, "
            f"{row['articulation_rate']:.2f} without pauses; {row['num_syllables']} syllables; "
            f"{row['num_pauses']} pauses, {row['pause_share']:.0%} of the time"
        )
    if "f1" in row:
        text += (
            f"\nBoundaries matched one to one within {1000 * args.tolerance:g} ms: "
            f"F1 {row['f1']:.1f}, R-value {row['r_value']:.1f}, "
            f"precision {row['precision']:.1f}, recall {row['recall']:.1f}"
        )
    return text
