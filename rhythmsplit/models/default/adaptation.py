"""Teaching the default model's decoder a new voice from a little of its speech."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rhythmsplit.models.decoders import Example
from rhythmsplit.models.default.network import DECODER_LAYERS, EnvelopeDecoder
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.utils.devices import choose_dtype
from rhythmsplit.utils.progress import progress

BATCH_SIZE, CROP_FRAMES = 16, 48
LEARNING_RATE, VOICE_LEARNING_RATE = 1e-3, 1e-2
NOISE = 0.3  # on the content, so that little speech is not learned by heart


def fine_tune(
    model: EnvelopeDecoder, examples: Sequence[Example], pitch: PitchProfile, steps: int
) -> None:
    """Fit a model of one voice. The bottleneck stays, since it is what hides the source."""

    def joined(arrays: list[np.ndarray]) -> Tensor:
        return model.tensor(np.concatenate(arrays))[0]

    with torch.no_grad():
        content = model.content(joined([example.codes for example in examples]))
        contour = joined([pitch.decoder_input(example.clip.f0) for example in examples])
        target = torch.cat([model.target_from(example.clip) for example in examples])
        # The recordings' gain is no part of the voice.
        audible = joined([example.is_audible for example in examples])
        missed = model.output(model.hidden(content[None], contour[None], model.voices))[0] - target
        target[:, 0] += (missed[:, 0] * audible).sum() / audible.sum()

    decoder = [
        value
        for name, value in model.named_parameters()
        if name.startswith(DECODER_LAYERS) and name != "voices"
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
        (model.frame_error(output.float(), target[crops]) * audible[crops]).mean().backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
