"""Convert files, folders or corpora."""

import re
from argparse import ArgumentTypeError, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from rhythmsplit import __version__
from rhythmsplit.cli.arguments import Parser, add_layout, add_model, load_model, report_skipped
from rhythmsplit.config import Loudness, ReferenceMode, Removal
from rhythmsplit.errors import RhythmSplitError

RECORDED = ("speed", "pitch_shift", "reference", "aspects")  # in the manifest, beside `to`


def _number_or_range(text: str) -> tuple[float, ...]:
    try:
        if len(values := tuple(sorted(map(float, text.split(":"))))) <= 2:
            return values
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is neither a number nor a range such as 0.9:1.1")


def _rate(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def add_arguments(parser: Parser) -> None:
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # so that -2:2 is no option
    add, choose = parser.option, parser.choice
    parser.paths("inputs", "INPUT", "recordings, folders of them, or corpus lists")
    add("--out PATH", "a .wav or .flac for one file, else a folder", required=True)
    add("--to VOICE", "or a blend: anna=0.7,ben=0.3. Repeat it for a folder each", action="append")
    add("--reference AUDIO", "a recording to sound like; with --to, only in timing and contour")
    add("--from VOICE", "the source's; without it, its habits are estimated", dest="from_voice")
    add("--aspects rhythm,pitch,timbre", "what to convert (default: all); the rest stays")
    add(
        "--speed FACTOR", "0.25 to 4, above 1 faster; or a range, as 0.9:1.1", type=_number_or_range
    )
    add("--pitch-shift SEMITONES", "-24 to 24; or a range, as -2:2", type=_number_or_range)
    add("--seed N", "of each file's draws from those ranges (default: 0)", default=0)
    add("--duration SECONDS", "the output's exact length")
    add("--timing LABELS", "where the intervals of --timing-from are to go")
    add("--timing-from LABELS", "the source's own labels: TextGrid, Audacity or .phn")
    add("--tier TIER", "of those TextGrids (default: the finest that differs)")
    add("--strength 0..2", "how much of the change: 0.5, or rhythm=0.5,pitch=2", default="1")
    text = "of the output (default: the model's, or with none the source's)"
    add("--sample-rate HZ|source", text, dest="output_rate", type=_rate)
    add("--labels", "also write each output's TextGrid, with the source's own tiers retimed")
    add("--style STYLE", "one of the target voice's styles")
    add("--from-style STYLE", "the source's style")
    text = "same: copy its timing and contour; style: follow its habits"
    choose("--reference-mode", get_args(ReferenceMode), text)
    add("--reference-voice VOICE", "the reference's voice, if the model knows it")
    text = "auto: the source's, moved with --from by the two voices' usual difference"
    choose("--loudness", get_args(Loudness), text)
    choose("--remove", get_args(Removal)[1:], "silence one input, to hear what it carries")
    add("--save-mel", "also write each mel as .npy, for another vocoder")
    add("--codes NPY", "for a model trained on your own codes: a file, or a folder like INPUT")
    add_layout(parser)
    add_model(parser, required=False, vocoder=True)


def run(args: Namespace) -> int:
    from rhythmsplit.conversion.options import Options

    targets = list(dict.fromkeys(args.to or [None]))
    amounts = {name: given for name in ("speed", "pitch_shift") if (given := getattr(args, name))}
    names = {field.name for field in fields(Options)} - {"to", "speed", "pitch_shift"}
    options = {name: value for name in sorted(names) if (value := getattr(args, name)) is not None}
    for end in (-1, 0):  # Both ends of a range are checked.
        options |= {name: given[end] for name, given in amounts.items()}
        checked = Options(targets[0], **options)
    if args.seed < 0:
        raise RhythmSplitError("--seed takes 0 or more. Correct it.")

    from rhythmsplit.conversion.corpora.batch import convert_tasks
    from rhythmsplit.conversion.corpora.outputs import Journal, check_manifest, write_manifest
    from rhythmsplit.conversion.corpora.tasks import check_tasks, plan_tasks, vary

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
        got["reference"] = args.reference and str(args.reference)
        write_manifest(args.out, done, {name: got[name] for name in got if got[name] is not None})
    report_skipped(problems)
    if len(tasks) == 1:
        drawn = "".join(f", {name} {value}" for name, value in tasks[0].options.items())
        print(f"Wrote {tasks[0].out}{drawn}")
    else:
        print(f"Converted {len(done)} of {len(tasks)} files into {args.out}")
    return len(problems)


def _recipe(args: Namespace, also_read: list[Path]) -> str:
    """All that decides an output, beside its own recording."""
    from rhythmsplit.utils.files import stamp

    files = [*also_read, *map(Path, [*args.plugin, args.vocoder or ""])]
    if args.model:
        files += [args.model, *args.model.glob("model.*"), *args.model.glob("model/model.*")]
    given: dict[str, Any] = vars(args) | {"inputs": None, "out": None}
    return repr([__version__, given, [stamp(str(file)) for file in files if file.is_file()]])
