"""Set results side by side."""

from argparse import Namespace
from functools import partial

from rhythmsplit.cli.arguments import Parser, add_overwrite
from rhythmsplit.errors import RhythmSplitError

SUFFIXES = (".txt", ".csv", ".tex")


def add_arguments(parser: Parser) -> None:
    parser.paths(
        "results", "RESULTS", "of evaluate, reproduce or listening; differences are from the first"
    )
    parser.option("--out PATH", "a .txt, .csv or .tex file, or a folder for all three")
    add_overwrite(parser)


def run(args: Namespace) -> int:
    from rhythmsplit.evaluation.comparison import as_table, compare
    from rhythmsplit.evaluation.summary import MEASURES
    from rhythmsplit.utils.files import write_text
    from rhythmsplit.utils.outputs import OutputFolder
    from rhythmsplit.utils.tables import aligned, latex, write_csv

    paths = [args.out / f"comparison{suffix}" for suffix in SUFFIXES] if args.out else []
    if args.out and args.out.suffix.lower() in SUFFIXES:
        paths = [args.out]
    elif args.out and args.out.is_file():
        raise RhythmSplitError(f"{args.out}: --out takes .txt, .csv, .tex or a folder. Change it.")
    rows = compare(args.results)
    folders = [path.parent if path.is_file() else path for path in args.results]
    tables = ("cases.csv", "summary.csv", "table.csv")
    table = as_table(rows, {name: measure.label for name, measure in MEASURES.items()})
    savers = {
        ".csv": partial(write_csv, rows=rows),
        ".tex": partial(write_text, text=latex(table) + "\n"),
        ".txt": partial(write_text, text=aligned(table) + "\n"),
    }
    if paths:
        out, is_named = OutputFolder(paths[0].parent, "compare", args.overwrite), args.out in paths
        out.spare(folder / name for folder in folders for name in tables)
        out.claim(paths, is_named=is_named)
        for path in paths:
            out.write(path, savers[path.suffix.lower()], is_named=is_named)
    print(aligned(table))
    print("Brackets hold 95 % bootstrap intervals. Differences are over the cases that both have.")
    for path in paths:
        print(f"Wrote {path}")
    return 0
