"""AutoPST at paper size, with and without its key-value cache: python -m benchmarks.decoding"""

import timeit
from functools import partial

import torch

from rhythmsplit.models.autopst.model import AutoPst
from rhythmsplit.models.autopst.network import AutoPstSettings
from rhythmsplit.models.base import Sizes

FRAMES = 250


@torch.inference_mode()
def main() -> None:
    model, lengths = AutoPst(AutoPstSettings(), Sizes(82, 0)).eval(), torch.tensor([FRAMES])
    memory = model.network.memory(torch.randn(1, FRAMES, 4), lengths, model.one_hot(0))
    decode = partial(model.network.generate, *memory, lengths, obey_stop=False)
    cached, plain = (
        min(timeit.repeat(partial(decode, cached=cache), number=1, repeat=2))
        for cache in (True, False)
    )
    print(f"{FRAMES} frames: {cached:.2f} s, {plain / cached:.1f}x faster than without the cache")


if __name__ == "__main__":
    main()
