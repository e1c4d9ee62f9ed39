"""The authors' names for their tensors, mapped onto ours."""

import re

from torch import Tensor

# A key that only this checkpoint has. The order matters: later ones are less particular.
MARKERS = {
    "autopst": "encoder_cd.convolutions.0.0.conv.weight",
    "speechsplit_generator": "encoder_1.lstm_1.weight_ih_l0",
    "speechsplit_pitch": "encoder_3.lstm.weight_ih_l0",
    "sea": "encoder.convolutions.7.0.conv.weight",
}
UNUSED = re.compile(r"(len_org|pe\.pe)$")  # constants that we compute
SHARED = [
    (r"convolutions\.(\d+)\.0\.conv", r"blocks.\1.conv"),
    (r"convolutions\.(\d+)\.1", r"blocks.\1.norm"),
    (r"linear_projection\.linear_layer", "output"),
]
RULES = {
    "speechsplit_generator": [
        (r"^encoder_1\.(convolutions|lstm)_1", r"content_encoder.\1"),
        (r"^encoder_1\.(convolutions|lstm)_2", r"pitch_encoder.\1"),
        (r"^encoder_2", "rhythm_encoder"),
        (r"^", "generator."),
    ],
    "speechsplit_pitch": [
        (r"^encoder_2", "rhythm_encoder"),
        (r"^encoder_3", "pitch_encoder"),
        (r"^", "pitch_converter."),
    ],
    "sea": [],
    "autopst": [
        (r"^encoder_cd", "code_encoder"),
        (r"^encoder_spk", "speaker"),
        (r"^decoder_sp\.postnet", "decoder.output"),
        (r"^(encoder_tx|decoder_sp)\.", ""),
        (r"embeddings\.make_prenet\.mlp", "input.linear"),
        (r"transformer(_layers)?\.", "layers."),
        (r"(\d)\.layer_norm(_1)?\.", r"\1.self_norm."),
        (r"layer_norm_2", "memory_norm"),
        (r"layer_norm", "norm"),
        (r"self_attn", "self_attention"),
        (r"context_attn", "memory_attention"),
        (r"linear_(query|key|value)s?", r"\1"),
        (r"final_linear", "output"),
        (r"w_1", "widen"),
        (r"w_2", "narrow"),
    ],
}


def identify(weights: dict[str, Tensor]) -> str | None:
    return next((kind for kind, marker in MARKERS.items() if marker in weights), None)


def rename(kind: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for key, tensor in weights.items():
        if not UNUSED.search(key):
            for pattern, replacement in RULES[kind] + SHARED:
                key = re.sub(pattern, replacement, key)
            renamed[key] = tensor
    return renamed
