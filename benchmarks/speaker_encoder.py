"""The rival to frame matching for unseen references: python -m benchmarks.speaker_encoder RUN

A speaker encoder and a copy of the run's decoder are trained together on librispeech-many, then
scored as `benchmarks.voices RUN reference` scores frame matching.
"""

import copy
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import rhythmsplit
from benchmarks.judging import SPEECH
from benchmarks.voices import score_new_voices
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.conversion.job import Job
from rhythmsplit.models.default import DefaultModel
from rhythmsplit.models.default.timbre import Timbre
from rhythmsplit.models.layers import ConvNextBlock
from rhythmsplit.models.world_target import WORLD_SIZE
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.utils.parallel import thread_map
from rhythmsplit.utils.progress import progress

STEPS, BATCH_SIZE, CROP_FRAMES, HEARD_FRAMES, WIDTH = 1500, 24, 64, 160, 96


class SpeakerEncoder(nn.Module):
    def __init__(self, voice_shape: torch.Size) -> None:
        super().__init__()
        self.frames = nn.Sequential(nn.Linear(WORLD_SIZE, WIDTH), ConvNextBlock(WIDTH, 5))
        self.voice, self.voice_shape = nn.Linear(2 * WIDTH, voice_shape.numel()), voice_shape

    def forward(self, frames: Tensor) -> Tensor:
        pooled = torch.cat(torch.std_mean(self.frames(frames), dim=1), dim=1)
        return 0.3 * self.voice(pooled).unflatten(1, self.voice_shape)


@torch.no_grad()
def frames_of(model: DefaultModel, analysis: Analysis) -> tuple[Tensor, Tensor, Tensor]:
    """Content, pitch and target, each (frames, channels). The target's gain is taken out."""
    clip = analysis.clip
    target = model.target_from(clip)
    target[:, 0] -= target[:, 0].mean()
    pitch = model.tensor(PitchProfile.fit([clip.f0]).decoder_input(clip.f0))[0]
    return model.content(model.tensor(analysis.codes))[0], pitch, target


def fit(model: DefaultModel, clips: list[tuple[Tensor, Tensor, Tensor]]) -> SpeakerEncoder:
    torch.manual_seed(0)
    encoder, rng = SpeakerEncoder(model.voices.shape[1:]), np.random.default_rng(0)
    optimiser = torch.optim.AdamW([*model.parameters(), *encoder.parameters()], weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, STEPS, pct_start=0.05)
    for _ in progress(range(STEPS), "Training"):
        items = []
        for index in rng.integers(len(clips), size=BATCH_SIZE):
            length = len(clips[index][0])
            start = rng.integers(length - CROP_FRAMES)
            after = start + CROP_FRAMES + rng.integers(length - CROP_FRAMES - HEARD_FRAMES)
            heard = clips[index][2][(after + torch.arange(HEARD_FRAMES)) % length]
            items.append([*(part[start : start + CROP_FRAMES] for part in clips[index]), heard])
        content, pitch, target, heard = map(torch.stack, zip(*items, strict=True))
        hidden = model.hidden(content + 0.1 * torch.randn_like(content), pitch, encoder(heard))
        optimiser.zero_grad()
        model.frame_error(model.output(hidden), target).mean().backward()
        optimiser.step()
        schedule.step()
    return encoder


def main() -> None:
    converter = rhythmsplit.load(sys.argv[1], device="cpu")
    model = copy.deepcopy(converter.bundle.model).requires_grad_(True)
    paths = sorted((SPEECH / "librispeech-many").rglob("*.flac"))
    clips = thread_map(lambda path: frames_of(model, converter.analyse(path)), paths)
    encoder = fit(model, [clip for clip in clips if len(clip[0]) > CROP_FRAMES + HEARD_FRAMES])

    @torch.no_grad()
    def encoded(wave: np.ndarray) -> Job:
        reference = converter.analyse((wave, SAMPLE_RATE))
        voice = encoder(frames_of(model, reference)[2][None])
        job = converter.prepare(reference=reference)
        timbre = Timbre(model, voice, PitchProfile.fit([reference.clip.f0]))
        job.target = replace(job.target, timbre=timbre)
        return job

    with tempfile.TemporaryDirectory() as scratch:
        score_new_voices(encoded, 12, 30, Path(scratch), [])


if __name__ == "__main__":
    main()
