"""Turn the authors' published checkpoints into a run."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "checkpoints",
        nargs="+",
        type=Path,
        metavar="CHECKPOINT",
        help="SpeechSplit's G and P; or AutoPST or SEA, with mfcc_stats.pkl and spk2emb_82.pkl",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="RUN")


def run(args: Namespace) -> int:
    from rhythmsplit.models.importer import import_checkpoints

    bundle = import_checkpoints(args.checkpoints, args.out)
    print(
        f"Wrote {args.out}: "
        f"{bundle.name}, {len(bundle.voices)} voices ({', '.join(bundle.voices[:3])}, ...)"
    )
    return 0
