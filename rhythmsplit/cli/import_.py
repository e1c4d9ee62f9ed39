"""Turn the authors' published checkpoints into a run."""

from argparse import Namespace

from rhythmsplit.cli.arguments import Parser


def add_arguments(parser: Parser) -> None:
    text = "SpeechSplit's G and P; or AutoPST or SEA, with mfcc_stats.pkl and spk2emb_82.pkl"
    parser.paths("checkpoints", "CHECKPOINT", text)
    parser.option("--out RUN", "the new run", required=True)


def run(args: Namespace) -> int:
    from rhythmsplit.models.importer import import_checkpoints

    bundle = import_checkpoints(args.checkpoints, args.out)
    print(
        f"Wrote {args.out}: "
        f"{bundle.name}, {len(bundle.voices)} voices ({', '.join(bundle.voices[:3])}, ...)"
    )
    return 0
