"""Convert files or folders."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import get_args

from rhythmsplit.cli.arguments import add_model, load_model, report_skipped
from rhythmsplit.config import (
    ASPECTS,
    PITCH_SHIFT_RANGE,
    SPEED_RANGE,
    Loudness,
    ReferenceMode,
    Removal,
)
from rhythmsplit.errors import RhythmSplitError

OPTIONS = (
    "to",
    "reference",
    "from_voice",
    "aspects",
    "speed",
    "pitch_shift",
    "style",
    "from_style",
    "reference_mode",
    "reference_voice",
    "loudness",
    "remove",
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="recordings, or folders of them")
    add(
        "--out", type=Path, required=True, metavar="PATH", help="a .wav for one file, else a folder"
    )
    add("--to", metavar="VOICE", help="the voice to convert to")
    add(
        "--reference", type=Path, metavar="AUDIO", help="instead of --to: a recording to sound like"
    )
    add(
        "--from",
        dest="from_voice",
        metavar="VOICE",
        help="the source's voice; without it, its habits are estimated",
    )
    add(
        "--aspects",
        metavar=",".join(ASPECTS),
        help="what to convert (default: all); the rest stays",
    )
    add(
        "--speed",
        type=float,
        default=1.0,
        metavar="FACTOR",
        help=f"{SPEED_RANGE.low:g} to {SPEED_RANGE.high:g}; above 1 is faster",
    )
    add(
        "--pitch-shift",
        type=float,
        default=0.0,
        metavar="SEMITONES",
        help=f"{PITCH_SHIFT_RANGE.low:g} to {PITCH_SHIFT_RANGE.high:g}",
    )
    add("--style", help="one of the target voice's styles")
    add("--from-style", metavar="STYLE", help="the source's style")
    add(
        "--reference-mode",
        choices=get_args(ReferenceMode),
        default="auto",
        help="same: copy its timing and contour; style: follow its habits",
    )
    add("--reference-voice", metavar="VOICE", help="the reference's voice, if the model knows it")
    add(
        "--loudness",
        choices=get_args(Loudness),
        default="auto",
        help="auto: the source's, moved with --from by the two voices' usual difference",
    )
    add(
        "--remove",
        choices=list(filter(None, get_args(Removal))),
        default="",
        help="silence one input, to hear what it carries",
    )
    add("--save-mel", action="store_true", help="also write each mel as .npy, for another vocoder")
    add(
        "--codes",
        type=Path,
        metavar="NPY",
        help="for a model trained on your own codes: a file, or a folder like INPUT",
    )
    add_model(parser, vocoder=True)


def run(args: Namespace) -> int:
    from rhythmsplit.conversion.options import Options

    options = {name: getattr(args, name) for name in OPTIONS}
    has_target = Options(**options).target is not None or args.reference

    from rhythmsplit.conversion.batch import check_tasks, convert_files, plan_tasks

    tasks = plan_tasks(args.inputs, args.out, args.codes)
    check_tasks(tasks, [args.reference] if args.reference else [], args.save_mel)
    converter = load_model(args)
    if not (has_target or args.speed != 1 or args.pitch_shift or args.remove):
        raise RhythmSplitError(
            f"Nothing to change. Give --reference, --speed, --pitch-shift, or --to one of: "
            f"{', '.join(converter.voices)}."
        )
    problems = convert_files(converter.prepare(**options), tasks, args.save_mel)
    if len(problems) == len(tasks):
        report_skipped(problems[:-1])
        raise RhythmSplitError(problems[-1])
    report_skipped(problems)
    print(
        f"Wrote {tasks[0].out}"
        if len(tasks) == 1
        else f"Converted {len(tasks) - len(problems)} of {len(tasks)} files into {args.out}"
    )
    return len(problems)
