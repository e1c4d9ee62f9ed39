"""The arguments that several commands share."""

import logging
import os
import re
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import rhythmsplit
from rhythmsplit.config import Config, CorpusSettings, Layout, Precision

if TYPE_CHECKING:
    from rhythmsplit.conversion.converter import Converter

log = logging.getLogger(__name__)


def add_layout(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--layout",
        choices=get_args(Layout),
        metavar="LAYOUT",
        help="the corpus's layout, if it is not recognised: %(choices)s",
    )


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument("--config", metavar="YAML", help="a file, or the name of a packaged config")
    parser.add_argument(
        "overrides", nargs="*", metavar="key.path=value", help="settings that replace the config's"
    )


def add_run(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument(
        "--data",
        action="extend",
        nargs="+",
        default=[],
        metavar="DIR",
        help="a corpus: a folder or a list. Without one, a demo corpus is made",
    )
    parser.add_argument("--out", metavar="RUN", help="the run folder (default: runs/<corpus name>)")
    add_layout(parser)


def take_overrides(args: Namespace, *lists: str) -> list[str]:
    """Every `key.path=value`. An option that takes a list swallows those that follow it."""
    overrides = list(args.overrides)
    for items in (getattr(args, name) for name in lists):
        swallowed = [
            item for item in items if re.match(r"[\w.]+=", item) and not os.path.exists(item)
        ]
        items[:] = [item for item in items if item not in swallowed]
        overrides += swallowed
    return overrides


def read_config(args: Namespace) -> Config:
    """The config with its overrides, `--data`, `--out` and `--layout`."""
    from rhythmsplit.config_file import load_config
    from rhythmsplit.utils.run_folder import RunFolder

    overrides, own = take_overrides(args, "data"), RunFolder(args.out or ".").config
    is_resumed = args.out and not (args.config or args.data) and own.is_file()
    config = load_config(own if is_resumed else args.config, overrides)
    configured = {os.path.abspath(corpus.path): corpus for corpus in config.data.corpora}
    corpora = [configured.get(os.path.abspath(path), CorpusSettings(path)) for path in args.data]
    data = replace(
        config.data,
        corpora=tuple(corpora) or config.data.corpora,
        layout=args.layout or config.data.layout,
    )
    return replace(config, data=data, out=args.out or config.out)


def add_model(parser: ArgumentParser, *, required: bool = True, vocoder: bool = False) -> None:
    parser.add_argument(
        "--model", type=Path, required=required, metavar="RUN", help="a run, or its exported model"
    )
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps")
    parser.add_argument(
        "--precision", choices=get_args(Precision), default="auto", help="of the teacher"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        dest="settings",
        metavar="key.path=value",
        help="replace one of the model's settings that act when converting",
    )
    parser.set_defaults(vocoder="", vocoder_config="")
    if vocoder:
        parser.add_argument(
            "--vocoder",
            help="for models that write a mel: griffin-lim, a run, or a HiFi-GAN checkpoint",
        )
        parser.add_argument(
            "--vocoder-config",
            metavar="JSON",
            help="HiFi-GAN's config, if it is not beside the checkpoint",
        )


def load_model(args: Namespace) -> "Converter":
    from rhythmsplit.config_file import parse_override

    return rhythmsplit.load(
        args.model,
        device=args.device,
        precision=args.precision,
        vocoder=args.vocoder,
        vocoder_config=args.vocoder_config,
        settings=dict(map(parse_override, args.settings)),
    )


def report_skipped(problems: list[str]) -> int:
    for line in problems:
        log.warning("skipped %s", line)
    return len(problems)
