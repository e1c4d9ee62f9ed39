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
    from rhythmsplit.corpus.lists import write_csv
    from rhythmsplit.corpus.outputs import OutputFolder
    from rhythmsplit.evaluation.comparison import compare, comparison_table
    from rhythmsplit.utils.files import write_text

    paths = [args.out / f"comparison{suffix}" for suffix in SUFFIXES] if args.out else []
    if args.out and args.out.suffix.lower() in SUFFIXES:
        paths = [args.out]
    elif args.out and args.out.is_file():
        raise RhythmSplitError(f"{args.out}: --out takes .txt, .csv, .tex or a folder. Change it.")
    table = comparison_table(rows := compare(args.results))
    savers = {
        ".csv": partial(write_csv, rows=rows),
        ".tex": partial(write_text, text=table.latex() + "\n"),
        ".txt": partial(write_text, text=table.text() + "\n"),
    }
    for path in paths:
        out = OutputFolder(path.parent, "compare", args.overwrite)
        folders = [one.parent if one.is_file() else one for one in args.results]
        out.spare(file for one in folders for file in one.iterdir() if not out.entry(file))
        out.claim(paths)
        out.write(path, savers[path.suffix.lower()])
        print(f"Wrote {path}")
    print(table.text())
    print("Brackets hold 95 % bootstrap intervals. Differences are over the cases that both have.")
    return 0
