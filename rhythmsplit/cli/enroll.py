"""Add a voice to a model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rhythmsplit.cli.arguments import add_model, load_model, report_skipped


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "audio",
        nargs="+",
        type=Path,
        metavar="AUDIO",
        help="10 s to a few minutes of one speaker: files or folders",
    )
    parser.add_argument("--name", required=True, metavar="VOICE", help="what to call the voice")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="NEW_RUN",
        help="the new run; the old one is left as it is",
    )
    add_model(parser)


def run(args: Namespace) -> int:
    from rhythmsplit.conversion.enrolment import enroll
    from rhythmsplit.corpus.source import find_audio

    files = []
    for path in args.audio:
        files += [path.joinpath(*parts) for parts in find_audio(path)] if path.is_dir() else [path]
    failures = report_skipped(enroll(load_model(args), files, args.name, args.out))
    print(f"Wrote {args.out}, which also has the voice {args.name}")
    return failures
