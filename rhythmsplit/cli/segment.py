"""Write a recording's segments as a TextGrid, Audacity labels, JSON or a picture."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rhythmsplit.cli.arguments import add_model, load_model
from rhythmsplit.errors import RhythmSplitError

SUFFIXES = (".textgrid", ".txt", ".json", ".png")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", type=Path, metavar="AUDIO")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help=".TextGrid, .txt (Audacity), .json or .png",
    )
    add(
        "--method",
        default="units",
        help="phone-like units (default), AutoPST's segment_np, or a plugin's segmenter",
    )
    add("--seed", type=int, default=0, help="of segment_np's draws")
    add(
        "--quantile",
        type=float,
        metavar="Q",
        help="a fixed q for segment_np, 0 to 2, instead of draws",
    )
    add("--codes", type=Path, metavar="NPY", help="for a model trained on your own codes")
    add_model(parser)


def run(args: Namespace) -> int:
    if args.out.suffix.lower() not in SUFFIXES:
        raise RhythmSplitError(
            f"{args.out}: unknown format. End --out with .TextGrid, .txt, .json or .png."
        )

    from rhythmsplit.features.teachers import load_array
    from rhythmsplit.rhythm.labels import write_labels
    from rhythmsplit.utils.files import refuse_overwriting

    refuse_overwriting(
        [args.out],
        [
            args.audio,
            args.model / "units.txt",
            args.model / "model.json",
            *args.model.glob("model/*"),
        ],
    )
    codes = load_array(args.codes) if args.codes else None
    speech = load_model(args).segment(args.audio, args.method, abs(args.seed), args.quantile, codes)
    if args.out.suffix.lower() == ".png":
        from rhythmsplit.evaluation.figures import save_figure, speech_figure

        save_figure(speech_figure({args.audio.name: speech}), args.out)
    else:
        write_labels(
            args.out,
            speech.segments,
            speech.length_s,
            {"audio": args.audio.name, "method": args.method},
        )
    figures = speech.segments.statistics()
    print(
        f"Wrote {args.out}: {len(speech.segments)} segments; "
        f"speaking rate {figures['segments_per_s']:.1f} segments and "
        f"{figures['sonorant_stretches_per_s']:.1f} sonorant stretches a second; "
        f"{figures['num_pauses']} pauses, "
        f"{figures['mean_pause_s']:.2f} s on average, {figures['pause_share']:.0%} of the time"
    )
    return 0
