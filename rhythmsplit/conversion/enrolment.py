"""Adding a voice to a trained model from a little of its speech."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.audio.level import is_silent
from rhythmsplit.audio.reader import Audio, Recording
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.conversion.converter import Converter
from rhythmsplit.conversion.windows import clips_of
from rhythmsplit.errors import AudioError, RhythmSplitError
from rhythmsplit.features.clip import Clip
from rhythmsplit.models.base import Sizes
from rhythmsplit.models.bundle import Bundle, save_bundle
from rhythmsplit.models.default import DefaultModel
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.rhythm.voices import VoiceProfile
from rhythmsplit.utils.devices import choose_dtype
from rhythmsplit.utils.parallel import thread_map
from rhythmsplit.utils.progress import progress
from rhythmsplit.utils.run_folder import RunFolder

log = logging.getLogger(__name__)

LEAST_SPEECH_S, ADVISED_SPEECH_S, MOST_AUDIO_S = 3.0, 7.0, 900.0
STEPS, BATCH_SIZE, CROP_FRAMES = 300, 16, 48
LEARNING_RATE, VOICE_LEARNING_RATE = 1e-3, 1e-2
NOISE = 0.3  # on the content, so that little speech is not learned by heart


def enroll(
    converter: Converter, audio: Sequence[Audio], name: str, out: str | Path, steps: int = STEPS
) -> list[str]:
    """Write a new run that also has the voice `name`. Returns a line for each unusable recording.

    The voice gets its own copy of the decoder, so every other voice converts exactly as before.
    """
    bundle, run = converter.bundle, RunFolder(out)
    if not isinstance(bundle.model, DefaultModel) or bundle.profile is None:
        raise RhythmSplitError(
            f"Only the default model can enrol a voice. "
            f"Train the {bundle.name} model on it, with --warm-start."
        )
    if not name.strip() or name in converter.voices:
        raise RhythmSplitError(
            f"The voice name {name!r} is empty or taken. Choose one that is not in: "
            f"{', '.join(converter.voices)}."
        )
    run.require_new()
    analyses, problems = _analyse(converter, audio)
    speech_s = sum(analysis.timed.speech.sum() for analysis in analyses) * FRAME_S
    if speech_s < LEAST_SPEECH_S:
        raise RhythmSplitError(
            problems[0]
            if problems
            else f"Only {speech_s:.1f} s of speech was found for {name}. Give 10 s or more."
        )
    if speech_s < ADVISED_SPEECH_S:
        log.warning(
            "Only %.1f s of speech was found for %s. The likeness is better with 30 s.",
            speech_s,
            name,
        )

    voice = VoiceProfile.fit([analysis.heard() for analysis in analyses], bundle.profile.norms)
    decoder = _adapt(bundle.model, analyses, voice.prosody.pitch, steps)
    profile = replace(bundle.profile, voices=bundle.profile.voices | {name: voice})
    save_bundle(
        replace(
            bundle,
            profile=profile,
            enrolled=[*bundle.enrolled, Bundle(bundle.name, decoder, [name])],
        ),
        run.model,
    )
    return problems


def _analyse(converter: Converter, audio: Sequence[Audio]) -> tuple[list[Analysis], list[str]]:
    clips, problems, total_s = [], [], 0.0
    for one in audio:
        try:
            for _, clip in clips_of(Recording(one), converter.own_codes(one, None), 12.0, 0):
                if total_s < MOST_AUDIO_S and not is_silent(clip.wave):
                    clips.append(clip)
                    total_s += clip.num_frames * FRAME_S
        except AudioError as error:
            problems.append(str(error))
    if total_s >= MOST_AUDIO_S:
        log.info(
            "Using the first %d minutes. With more speech than that, train on it.",
            MOST_AUDIO_S // 60,
        )

    def analyse(clip: Clip) -> Analysis:
        _ = clip.world  # while this thread has the core
        return converter.analyse_clip(clip)

    return list(
        progress(thread_map(analyse, clips), "Listening", total=len(clips), unit="clip")
    ), problems


def _adapt(
    base: DefaultModel, analyses: list[Analysis], pitch: PitchProfile, steps: int
) -> DefaultModel:
    """Fine-tune a copy of the decoder. The bottleneck stays, since it is what hides the source."""
    model = DefaultModel(base.settings, Sizes(1, base.sizes.code_size)).to(base.device)
    model.load_state_dict(base.state_dict() | {"voices": base.voices.mean(dim=0, keepdim=True)})

    def joined(arrays: list[np.ndarray]) -> Tensor:
        return model.tensor(np.concatenate(arrays))[0]

    with torch.no_grad():
        content = model.content(joined([analysis.codes for analysis in analyses]))
        contour = joined([pitch.decoder_input(analysis.clip.f0) for analysis in analyses])
        target = torch.cat([model.target_from(analysis.clip) for analysis in analyses])
        # The recordings' gain and digital silences are no part of the voice.
        heard = joined([analysis.clip.level > analysis.loudness_db - 50 for analysis in analyses])
        missed = model.output(model.hidden(content[None], contour[None], model.voices))[0] - target
        target[:, 0] += (missed[:, 0] * heard).sum() / heard.sum()

    decoder = [
        value
        for name, value in model.named_parameters()
        if name.split(".")[0] not in ("bottleneck", "voices")
    ]
    groups = [
        {"params": decoder, "lr": LEARNING_RATE},
        {"params": [model.voices], "lr": VOICE_LEARNING_RATE},
    ]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 10, 1 - step / steps)
    )
    generator, dtype = torch.Generator().manual_seed(0), choose_dtype(model.device)
    for _ in progress(range(steps), "Enrolling", unit="step"):
        starts = torch.randint(len(content) - CROP_FRAMES, (BATCH_SIZE, 1), generator=generator)
        crops = (starts + torch.arange(CROP_FRAMES)).to(model.device)
        noise = NOISE * torch.randn(content[crops].shape, generator=generator).to(model.device)
        with torch.autocast(model.device.type, dtype, dtype == torch.bfloat16):
            output = model.output(
                model.hidden(content[crops] + noise, contour[crops], model.voices)
            )
        (model.frame_error(output.float(), target[crops]) * heard[crops]).mean().backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return model.eval()
