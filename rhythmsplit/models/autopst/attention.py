"""Figures that tell whether a decoder's attention has found an alignment."""

from torch import Tensor

from rhythmsplit.models.masks import get_mask_from_lengths, masked_mean


def _real_part(
    attention: Tensor, input_lengths: Tensor, output_lengths: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    outputs = get_mask_from_lengths(output_lengths, attention.shape[1])
    inputs = get_mask_from_lengths(input_lengths, attention.shape[2])
    return attention.masked_fill(~(outputs[:, :, None] & inputs[:, None]), 0), inputs, outputs


def calc_avgmax_attention(
    attention: Tensor, input_lengths: Tensor, output_lengths: Tensor
) -> Tensor:
    """How sharp (batch, output frames, input steps) weights are: 1 when each frame picks one step.

    Attention stuck on a single step also scores 1, so read it beside `calc_attention_coverage`.
    """
    real, _, outputs = _real_part(attention, input_lengths, output_lengths)
    return masked_mean(real.amax(dim=2), outputs).mean()


def calc_attention_coverage(
    attention: Tensor, input_lengths: Tensor, output_lengths: Tensor
) -> Tensor:
    """The share of the real input steps that are some real output frame's strongest."""
    real, inputs, _ = _real_part(attention, input_lengths, output_lengths)
    strength, step = real.max(dim=2)
    chosen = real.new_zeros(inputs.shape).scatter_add(1, step, strength) > 0
    return masked_mean(chosen.float(), inputs).mean()
