"""Run one of the papers' experiments."""

import importlib
from argparse import Namespace
from pathlib import Path

from rhythmsplit.cli import arguments
from rhythmsplit.errors import RhythmSplitError

# Each experiment's module in `evaluation.experiments`.
EXPERIMENTS = {
    "aspects": "disentangling",
    "pitch": "disentangling",
    "removal": "disentangling",
    "fast-slow": "tempo",
    "ablations": "tempo",
    "abnormal-rhythm": "imposed",
    "styles": "imposed",
}


def add_arguments(parser: arguments.Parser) -> None:
    add = parser.option
    add("experiment EXPERIMENT", "%(choices)s", choices=EXPERIMENTS)
    arguments.add_config(parser)
    text = "a corpus, or a folder with train/ and test/. With --model, all of it is tested"
    add("--data DIR", text, required=True)
    add("--out DIR", "for the results, and any runs", required=True)
    add("--folds N", "train so many systems, so that every sentence is tested unseen", default=0)
    add("--sentences N", "tested in each fold at most (default: 30)", default=30)
    add("--train-only NAME...", "sentences never to test on, such as 007")
    add("--fast NAME...", "the fast speakers, or the fast style (default: measured)")
    add("--slow NAME...", "the slow ones")
    parser.choice("--skip", ["recogniser"], "leave the WER out", nargs=1, default=[])
    add("--language LANGUAGE", "of the speech, for the recogniser (default: en)", default="en")
    arguments.add_layout(parser)
    arguments.add_overwrite(parser)
    arguments.add_model(parser, vocoder=True)


def run(args: Namespace) -> int:
    from rhythmsplit.config_file import load_config

    overrides = arguments.take_overrides(args, "train_only", "fast", "slow")
    if args.model and (args.config or overrides or args.folds):
        raise RhythmSplitError(
            "--model tests a finished system, so --config, settings and --folds do not apply. "
            "Give one or the other."
        )
    if args.folds < 0 or args.folds == 1 or args.sentences < 1:
        raise RhythmSplitError("--folds takes 2 or more, and --sentences 1 or more. Correct them.")
    given = {"device": args.device, "precision": args.precision}
    chosen = [f"{name}={value}" for name, value in given.items() if value != "auto"]
    config = load_config(args.config, [*chosen, *overrides, *args.settings])

    from rhythmsplit.evaluation.experiments.outcome import FILES, as_table, write_outcome
    from rhythmsplit.evaluation.experiments.study import Study
    from rhythmsplit.evaluation.listeners import language_code
    from rhythmsplit.evaluation.observations import Panel
    from rhythmsplit.utils.devices import choose_device, choose_dtype
    from rhythmsplit.utils.run_folder import RunFolder
    from rhythmsplit.utils.tables import aligned

    RunFolder(args.out).require_new(args.overwrite)  # A run has a report.html of its own.
    device = choose_device(config.device)
    if args.language != "en":
        language_code(args.language)
    converter = arguments.load_model(args) if args.model else None
    study = Study(
        args.data,
        args.out,
        config,
        converter,
        args.layout or "auto",
        args.folds,
        args.train_only,
        args.sentences,
        (args.fast, args.slow),
        Panel(device, choose_dtype(device, config.precision), args.skip, language=args.language),
        args.overwrite,
    )
    module = importlib.import_module(
        f"rhythmsplit.evaluation.experiments.{EXPERIMENTS[args.experiment]}"
    )
    with study.folder.locked() as folder:
        folder.spare([args.data, *(Path(one.path) for one in (*study.training, *study.sources))])
        folder.claim(args.out / name for name in FILES)
        outcome = getattr(module, args.experiment.replace("-", "_"))(study)
        result = write_outcome(folder, args.experiment, outcome, study.record())
    header, rows = as_table(result["rows"])
    print(aligned([header, *rows]))
    print(f"Report: {args.out / 'report.html'}")
    return arguments.report_skipped(list(dict.fromkeys(study.problems)))
