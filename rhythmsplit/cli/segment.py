"""Write recordings' phones and syllables, measure their rhythm, and score them against labels."""

from argparse import Namespace
from functools import partial
from typing import Any

from rhythmsplit.cli.arguments import (
    Parser,
    add_layout,
    add_model,
    add_overwrite,
    load_model,
    report_skipped,
)
from rhythmsplit.errors import RhythmSplitError

FORMATS = ("TextGrid", "json", "txt", "png", "pdf", "svg")


def _format(text: str) -> str:
    return "TextGrid" if text.lower() == "textgrid" else text.lower()


def add_arguments(parser: Parser) -> None:
    add = parser.option
    parser.paths("inputs", "INPUT", "recordings, folders or lists; or TextGrids to measure")
    add("--out PATH", "a folder, or for one recording a file whose suffix is a --format")
    parser.choice("--format", FORMATS, "of each file in a folder (default: TextGrid)", type=_format)
    text = "phones (default), units, segment_np, a plugin's, or a fine-tuned labeller's run"
    add("--method METHOD", text, default="phones")
    add("--align", "add words and the phones' names, from an English transcript")
    add("--text TEXT", "that transcript, for one recording (default: the corpus's)", default="")
    add("--lexicon FILE", "words that the dictionary lacks, each with its ARPAbet phones")
    add("--words", "take the words, and any phones, from the label files beside each recording")
    add("--by COLUMN", "compare groups, in groups.csv and a figure: style, or a list's column")
    add("--seed N", "of segment_np's draws", default=0)
    add("--quantile Q", "a fixed q for segment_np, 0 to 2, instead of draws")
    add("--against LABELS", "score against this label file, or a folder laid out like INPUT")
    add("--tier TIER", "of the labels given (default: phones, else the finest)")
    add("--tolerance SECONDS", "of a match (default: 0.02)", default=0.02)
    add("--from-labels", "measure a folder's own label files, and not its audio")
    add("--vowels a,e,...,u", "the labels that are vowels, if not ARPAbet, IPA, X-SAMPA or V")
    add("--start SECONDS", "of a figure", default=0.0)
    add("--end SECONDS", "of a figure")
    add("--width INCHES", "of a figure (default: 7)", default=7.0)
    add("--codes NPY", "for a model trained on your own codes")
    add_layout(parser)
    add_overwrite(parser)
    add_model(parser)


def run(args: Namespace) -> int:
    from rhythmsplit.analysis.teachers import load_array
    from rhythmsplit.segmentation.result import Segmentation

    if not (args.out or args.against):
        raise RhythmSplitError("Nothing to do. Give --out, or --against labels to score.")
    if args.by and not args.out:
        raise RhythmSplitError("--by writes its table and figure into a folder. Give --out.")
    if not (0 < args.tolerance <= 1 and 2 <= args.width <= 100):
        raise RhythmSplitError(
            "--tolerance takes 0 to 1 s, and --width 2 to 100 inches. Correct them."
        )
    if args.against and not args.against.exists():
        raise RhythmSplitError(f"{args.against}: no such labels. Check the path.")

    from rhythmsplit.segmentation.corpus import CorpusJob
    from rhythmsplit.segmentation.result import SUFFIXES, check_suffix, with_method
    from rhythmsplit.segmentation.tables import table_files

    first, out = args.inputs[0], args.out
    is_one = len(args.inputs) == 1 and not first.is_dir()
    names_a_file = (
        out and not out.is_dir() and (out.suffix.lower() in SUFFIXES or (is_one and out.suffix))
    )
    if names_a_file:
        if (
            check_suffix(out)[1:] != (args.format or out.suffix[1:]).lower()
            or not is_one
            or args.by
        ):
            raise RhythmSplitError(
                f"{out}: a file holds one recording, in its suffix's format. "
                "Give a folder as --out."
            )
    elif args.codes or (args.against and args.against.is_file() and not is_one):
        raise RhythmSplitError(
            "--codes, or one file as --against, goes with one recording and one file as --out."
        )
    analyser, method = with_method(load_model(args).analyser, args.method)
    segmenting = partial(
        Segmentation.of, analyser=analyser, method=method, seed=abs(args.seed), q=args.quantile
    )
    figure_options = {"start_s": args.start, "end_s": args.end, "width": args.width}

    segmenting = partial(segmenting, codes=load_array(args.codes) if args.codes else None)
    vowels = args.vowels.replace(",", " ").split() if args.vowels else None
    suffix = f".{args.format or 'TextGrid'}"
    job = CorpusJob(
        segmenting,
        out,
        suffix,
        args.against,
        args.tier,
        args.tolerance,
        vowels,
        figure_options,
        args.layout or "auto",
        args.overwrite,
        args.by,
        args.align,
        args.words,
        args.text,
        args.lexicon,
    )
    if names_a_file:
        model = (
            [args.model / "units.txt", args.model / "model.json", *args.model.glob("model/*")]
            if args.model
            else []
        )
        print(f"Wrote {out}: {_describe(job.run_one(first, out, model), args)}")
        return 0
    tables = job.run(args.inputs, args.from_labels)
    failures = report_skipped(tables.problems)
    where = (
        f", into {out} with {', '.join(table_files(args.by, bool(tables.words)))}" if out else ""
    )
    print(f"{len(tables.measured)} files{where}: {_describe(tables.overall, args)}")
    return failures


def _describe(row: dict[str, Any], args: Namespace) -> str:
    text = "no speech"
    if row["speech_s"]:
        text = (
            f"speaking rate {row['speech_rate']:.2f} syllables a second, "
            f"{row['articulation_rate']:.2f} without pauses; {row['num_syllables']} syllables; "
            f"{row['num_pauses']} pauses, {row['pause_share']:.0%} of the time"
        )
    if "f1" in row:
        text += (
            f"\nBoundaries matched one to one within {1000 * args.tolerance:g} ms: "
            f"F1 {row['f1']:.1f}, R-value {row['r_value']:.1f}, "
            f"precision {row['precision']:.1f}, recall {row['recall']:.1f}"
        )
    return text
