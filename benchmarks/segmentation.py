"""`segment_np` against a plain NumPy version: python -m benchmarks.segmentation"""

import timeit
from functools import partial

import numpy as np

from rhythmsplit.analysis.segmenters import segment_np


def plain_segment_np(
    codes: np.ndarray, tau: int, rng: np.random.Generator
) -> tuple[list[float], list[int]]:
    """The same algorithm, with a quantile call per frame."""
    unit = codes / np.maximum(np.linalg.norm(codes, axis=1, keepdims=True), 1e-30)
    rate, start = rng.uniform(0.8, 1.3), 0
    num_rep: list[float] = []
    num_rep_sync = []
    for frame in range(1, len(codes)):
        q, first = rng.uniform(rate - 0.1, rate), max(0, start - 20)
        similarity = np.einsum("tc,c->t", unit[first : max(start + 20, frame + tau)], unit[start])
        threshold = np.quantile(similarity[: start + 20 - first], min(q, 2 - q))
        changed = (similarity[frame - first : frame - first + tau] < threshold).all()
        if changed or q > 1:
            num_rep += [frame - start] if changed else [frame - start - 0.5, 0.5]
            num_rep_sync.append(frame - start)
            start = frame
    return [*num_rep, len(codes) - start], [*num_rep_sync, len(codes) - start]


def main() -> None:
    for channels in (8, 768):
        for frames in (250, 2000):
            codes = (
                np.random.default_rng(0)
                .standard_normal((frames, channels), np.float32)
                .cumsum(axis=0)
            )

            def draws(version: object, codes: np.ndarray = codes) -> None:
                rng = np.random.default_rng(1)
                for _ in range(8):
                    version(codes, 2, rng)  # type: ignore[operator]

            plain, ours = (
                min(timeit.repeat(partial(draws, version), number=1, repeat=3)) / 8
                for version in (plain_segment_np, segment_np)
            )
            print(
                f"{frames} frames, {channels} channels: "
                f"{1e6 * ours:.0f} us, {plain / ours:.0f}x the plain version"
            )


if __name__ == "__main__":
    main()
