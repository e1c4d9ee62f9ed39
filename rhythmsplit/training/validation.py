"""Scoring a model on the fixed held-out batches, and showing what it makes of them."""

import logging
from collections import defaultdict

import torch

from rhythmsplit.corpus.manifest import Utterance
from rhythmsplit.data.loader import choose_validation, validation_batches
from rhythmsplit.data.statistics import spread_out
from rhythmsplit.data.utterances import Utterances
from rhythmsplit.models.base import Model
from rhythmsplit.training.logbook import Logbook
from rhythmsplit.utils.devices import to_device

log = logging.getLogger(__name__)


class Validator:
    def __init__(self, training: Utterances, utterances: list[Utterance]) -> None:
        max_count = training.config.train.validation_clips
        held_out = choose_validation(
            [u for u in utterances if u.speaker in training.voices], max_count
        )
        if not held_out:
            log.warning(
                "No utterance is held out, so validation uses training clips. Add recordings."
            )
            held_out = spread_out(utterances, max_count)
        self.batches = validation_batches(training, held_out)

    @torch.no_grad()
    def run(self, model: Model, stage: str, step: int, logbook: Logbook | None) -> dict[str, float]:
        model.eval()
        totals: dict[str, float] = defaultdict(float)
        count = sum(len(batch.len_real) for batch in self.batches)
        for batch in self.batches:
            result = model.validate(to_device(batch, model.device), stage)
            for name, value in result.figures.items():
                totals[name] += float(value) * len(batch.len_real) / count
            if logbook and batch is self.batches[0] and result.figures["loss"].isfinite():
                arrays = {name: one.float().cpu().numpy() for name, one in result.pictures.items()}
                logbook.pictures(arrays, stage, step)
                if result.sound:
                    logbook.audio(f"{stage}/predicted", result.sound(), step, result.sample_rate)
        model.train()
        return dict(totals)
