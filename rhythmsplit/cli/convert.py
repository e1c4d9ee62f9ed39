"""Convert files, folders or corpora."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any, get_args

from rhythmsplit import __version__
from rhythmsplit.cli.arguments import add_layout, add_model, load_model, report_skipped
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
    "reference",
    "from_voice",
    "aspects",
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
RECORDED = ("speed", "pitch_shift", "reference", "aspects")  # in the manifest, beside `to`


def _number_or_range(text: str) -> tuple[float, ...]:
    try:
        if len(values := tuple(sorted(map(float, text.split(":"))))) <= 2:
            return values
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is neither a number nor a range such as 0.9:1.1")


def add_arguments(parser: ArgumentParser) -> None:
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # so that -2:2 is no option
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="recordings, folders of them, or corpus lists",
    )
    add(
        "--out",
        type=Path,
        required=True,
        metavar="PATH",
        help="a .wav or .flac for one file, else a folder",
    )
    add(
        "--to",
        action="append",
        metavar="VOICE",
        help="the voice to convert to, or a blend: anna=0.7,ben=0.3. Repeat it for a folder each",
    )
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
        type=_number_or_range,
        metavar="FACTOR",
        help=f"{SPEED_RANGE.low:g} to {SPEED_RANGE.high:g}; above 1 is faster. "
        "A range, as 0.9:1.1, draws one for each file",
    )
    add(
        "--pitch-shift",
        type=_number_or_range,
        metavar="SEMITONES",
        help=f"{PITCH_SHIFT_RANGE.low:g} to {PITCH_SHIFT_RANGE.high:g}, or a range, as -2:2",
    )
    add("--seed", type=int, default=0, help="of the draws from those ranges (default: 0)")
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
    add_layout(parser)
    add_model(parser, required=False, vocoder=True)


def run(args: Namespace) -> int:
    from rhythmsplit.conversion.options import Options

    targets = list(dict.fromkeys(args.to or [None]))
    amounts = {name: given for name in ("speed", "pitch_shift") if (given := getattr(args, name))}
    options = {name: value for name in OPTIONS if (value := getattr(args, name)) is not None}
    for end in (-1, 0):  # Both ends of a range are checked.
        options |= {name: given[end] for name, given in amounts.items()}
        checked = Options(targets[0], **options)
    if args.seed < 0:
        raise RhythmSplitError("--seed takes 0 or more. Correct it.")

    from rhythmsplit.conversion.batch import convert_tasks
    from rhythmsplit.conversion.outputs import Journal, check_manifest, write_manifest
    from rhythmsplit.conversion.tasks import check_tasks, plan_tasks, vary

    unlisted: list[str] = []
    tasks = plan_tasks(args.inputs, args.out, args.codes, args.layout or "auto", unlisted)
    is_one_file = tasks[0].out == args.out
    if args.timing and len(tasks) > 1:
        raise RhythmSplitError("--timing holds one recording's labels. Give that recording alone.")
    if is_one_file and len(targets) > 1:
        raise RhythmSplitError(f"{args.out}: several targets need a folder. Change --out.")
    speeds, shifts = (one if one and one[1:] else None for one in (args.speed, args.pitch_shift))
    tasks = vary(tasks, args.out, targets if len(targets) > 1 else (), speeds, shifts, args.seed)
    also_read = list(filter(None, [args.reference, args.timing, args.timing_from]))
    check_tasks(tasks, also_read, args.save_mel, args.labels)
    has_manifest = not is_one_file and any(task.listed or task.options for task in tasks)
    if has_manifest:
        check_manifest(args.out, args.inputs)

    converter = load_model(args)
    # A speed of 1, when it is asked for, is one step of a continuum like any other.
    if checked.changes_nothing and not amounts:
        voices = f"--to one of: {', '.join(converter.voices)}" if args.model else "a --model"
        raise RhythmSplitError(
            "Nothing to change. Give --speed, --duration, --timing, --pitch-shift, --reference, "
            f"or {voices}."
        )
    jobs = {to if len(targets) > 1 else None: converter.prepare(to, **options) for to in targets}
    journal = None
    if has_manifest or len(tasks) > 1:
        suffixes = [".npy"] * args.save_mel + [".TextGrid"] * args.labels
        journal = Journal(args.out, _recipe(args, also_read), suffixes)
    outcomes = convert_tasks(jobs, tasks, args.save_mel, args.labels, journal)
    done = [task for task, problem in zip(tasks, outcomes, strict=True) if not problem]
    problems = [*unlisted, *filter(None, outcomes)]
    if not done:
        report_skipped(problems[:-1])
        raise RhythmSplitError(problems[-1])
    if has_manifest:
        got = {"to": targets[0]} | {name: options.get(name) for name in RECORDED}
        write_manifest(
            args.out,
            done,
            {
                name: str(value) if isinstance(value, Path) else value
                for name, value in got.items()
                if value is not None
            },
        )
    report_skipped(problems)
    if len(tasks) == 1:
        drawn = "".join(f", {name} {value}" for name, value in tasks[0].options.items())
        print(f"Wrote {tasks[0].out}{drawn}")
    else:
        print(f"Converted {len(done)} of {len(tasks)} files into {args.out}")
    return len(problems)


def _recipe(args: Namespace, also_read: list[Path]) -> str:
    """All that decides an output, beside its own recording."""
    from rhythmsplit.features.makers import stamp

    files = [*also_read, *map(Path, [*args.plugin, args.vocoder or ""])]
    if args.model:
        files += [args.model, *args.model.glob("model.*"), *args.model.glob("model/model.*")]
    given: dict[str, Any] = vars(args) | {"inputs": None, "out": None}
    return repr([__version__, given, [stamp(str(file)) for file in files if file.is_file()]])
