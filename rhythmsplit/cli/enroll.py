"""Add a voice to a model."""

from argparse import Namespace

from rhythmsplit.cli.arguments import Parser, add_model, load_model, report_skipped


def add_arguments(parser: Parser) -> None:
    parser.paths("audio", "AUDIO", "10 s to a few minutes of one speaker: files or folders")
    parser.option("--name VOICE", "what to call the voice", required=True)
    parser.option("--out RUN", "the new run; the old one is left as it is", required=True)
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
