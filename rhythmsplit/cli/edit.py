"""Make stimuli from a table of edits."""

from argparse import Namespace
from pathlib import Path

from rhythmsplit.cli.arguments import Parser, add_overwrite, report_skipped
from rhythmsplit.errors import RhythmSplitError


def add_arguments(parser: Parser) -> None:
    text = (
        "a CSV with path and name; word or index; and any of stretch, pause_after_s, pitch_shift "
        "and gain_db. docs/words.md has the other columns"
    )
    parser.add_argument("table", type=Path, metavar="TABLE", help=text)
    parser.option("--out DIR", "for each <name>.wav, its TextGrid, and manifest.csv", required=True)
    parser.option("--lexicon FILE", "words that the dictionary lacks, each with its ARPAbet phones")
    parser.option("--praat", "also write each stimulus's PitchTier and DurationTier")
    add_overwrite(parser)


def run(args: Namespace) -> int:
    from rhythmsplit.editing.batch import MANIFEST, EditJob
    from rhythmsplit.utils.outputs import OutputFolder
    from rhythmsplit.words.finding import WordFinder

    folder = OutputFolder(args.out, "edit", args.overwrite)
    rows, problems = EditJob(folder, WordFinder(args.lexicon), args.praat).run(args.table)
    if not rows:
        report_skipped(problems[:-1])
        raise RhythmSplitError(problems[-1])
    failures = report_skipped(problems)
    print(f"Wrote {len(rows)} stimuli into {args.out}, with {MANIFEST}")
    return failures
