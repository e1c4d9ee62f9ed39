"""The stages in which a synthesiser trains, after the network whose envelope it speaks."""

from collections.abc import Sequence

from torch import Tensor, nn

from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.data.needs import Drawn, Item
from rhythmsplit.features.waves import FULL_SCALE, kind_at
from rhythmsplit.models.base import ParameterGroup, Validation
from rhythmsplit.models.synthesis.losses import WaveLosses
from rhythmsplit.models.synthesis.synthesiser import Excitation, Synthesiser, draw_excitation

ENVELOPE_STAGE, SPECTRAL_STAGE, ADVERSARIAL_STAGE = "main", "spectral", "adversarial"
WAVE_BATCH_SHARE = 0.5
# Shares of `train.learning_rate`: the decoder's, the synthesiser's and the discriminators'.
RATE_SHARES = {SPECTRAL_STAGE: (0.125, 0.5, 0.0), ADVERSARIAL_STAGE: (0.05, 0.1, 0.2)}
WAVE_KINDS = ("wave", "pulses", "bandwidth")


def stage_shares(spectral: float, adversarial: float) -> dict[str, float]:
    return {
        ENVELOPE_STAGE: 1 - spectral - adversarial,
        SPECTRAL_STAGE: spectral,
        ADVERSARIAL_STAGE: adversarial,
    }


def parameters_within(model: nn.Module, *layers: str) -> list[nn.Parameter]:
    return [value for name, value in model.named_parameters() if name.startswith(layers)]


def wave_groups(model: nn.Module, decoder: Sequence[str], stage: str) -> list[ParameterGroup]:
    """Of a model with the layers `decoder`, a `synthesiser` and its `losses`."""
    parts = (parameters_within(model, *names) for names in (decoder, ["synthesiser"], ["losses"]))
    beta1 = 0.8 if stage == ADVERSARIAL_STAGE else 0.9
    shares = zip(parts, RATE_SHARES[stage], strict=True)
    return [ParameterGroup(part, share, beta1) for part, share in shares if share]


def add_excitation(item: Item, drawn: Drawn, rate: int = SAMPLE_RATE) -> None:
    extras = item["extras"]
    wave, pulses, bandwidth = (extras.pop(kind_at(kind, rate)) for kind in WAVE_KINDS)
    extras |= {"wave": wave, "bandwidth": bandwidth[0]}
    extras |= draw_excitation(extras["f0"], pulses, drawn.rng)


def synthesise_batch(
    synthesiser: Synthesiser,
    hidden: Tensor,
    envelope: Tensor,
    voice: Tensor,
    extras: dict[str, Tensor],
    mask: Tensor,
) -> tuple[Tensor, Tensor]:
    """The (batch, samples) made and real waves of a batch's first frames, as many as `mask` has."""
    frames = mask.shape[1]
    excitation = Excitation(*(extras[name][:, :frames] for name in Excitation._fields))
    real = extras["wave"][:, :frames] / FULL_SCALE
    made = synthesiser(hidden, envelope, voice, excitation).view_as(real) * mask[..., None]
    return made.flatten(1), real.flatten(1)


def show_wave(
    figures: dict[str, Tensor],
    made: Tensor,
    extras: dict[str, Tensor],
    losses: WaveLosses,
    rate: int,
) -> Validation:
    """The figures, with the first item's real and made spectrograms and its sound."""
    real = extras["wave"][0].flatten()[: made.shape[1]] / FULL_SCALE
    pictures = {"real": losses.spectrogram(real), "predicted": losses.spectrogram(made[0])}
    return Validation(figures, pictures, made[0].cpu().numpy, rate)
