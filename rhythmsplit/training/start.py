"""The weights that training starts from: the run's own checkpoint, or another run's."""

import logging
from dataclasses import replace
from typing import Any

from torch import Tensor

from rhythmsplit.config import Config, TrainSettings
from rhythmsplit.config_file import config_to_dict
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.models.base import Model
from rhythmsplit.models.bundle import find_model_folder, load_bundle
from rhythmsplit.models.description import describe_minutes
from rhythmsplit.models.registry import resolve_model
from rhythmsplit.pretrained import locate
from rhythmsplit.training.state import check_resumable, check_voices
from rhythmsplit.training.teacher_choice import with_chosen_teacher
from rhythmsplit.utils.checkpoints import load_checkpoint, load_newest
from rhythmsplit.utils.distributed import Ranks
from rhythmsplit.utils.run_folder import RunFolder
from rhythmsplit.utils.vocabulary import Vocabulary
from rhythmsplit.utils.warm_start import match_labels, warm_start_model

log = logging.getLogger(__name__)


def with_assumed_settings(config: Config) -> tuple[Config, list[str]]:
    """A run that began before a setting existed goes on as it was. Also returns such settings."""
    config = with_chosen_teacher(config)
    name, kind, _ = resolve_model(config.model)
    state = (
        load_newest(RunFolder.of(config).checkpoints, quiet=True) if kind.ASSUMED_SETTINGS else None
    )
    if state is None or state["config"]["model"]["name"] != name:
        return config, []
    assumed = {
        key: value
        for key, value in kind.ASSUMED_SETTINGS.items()
        if key not in state["config"]["model"] or key in state["progress"].get("assumed", ())
    }
    for key, value in assumed.items():
        if config.model.get(key, value) != value:
            log.warning(
                "This run began before model.%s existed, so it goes on with %s. "
                "For %s, choose a new --out, with --warm-start.",
                key,
                value,
                config.model[key],
            )
    return replace(config, model=config.model | assumed), list(assumed)


def load_state(config: Config, voices: Vocabulary | None, ranks: Ranks) -> dict[str, Any] | None:
    """The run's newest good checkpoint, once it is known to fit `config` and `voices`."""
    run = RunFolder.of(config)
    state = load_newest(run.checkpoints, set_aside=True) if ranks.is_main else None
    ranks.barrier()
    if not ranks.is_main:
        state = load_newest(run.checkpoints)
    if state is None:
        return None
    free = resolve_model(config.model)[1].CONVERSION_SETTINGS
    check_resumable(run.root, state["config"], config_to_dict(config), free)
    if voices is not None:
        check_voices(run.root, state["vocabularies"]["voices"], voices.labels)
    return state


def heard_before(source: str) -> str:
    """What a model that is warm-started from `source` has heard, beside its own corpus."""
    if not source:
        return ""
    if not find_model_folder(locate(source)):
        return f"whatever {source} was trained on"
    about = load_bundle(locate(source)).about
    own = about.get("heard") or describe_minutes(about.get("minutes", {}))
    return ", and before that ".join(filter(None, [f"{own} ({source})", about.get("heard_before")]))


def read_weights(source: str) -> tuple[dict[str, Tensor], list[str]]:
    """The weights and voices of a checkpoint, an exported model, or a run that has either."""
    path = locate(source)
    state = load_checkpoint(path) if path.suffix == ".pt" else None
    if state is None and find_model_folder(path):
        bundle = load_bundle(path)
        # Only the run's checkpoint has what the export leaves out, such as discriminators.
        saved = (load_newest(RunFolder(path).checkpoints) or {}).get("model", {})
        left_out = {name: saved[name] for name in bundle.model.training_weights() if name in saved}
        return bundle.model.state_dict() | left_out, bundle.voices
    if not (state := state or load_newest(RunFolder(path).checkpoints)):
        raise RhythmSplitError(
            f"{source}: no model or checkpoint to warm-start from. Give a run folder."
        )
    return state["model"], state["vocabularies"]["voices"]


def warm_start(model: Model, settings: TrainSettings, voices: Vocabulary) -> None:
    weights, old_voices = read_weights(settings.warm_start)
    # A model imported without statistics has no deviations, so the corpus's own stay.
    weights = {
        name: values
        for name, values in weights.items()
        if not name.endswith("_moments") or values[1].all()
    }
    report = warm_start_model(
        model,
        weights,
        settings.warm_start_ignore,
        voice_axes=model.voice_axes(),
        old_voices=old_voices,
        new_voices=voices.labels,
    )
    if all(name.endswith("_moments") for name in report.loaded):
        raise RhythmSplitError(
            f"{settings.warm_start}: none of its weights fit this model. Use its model settings."
        )
    rows = match_labels(old_voices, voices.labels)
    carried = [voice for voice, row in zip(voices, rows, strict=True) if row is not None]
    log.info(
        "Warm start from %s: loaded %d tensors; left: %s; missing: %s; voices carried over: %s",
        settings.warm_start,
        len(report.loaded),
        *(", ".join(names) or "none" for names in (report.left, report.missing, carried)),
    )
