"""Phone-like segments: a codebook learned from the corpus, and the cheapest path through it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rhythmsplit.analysis.segments import UNKNOWN_UNIT, unit_label
from rhythmsplit.audio.frames import runs
from rhythmsplit.config import SegmentationSettings
from rhythmsplit.errors import AudioError
from rhythmsplit.utils.vocabulary import Vocabulary

DIMENSIONS = 48
MAX_FRAMES = 40_000
FRAMES_PER_UNIT = 20  # A small corpus gets fewer units.


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)


@dataclass(frozen=True)
class Codebook:
    mean: np.ndarray  # (channels,)
    projection: np.ndarray  # (channels, dimensions)
    centroids: np.ndarray  # (units, dimensions), of unit length

    boundary_cost: np.ndarray  # (1,)

    @classmethod
    def fit(
        cls, recordings: Sequence[np.ndarray], settings: SegmentationSettings, seed: int = 0
    ) -> "Codebook":
        """From each recording's (frames, channels) codes."""
        stride = sum(map(len, recordings)) // MAX_FRAMES + 1
        codes = np.concatenate([own[::stride] for own in recordings]).astype(np.float32)
        mean = codes.mean(axis=0)
        codes -= mean
        projection = np.ascontiguousarray(
            np.linalg.eigh(codes.T @ codes)[1][:, ::-1][:, :DIMENSIONS]
        )
        points = unit_length(codes @ projection)
        count = max(1, min(settings.units, len(points) // FRAMES_PER_UNIT))
        centroids = _spherical_k_means(points, count, np.random.default_rng(seed))
        usual_distance = max(1e-3, np.mean(1 - (points @ centroids.T).max(axis=1)))
        return cls(
            mean, projection, centroids, np.array([settings.boundary_price * usual_distance])
        )

    @classmethod
    def empty(cls) -> "Codebook":
        """For codes with no channels, as there are without a model."""
        return cls(np.zeros(0), np.zeros((0, 0)), np.zeros((1, 0)), np.ones(1))

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(map(unit_label, range(len(self.centroids))), noun="unit")

    def centred(self, codes: np.ndarray) -> np.ndarray:
        if codes.shape[1] != len(self.mean):
            raise AudioError(
                f"The codes have {codes.shape[1]} channels, and the model was trained on "
                f"{len(self.mean)}. Use the same encoder."
            )
        return codes - self.mean

    def embed(self, codes: np.ndarray) -> np.ndarray:
        """(frames, dimensions) of unit length."""
        return unit_length(self.centred(codes) @ self.projection)

    def pace(self, codes: np.ndarray) -> np.ndarray:
        """(frames,) the cosine distance between codes three frames apart."""
        padded = np.pad(unit_length(self.centred(codes)), ((1, 2), (0, 0)), "edge")
        return 1 - np.einsum("tc,tc->t", padded[3:], padded[:-3])

    def cut(self, codes: np.ndarray, speech: np.ndarray) -> np.ndarray:
        """The frame edges at which the unit changes or `speech` does. It is linear in length."""
        costs = 1 - self.embed(codes) @ self.centroids.T
        path = _cheapest_path(costs, float(self.boundary_cost[0]))
        edges = runs(np.where(speech, path, -1))
        # A single frame joins the sound before it or, after a pause, the one that follows.
        spoken = speech[edges[:-1]]
        single, opens = np.diff(edges) == 1, ~np.r_[False, spoken[:-1]]
        merged = spoken[:-1] & spoken[1:] & (single[1:] | (single & opens)[:-1])
        return np.delete(edges, 1 + np.flatnonzero(merged))

    def units_between(self, codes: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """The unit of each segment between whole `edges`."""
        if not codes.size:
            return np.full(len(edges) - 1, UNKNOWN_UNIT)
        return (np.add.reduceat(self.embed(codes), edges[:-1]) @ self.centroids.T).argmax(axis=1)


def _spherical_k_means(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    centroids = points[rng.choice(len(points), count, replace=False)]
    for _ in range(20):
        nearest = (points @ centroids.T).argmax(axis=1)
        totals = np.stack([np.bincount(nearest, column, count) for column in points.T], axis=1)
        centroids = unit_length(totals + 1e-3 * centroids).astype(np.float32)
    return centroids


def _cheapest_path(costs: np.ndarray, boundary_cost: float) -> np.ndarray:
    """The unit of each frame that minimises the (frames, units) costs plus a price per change."""
    for frame in range(1, len(costs)):
        before = costs[frame - 1] - costs[frame - 1].min()
        costs[frame] += np.minimum(before, boundary_cost)
    best, ceilings = costs.argmin(axis=1), costs.min(axis=1) + boundary_cost
    path = best.copy()
    for frame in range(len(costs) - 2, -1, -1):
        if costs[frame, path[frame + 1]] <= ceilings[frame]:
            path[frame] = path[frame + 1]
    return path
