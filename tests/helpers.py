import shutil
from pathlib import Path

import numpy as np
import torch

from rhythmsplit.audio import world
from rhythmsplit.audio.pitch import track_f0
from rhythmsplit.config_file import load_config
from rhythmsplit.models.bundle import load_bundle

ROOT = Path(__file__).parents[1]
RATE = 16_000
BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
TINY = ["features.teacher=cepstrum", "precision=float32", "train.steps=6", "train.batch_size=4"]
TINY += ["segmentation.units=12", "report_clips=1", "vocoder.steps=0"]
TINY_DEFAULT = ["model.width=16", "model.blocks=1", "model.bottleneck=8", "model.synthesiser=world"]
LEARNED = ["model.synthesiser=learned", "model.synthesiser_width=16", "model.synthesis_frames=16"]
NARROW = {
    "default": (None, "width=32 synthesiser=world"),
    "sea": ("sea", "encoder_width=32 encoder_depth=1 decoder_width=32"),
    "autopst": ("autopst", "width=32 encoder_width=16 feed_forward=32 layers=1"),
    "speechsplit": (
        "speechsplit",
        "content_width=16 rhythm_width=16 decoder_width=32 decoder_layers=1",
    ),
    "speechsplit2": (
        "speechsplit2",
        "content_width=16 rhythm_width=16 decoder_width=32 decoder_layers=1",
    ),
}


def tiny_config(corpus, out, *overrides, base=None):
    own = [] if base else TINY_DEFAULT
    return load_config(base, [f"data.corpora={corpus}", f"out={out}", *TINY, *own, *overrides])


def small_config(name, corpus, out, *overrides):
    """Any model at a size that trains in a moment."""
    base, own = NARROW[name]
    own = [f"model.{setting}" for setting in own.split()]
    return tiny_config(corpus, out, *own, *overrides, base=base and f"{base}-small")


def weights_of(run):
    return load_bundle(run).model.state_dict()


def same_weights(first, second):
    first, second = weights_of(first), weights_of(second)
    return all(torch.equal(first[name], second[name]) for name in first)


def tone(hz=200.0, length_s=0.5, rate=RATE):
    time = np.arange(round(length_s * rate)) / rate
    return sum(0.2 / n * np.sin(2 * np.pi * n * hz * time) for n in range(1, 6)).astype(np.float32)


def median_f0(wave):
    f0_hz = track_f0(wave)
    return np.median(f0_hz[f0_hz > 0])


def semitones(first_hz, second_hz):
    return 12 * np.log2(first_hz / second_hz)


def colour(wave):
    """The mean envelope of the voiced frames, without the gain: a stand-in for timbre."""
    frames = world.analyse(wave)
    return frames.envelope[frames.f0_hz > 0, 1:20].mean(axis=0)


def share_of_the_way(start, reached, goal):
    return np.sum((reached - start) * (goal - start)) / np.sum((goal - start) ** 2)


def the_error(printed):
    """The single error line of a refused command."""
    (line,) = [line for line in printed.splitlines() if line.startswith("error: ")]
    assert "Traceback" not in printed
    return line


class Runs:
    """Creates a file when unpickled."""

    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


def tiny_network(kind, folder):
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind,
        hidden_size=32,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=48,
        conv_dim=[16] * 7,
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=2,
    )
    network = transformers.AutoModel.from_config(config).eval()
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    network.save_pretrained(folder)
    return network
