"""The first layers of a wav2vec2-base or HuBERT-base model, run straight from its safetensors.

`transformers` gives the same numbers (a test holds the two together) but takes seconds to import
and runs the convolutions channels-first, which is slow on a CPU. Other architectures go through it.
"""

from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional


def is_supported(config: dict[str, Any]) -> bool:
    return (
        config.get("model_type") in ("wav2vec2", "hubert")
        and config.get("feat_extract_norm") == "group"
        and config.get("hidden_act") == config.get("feat_extract_activation") == "gelu"
        and config.get("feat_proj_layer_norm", True)
        and not any(map(config.get, ("do_stable_layer_norm", "conv_bias", "conv_pos_batch_norm")))
    )


class Wav2Vec2Layers:
    """Maps a standardised wave (samples,) to hidden state `layer`, (frames, channels)."""

    def __init__(
        self,
        weights: Path,
        config: dict[str, Any],
        layer: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.config, self.layer, self.dtype = config, layer, dtype
        self.weights: dict[str, Tensor] = {}
        with safe_open(weights, "pt") as file:
            for key in file.keys():  # noqa: SIM118 (not a dict)
                name = key.removeprefix(f"{config['model_type']}.")
                if not (name.startswith("encoder.layers.") and int(name.split(".")[2]) >= layer):
                    self.weights[name] = file.get_tensor(key).to(device)
        self._rearrange()
        self.weights = {name: tensor.to(dtype) for name, tensor in self.weights.items()}

    def _rearrange(self) -> None:
        weights, conv = self.weights, "encoder.pos_conv_embed.conv"
        old_names = f"{conv}.weight_g" in weights
        names = (
            ("weight_g", "weight_v")
            if old_names
            else ("parametrizations.weight.original0", "parametrizations.weight.original1")
        )
        gain, direction = (weights.pop(f"{conv}.{name}").float() for name in names)
        length = direction.square().sum(dim=(0, 1), keepdim=True).sqrt()
        position = (direction * (gain / length))[:, :, None]
        # Channels last is fastest on a CPU, and gives wrong results on MPS (pytorch issue 192212).
        layout = torch.channels_last if position.is_cpu else torch.contiguous_format
        weights[f"{conv}.weight"] = position.clone(memory_format=layout)
        self.first_filter = weights[conv_name(0)][:, 0].float()
        for index in range(1, len(self.config["conv_kernel"])):
            name = conv_name(index)
            weights[name] = weights[name][:, :, None].clone(memory_format=layout)

    def __call__(self, wave: Tensor) -> Tensor:
        hidden = self._norm(self._convolutions(wave), "feature_projection.layer_norm")
        hidden = self._linear(hidden, "feature_projection.projection")
        hidden = self._norm(hidden + self._positions(hidden), "encoder.layer_norm")
        for index in range(self.layer):
            hidden = self._block(hidden, f"encoder.layers.{index}")
        return hidden

    def _convolutions(self, wave: Tensor) -> Tensor:
        kernels, strides = self.config["conv_kernel"], self.config["conv_stride"]
        # The first layer is linear and then normalised over time. Its statistics follow from the
        # small covariance of its input, so the norm folds into the filter and costs nothing.
        taps = wave.unfold(0, kernels[0], strides[0])
        taps = taps - taps.mean(dim=0)
        variance = ((self.first_filter @ (taps.T @ taps / len(taps))) * self.first_filter).sum(1)
        norm = "feature_extractor.conv_layers.0.layer_norm"
        scale = self.weights[f"{norm}.weight"].float() * torch.rsqrt(variance + 1e-5)
        folded = (self.first_filter * scale[:, None]).to(self.dtype)
        return self._convolve(taps.to(self.dtype), folded, self.weights[f"{norm}.bias"])

    def _convolve(self, taps: Tensor, first_filter: Tensor, first_bias: Tensor) -> Tensor:
        hidden = _as_image(functional.gelu(functional.linear(taps, first_filter, first_bias)))
        for index, stride in enumerate(self.config["conv_stride"][1:], start=1):
            weight = self.weights[conv_name(index)]
            hidden = functional.gelu(functional.conv2d(hidden, weight, stride=(1, stride)))
        return hidden[0, :, 0].T

    def _positions(self, hidden: Tensor) -> Tensor:
        name = "encoder.pos_conv_embed.conv"
        positions = functional.conv2d(
            _as_image(hidden),
            self.weights[f"{name}.weight"],
            self.weights[f"{name}.bias"],
            padding=(0, self.config["num_conv_pos_embeddings"] // 2),
            groups=self.config["num_conv_pos_embedding_groups"],
        )
        return functional.gelu(positions[0, :, 0].T[: len(hidden)])

    def _block(self, hidden: Tensor, name: str) -> Tensor:
        heads = self.config["num_attention_heads"]
        query, key, value = (
            self._linear(hidden, f"{name}.attention.{part}_proj")
            .reshape(-1, hidden.shape[-2], heads, hidden.shape[-1] // heads)
            .transpose(1, 2)
            for part in "qkv"
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
        hidden = hidden + self._linear(attended.reshape_as(hidden), f"{name}.attention.out_proj")
        hidden = self._norm(hidden, f"{name}.layer_norm")
        wide = functional.gelu(self._linear(hidden, f"{name}.feed_forward.intermediate_dense"))
        hidden = hidden + self._linear(wide, f"{name}.feed_forward.output_dense")
        return self._norm(hidden, f"{name}.final_layer_norm")

    def _linear(self, hidden: Tensor, name: str) -> Tensor:
        return functional.linear(
            hidden, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        )

    def _norm(self, hidden: Tensor, name: str) -> Tensor:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(hidden, gain.shape, gain, bias, self.config["layer_norm_eps"])


def conv_name(index: int) -> str:
    return f"feature_extractor.conv_layers.{index}.conv.weight"


def _as_image(hidden: Tensor) -> Tensor:
    """(frames, channels) as a channels-last (1, channels, 1, frames) view."""
    return hidden[None, None].permute(0, 3, 1, 2)
