"""Standing in for `--data` when there is none."""

import logging
from dataclasses import replace
from pathlib import Path

import torch

from rhythmsplit.config import Config, CorpusSettings
from rhythmsplit.corpus.demo import make_piper_corpus
from rhythmsplit.corpus.generated import generate_corpus
from rhythmsplit.errors import DownloadError
from rhythmsplit.features.ssl import SslTeacher
from rhythmsplit.utils.run_folder import RunFolder

log = logging.getLogger(__name__)

DEMO_STEP_SHARE = 0.5  # of the usual steps. A few minutes of speech gain nothing from more.
NOTICES = {
    "piper": "These voices are synthetic: three Piper text-to-speech voices at three tempi.",
    "generated": "These voices are synthetic: generated vowels, fricatives and pauses, no words.",
}


def with_demo_corpus(config: Config, has_usual_steps: bool = False) -> Config:
    """Make the demo's speech inside the run, and point `config` at it."""
    folder = RunFolder.of(config).demo
    kind = "generated" if (folder / "generated").exists() else config.data.demo
    if kind == "piper":
        try:
            _fetch_teacher(config)
            make_piper_corpus(folder / kind)
        except DownloadError as error:
            log.warning("The demo cannot use its Piper voices and pretrained teacher. %s", error)
            kind = "generated"
    features = config.features
    if kind == "generated":
        generate_corpus(folder / kind)
        features = replace(features, teacher="sea") if features.teacher == "ssl" else features
        log.info(
            "The demo uses generated sounds and the download-free %s teacher.", features.teacher
        )
    steps = round(config.train.num_steps * (DEMO_STEP_SHARE if has_usual_steps else 1))
    return replace(
        config,
        features=features,
        data=replace(config.data, corpora=(CorpusSettings(str(folder / kind)),), demo=kind),
        train=replace(config.train, steps=steps),
    )


def demo_notice(config: Config) -> str:
    """What a report must say of the demo's voices; nothing for a user's own."""
    own = RunFolder.of(config).demo / config.data.demo
    is_demo = any(Path(corpus.path) == own for corpus in config.data.corpora)
    return NOTICES[config.data.demo] if is_demo else ""


def _fetch_teacher(config: Config) -> None:
    features = config.features
    if features.teacher == "ssl":
        teacher = features.ssl_model, int(features.ssl_layer), features.ssl_revision
        SslTeacher(*teacher, torch.device("cpu"), torch.float32).network()
