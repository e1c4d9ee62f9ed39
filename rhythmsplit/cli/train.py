"""Train, then report."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from rhythmsplit.cli.arguments import add_run, read_config


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "--warm-start",
        metavar="RUN",
        help="start from this run's weights; voices carry over by name",
    )


def run(args: Namespace) -> int:
    config = read_config(args)
    config = replace(
        config, train=replace(config.train, warm_start=args.warm_start or config.train.warm_start)
    )

    from rhythmsplit.evaluation.training_report import write_training_report
    from rhythmsplit.training.pipeline import open_run

    with open_run(config) as pipeline:
        pipeline.train()
        inventory, folder = pipeline.preparation.inventory, pipeline.run
        if pipeline.ranks.is_main:
            example = write_training_report(pipeline.config, inventory, pipeline.curves)
            print(f"Report: {folder.report}")
            if example:
                program = (
                    ["python", sys.argv[0]]
                    if Path(sys.argv[0]).name == "main.py"
                    else ["rhythmsplit"]
                )
                words = [
                    *program,
                    "convert",
                    example.path,
                    "--model",
                    folder.root,
                    "--to",
                    example.target,
                    "--out",
                    folder.root / "converted.wav",
                ]
                print(f"Try next: {shlex.join(map(str, words))}")
    return len(inventory.dropped.get("unreadable", []))
