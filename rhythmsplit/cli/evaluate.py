"""Score a model, or another system's output, on a corpus."""

from argparse import Namespace

from rhythmsplit.cli.arguments import (
    Parser,
    add_layout,
    add_model,
    add_overwrite,
    load_model,
    report_skipped,
)
from rhythmsplit.config import DataSettings
from rhythmsplit.errors import RhythmSplitError


def add_arguments(parser: Parser) -> None:
    add = parser.option
    add("--data DIR", "the source recordings, unseen in training", required=True)
    add("--out DIR", "for the results", required=True)
    add("--outputs DIR", "score these <target>/<source>/<utterance>.wav instead of converting")
    add("--voices DIR", "real speech of the targets, for similarity (default: theirs in --data)")
    add("--to VOICE...", "only these targets")
    add("--aspects rhythm,pitch,timbre", "what to convert (default: all)")
    add("--use-reference", "convert with the target's reading as the reference")
    add("--unknown-source", "convert without --from, even for known voices")
    add("--limit N", "conversions at most (default: 600)", default=600)
    listeners = ("recogniser", "aligner", "speaker", "naturalness")
    parser.choice("--skip", listeners, "listeners to do without", nargs="+", default=[])
    add("--recogniser MODEL", "a Whisper (default: %(default)s)", default="openai/whisper-base")
    add("--language LANGUAGE", "of the speech, for the recogniser (default: en)", default="en")
    add_layout(parser)
    add_overwrite(parser)
    add_model(parser, vocoder=True)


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

    RunFolder(args.out).require_new(args.overwrite)  # A run has a report.html of its own.
    corpus = find_corpus(args.data, DataSettings(layout=args.layout or "auto"), with_text=True)
    device = choose_device(args.device)
    dtype = choose_dtype(device, args.precision)
    results = Evaluation(
        corpus.sources,
        args.out,
        Panel(device, dtype, args.skip, args.recogniser, args.language),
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
        overwrite=args.overwrite,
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
