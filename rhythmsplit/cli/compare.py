"""Set results side by side."""

from argparse import Namespace

from rhythmsplit.cli.arguments import Parser
from rhythmsplit.errors import RhythmSplitError

SUFFIXES = (".txt", ".csv", ".tex")


def add_arguments(parser: Parser) -> None:
    parser.paths("results", "RESULTS", "of evaluate or reproduce; differences are from the first")
    parser.option("--out PATH", "a .txt, .csv or .tex file, or a folder for all three")


def run(args: Namespace) -> int:
    from rhythmsplit.evaluation.comparison import as_table, compare
    from rhythmsplit.evaluation.summary import MEASURES
    from rhythmsplit.utils.files import refuse_overwriting, write_text
    from rhythmsplit.utils.tables import aligned, latex, write_csv

    paths = [args.out / f"comparison{suffix}" for suffix in SUFFIXES] if args.out else []
    if args.out and args.out.suffix.lower() in SUFFIXES:
        paths = [args.out]
    elif args.out and args.out.is_file():
        raise RhythmSplitError(f"{args.out}: --out takes .txt, .csv, .tex or a folder. Change it.")
    rows = compare(args.results)
    folders = [path.parent if path.is_file() else path for path in args.results]
    tables = ("cases.csv", "summary.csv", "table.csv")
    refuse_overwriting(paths, [folder / name for folder in folders for name in tables])
    table = as_table(rows, {name: measure.label for name, measure in MEASURES.items()})
    for path in paths:
        if path.suffix.lower() == ".csv":
            write_csv(path, rows)
        else:
            write_text(path, (latex if path.suffix.lower() == ".tex" else aligned)(table) + "\n")
    print(aligned(table))
    print("Brackets hold 95 % bootstrap intervals. Differences are over the cases that both have.")
    for path in paths:
        print(f"Wrote {path}")
    return 0
