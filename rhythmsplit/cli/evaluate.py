"""Score a model, or another system's output, on a corpus."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rhythmsplit.cli.arguments import add_layout, add_model, load_model, report_skipped
from rhythmsplit.config import ASPECTS, DataSettings
from rhythmsplit.errors import RhythmSplitError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--data",
        type=Path,
        required=True,
        metavar="DIR",
        help="the source recordings, unseen in training",
    )
    add("--out", type=Path, required=True, metavar="DIR")
    add(
        "--outputs",
        type=Path,
        metavar="DIR",
        help="score these <target>/<source>/<utterance>.wav files instead of converting",
    )
    add(
        "--voices",
        type=Path,
        metavar="DIR",
        help="real speech of the targets, for similarity (default: theirs in --data)",
    )
    add("--to", nargs="+", default=[], metavar="VOICE", help="only these targets")
    add("--aspects", metavar=",".join(ASPECTS), help="what to convert (default: all)")
    add(
        "--use-reference",
        action="store_true",
        help="convert with the target's reading as the reference",
    )
    add(
        "--unknown-source",
        action="store_true",
        help="convert without --from, even for known voices",
    )
    add("--limit", type=int, default=600, metavar="N", help="conversions at most (default: 600)")
    add(
        "--skip",
        nargs="+",
        default=[],
        choices=("recogniser", "aligner", "speaker", "naturalness"),
        help="listeners to do without",
    )
    add(
        "--recogniser",
        default="openai/whisper-base",
        metavar="MODEL",
        help="a Whisper model (default: %(default)s)",
    )
    add("--language", default="en", help="of the speech, for the recogniser (default: en)")
    add_layout(parser)
    add_model(parser, required=False, vocoder=True)


def run(args: Namespace) -> int:
    if not (args.model or args.outputs) or args.limit < 1:
        raise RhythmSplitError(
            "Nothing to score. Give --model or --outputs, and a --limit of 1 or more."
        )

    from rhythmsplit.corpus.layouts import find_corpus
    from rhythmsplit.evaluation.evaluate import Evaluation
    from rhythmsplit.evaluation.observations import Panel
    from rhythmsplit.evaluation.summary import MEASURES, describe
    from rhythmsplit.utils.devices import choose_device, choose_dtype
    from rhythmsplit.utils.run_folder import RunFolder

    RunFolder(args.out).require_new()  # A run has a report.html of its own.
    corpus = find_corpus(args.data, DataSettings(layout=args.layout or "auto"), with_text=True)
    device = choose_device(args.device)
    results = Evaluation(
        corpus.sources,
        args.out,
        Panel(
            device, choose_dtype(device, args.precision), args.skip, args.recogniser, args.language
        ),
        converter=load_model(args) if args.model else None,
        outputs=args.outputs,
        voices=find_corpus(args.voices).sources if args.voices else (),
        targets=args.to,
        limit=args.limit,
        options={"aspects": args.aspects},
        known_source=not args.unknown_source,
        use_reference=args.use_reference,
        problems=corpus.problems,
        paths={"model": args.model, "data": args.data, "voices": args.voices},
    ).run()
    for name, figure in results["figures"].items():
        known = [
            f"{system} {describe(found)}" for system, found in figure.items() if "value" in found
        ]
        print(
            f"{MEASURES[name].label}: {'; '.join(known) or describe(next(iter(figure.values())))}"
        )
    for cause, count in results["left_out"].items():
        print(f"Left out: {count} conversions {cause}")
    print(f"Report: {args.out / 'report.html'}")
    return report_skipped(results["skipped"])
