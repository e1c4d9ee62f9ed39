"""Convert files, folders or corpora."""

import re
from argparse import ArgumentTypeError, Namespace
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from rhythmsplit import __version__
from rhythmsplit.cli.arguments import (
    Parser,
    add_layout,
    add_model,
    add_overwrite,
    load_model,
    report_skipped,
)
from rhythmsplit.config import Loudness, ReferenceMode, Register, Removal
from rhythmsplit.errors import RhythmSplitError

if TYPE_CHECKING:
    from rhythmsplit.conversion.job import Job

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
    add("--reference AUDIO", "a recording or folder to sound like; with --to, only in prosody")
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
    text = "whose level of pitch; auto keeps the source's for its own sentence, with no model"
    choose("--register", get_args(Register), text)
    add("--words", "insert pauses only between the words of the labels beside each input")
    add("--reference-voice VOICE", "the reference's voice, if the model knows it")
    text = "auto: the source's, moved with --from by the two voices' usual difference"
    choose("--loudness", get_args(Loudness), text)
    choose("--remove", get_args(Removal)[1:], "silence one input, to hear what it carries")
    add("--save-mel", "also write each mel as .npy, for another vocoder")
    add("--codes NPY", "for a model trained on your own codes: a file, or a folder like INPUT")
    add_layout(parser)
    add_overwrite(parser)
    add_model(parser, vocoder=True)


def run(args: Namespace) -> int:
    targets = list(dict.fromkeys(args.to or [None]))
    options = _options(args, targets[0])

    from rhythmsplit.conversion.corpora.batch import LABELS, MEL, Batch
    from rhythmsplit.conversion.corpora.manifest import MANIFEST, write_manifest
    from rhythmsplit.conversion.corpora.tasks import plan_tasks, vary
    from rhythmsplit.legacy.outputs import finished_by_release_2
    from rhythmsplit.utils.outputs import OutputFolder

    unlisted: list[str] = []
    tasks = plan_tasks(args.inputs, args.out, args.codes, args.layout or "auto", unlisted)
    is_named = tasks[0].out == args.out
    if args.timing and len(tasks) > 1:
        raise RhythmSplitError("--timing holds one recording's labels. Give that recording alone.")
    if is_named and len(targets) > 1:
        raise RhythmSplitError(f"{args.out}: several targets need a folder. Change --out.")
    speeds, shifts = (one if one and one[1:] else None for one in (args.speed, args.pitch_shift))
    tasks = vary(tasks, args.out, targets if len(targets) > 1 else (), speeds, shifts, args.seed)

    folder = (OutputFolder.around if is_named else OutputFolder)(
        args.out, "convert", args.overwrite
    )
    also_read = _also_read(args)
    stamps = _stamps(args, also_read)
    arguments = vars(args) | {"inputs": None, "out": None, "overwrite": None}
    asked = {"to": targets[0]} | {name: options.get(name) for name in RECORDED}
    asked["reference"] = args.reference and str(args.reference)
    batch = Batch(
        folder,
        [suffix for suffix, is_asked in ((MEL, args.save_mel), (LABELS, args.labels)) if is_asked],
        repr([__version__, arguments, stamps]),
        {name: value for name, value in asked.items() if value is not None},
        is_named,
    )
    with nullcontext() if is_named else folder.locked():
        folder.spare([*args.inputs, *also_read])
        manifest = folder.root / MANIFEST
        is_listed = not is_named and any(task.listed or task.options for task in tasks)
        has_manifest = is_listed or bool(folder.entry(manifest))
        folder.claim([manifest] if has_manifest else [])
        pending = batch.pending(tasks, finished_by_release_2(args.out, arguments, stamps))
        jobs = _jobs(args, targets, options)
        try:
            failed = batch.convert(jobs, pending)
        finally:
            if has_manifest:
                write_manifest(folder, tasks)
    problems = [*unlisted, *failed]
    if len(failed) == len(tasks):
        report_skipped(problems[:-1])
        raise RhythmSplitError(problems[-1])
    report_skipped(problems)
    if len(tasks) == 1:
        drawn = "".join(f", {name} {value}" for name, value in tasks[0].options.items())
        print(f"Wrote {tasks[0].out}{drawn}")
    else:
        print(f"Converted {len(tasks) - len(failed)} of {len(tasks)} files into {args.out}")
    return len(problems)


def _options(args: Namespace, to: str | None) -> dict[str, Any]:
    """Those that were given, checked. A range is checked at both ends, and gives its first."""
    from rhythmsplit.conversion.options import Options

    amounts = {name: given for name in ("speed", "pitch_shift") if (given := getattr(args, name))}
    names = {field.name for field in fields(Options)} - {"to", "speed", "pitch_shift"}
    options = {name: value for name in sorted(names) if (value := getattr(args, name)) is not None}
    for end in (-1, 0):
        options |= {name: given[end] for name, given in amounts.items()}
        Options(to, **options)
    if args.seed < 0:
        raise RhythmSplitError("--seed takes 0 or more. Correct it.")
    return options


def _jobs(
    args: Namespace, targets: list[str | None], options: dict[str, Any]
) -> dict[str | None, "Job"]:
    from rhythmsplit.conversion.options import Options

    converter = load_model(args)
    # A speed of 1, when it is asked for, is one step of a continuum like any other.
    if Options(targets[0], **options).changes_nothing and not (args.speed or args.pitch_shift):
        voices = f"--to one of: {', '.join(converter.voices)}" if converter.voices else "a --model"
        raise RhythmSplitError(
            "Nothing to change. Give --speed, --duration, --timing, --pitch-shift, --reference, "
            f"or {voices}."
        )
    return {to if len(targets) > 1 else None: converter.prepare(to, **options) for to in targets}


def _also_read(args: Namespace) -> list[Path]:
    from rhythmsplit.corpus.inputs import recordings_in

    references = recordings_in([args.reference]) if args.reference else []
    return [*(Path(one.path) for one in references), *filter(None, [args.timing, args.timing_from])]


def _stamps(args: Namespace, also_read: list[Path]) -> list[str]:
    """Of the files that decide every output."""
    from rhythmsplit.pretrained import BASE, locate
    from rhythmsplit.utils.files import stamp

    files = [*also_read, *map(Path, [*args.plugin, args.vocoder or ""])]
    if args.model or args.reference:
        model = locate(args.model or BASE)
        files += [model, *model.glob("model.*"), *model.glob("model/model.*")]
    return [stamp(str(file)) for file in files if file.is_file()]
