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
    "duration",
    "timing",
    "timing_from",
    "tier",
    "strength",
    "output_rate",
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="recordings, or folders of them")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="PATH",
        help="a .wav or .flac for one file, else a folder",
    )
    add("--to", metavar="VOICE", help="the voice to convert to, or a blend: anna=0.7,ben=0.3")
    add(
        "--reference",
        type=Path,
        metavar="AUDIO",
        help="a recording to sound like; with --to, only in timing and contour",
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
        metavar="FACTOR",
        help=f"{SPEED_RANGE.low:g} to {SPEED_RANGE.high:g}; above 1 is faster",
    )
    add(
        "--pitch-shift",
        type=float,
        metavar="SEMITONES",
        help=f"{PITCH_SHIFT_RANGE.low:g} to {PITCH_SHIFT_RANGE.high:g}",
    )
    add("--duration", type=float, metavar="SECONDS", help="the output's exact length")
    add(
        "--timing",
        type=Path,
        metavar="LABELS",
        help="where the intervals of --timing-from are to go",
    )
    add(
        "--timing-from",
        type=Path,
        metavar="LABELS",
        help="the source's own labels: TextGrid, Audacity or .phn",
    )
    add("--tier", help="of those TextGrids (default: the finest that differs)")
    add(
        "--strength",
        default="1",
        metavar="0..2",
        help="how much of the change to make: 0.5, or rhythm=0.5,pitch=2",
    )
    add(
        "--sample-rate",
        dest="output_rate",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="HZ|source",
        help="of the output (default: the model's, or with none the source's)",
    )
    add(
        "--labels",
        action="store_true",
        help="also write each output's TextGrid, with the source's own tiers retimed",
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
    add_model(parser, required=False, vocoder=True)


def run(args: Namespace) -> int:
    from rhythmsplit.conversion.options import Options

    options = {name: getattr(args, name) for name in OPTIONS}
    # A speed of 1, when it is asked for, is one step of a continuum like any other.
    is_asked = args.speed is not None or args.pitch_shift is not None
    options = {name: value for name, value in options.items() if value is not None}
    changes_nothing = Options(**options).changes_nothing and not is_asked

    from rhythmsplit.conversion.batch import check_tasks, convert_files, plan_tasks

    tasks = plan_tasks(args.inputs, args.out, args.codes)
    if args.timing and len(tasks) > 1:
        raise RhythmSplitError("--timing holds one recording's labels. Give that recording alone.")
    also_read = list(filter(None, [args.reference, args.timing, args.timing_from]))
    check_tasks(tasks, also_read, args.save_mel, args.labels)
    converter = load_model(args)
    if changes_nothing:
        voices = f"--to one of: {', '.join(converter.voices)}" if args.model else "a --model"
        raise RhythmSplitError(
            "Nothing to change. Give --speed, --duration, --timing, --pitch-shift, --reference, "
            f"or {voices}."
        )
    problems = convert_files(converter.prepare(**options), tasks, args.save_mel, args.labels)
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
