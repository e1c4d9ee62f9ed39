"""Write a packaged config out for editing."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rhythmsplit.errors import RhythmSplitError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        default="hparams",
        help="a packaged config, such as autopst-small (default: hparams)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("hparams.yaml"),
        metavar="FILE",
        help="default: hparams.yaml",
    )


def run(args: Namespace) -> int:
    from rhythmsplit.config_file import find_config
    from rhythmsplit.utils.files import read_text, write_text

    text = read_text(find_config(args.name))
    if args.out.exists():
        raise RhythmSplitError(f"{args.out}: it already exists. Choose another --out.")
    write_text(args.out, text)
    print(f"Wrote {args.out}. Train with: rhythmsplit --config {args.out} --data DIR")
    return 0
