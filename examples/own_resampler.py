"""Give AutoPST a resampler and a loss term of your own, and compare it with the plain model.

    python examples/own_resampler.py CORPUS OUT [key.path=value ...]

The corpus needs speakers who read the same sentences. Each side trains three seeds.
"""

import sys

import numpy as np
from torch import Tensor

from rhythmsplit import register
from rhythmsplit.cli.main import main
from rhythmsplit.data.batches import Batch
from rhythmsplit.models.autopst.resamplers import Resampler


@register("resampler", "jitter")
class Jitter(Resampler):
    """Cuts at random, wherever the sound is, into segments of about one frame."""

    def lengths(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        ends = rng.choice([0.5, 1, 2], 2 * len(codes), p=[0.4, 0.4, 0.2]).cumsum()
        return np.diff(np.r_[0, ends[ends < len(codes)], len(codes)])


@register("loss", "smoothness")
class Smoothness:
    """Asks the content code to change slowly."""

    LAYER = "network.code_encoder"

    def __call__(self, codes: Tensor, batch: Batch) -> Tensor:
        return 0.1 * codes.diff(dim=1).square().mean()


if __name__ == "__main__":
    corpus, out, *settings = sys.argv[1:]
    ours = ["model.resampling=jitter", "train.extra_losses=[smoothness]"]
    for name, changes in (("plain", []), ("ours", ours)):
        options = ["--config", "autopst-small", "--seeds", "3", "--skip", "recogniser"]
        options += ["--data", corpus, "--out", f"{out}/{name}"]
        if status := main(["reproduce", "fast-slow", *options, *settings, *changes]):
            sys.exit(status)
    main(["compare", f"{out}/plain", f"{out}/ours", "--out", f"{out}/comparison"])
