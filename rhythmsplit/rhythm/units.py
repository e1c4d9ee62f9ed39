"""Phone-like segments: a codebook learned from the corpus, and the cheapest path through it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rhythmsplit.audio.frames import runs
from rhythmsplit.audio.level import SILENCE_DB
from rhythmsplit.config import SegmentationSettings
from rhythmsplit.rhythm.segments import OBSTRUENT, PAUSE, SONORANT, Segments, unit_label
from rhythmsplit.utils.vocabulary import Vocabulary

DIMENSIONS = 48
MOST_FRAMES = 40_000
FRAMES_PER_UNIT = 20  # A small corpus gets fewer units.
LEAST_PAUSE_FRAMES = 8  # Shorter silences are the closures of stops.
QUIET_BELOW_LOUD_DB, QUIET_ABOVE_FLOOR_DB, NEVER_QUIET_DB = 32.0, 6.0, 18.0
SONORANT_BELOW_LOUD_DB = 16.0


@dataclass(frozen=True)
class Frames:
    """What the rhythm models know of one recording."""

    codes: np.ndarray  # (frames, channels)
    level_db: np.ndarray  # (frames,)
    f0_hz: np.ndarray  # (frames,)


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)


def find_pauses(level_db: np.ndarray) -> np.ndarray:
    """(frames,) True in pauses: long quiet stretches, and quiet at either end."""
    floor, loud = np.quantile(level_db, [0.05, 0.98])
    threshold = max(
        loud - QUIET_BELOW_LOUD_DB, min(floor + QUIET_ABOVE_FLOOR_DB, loud - NEVER_QUIET_DB)
    )
    quiet = level_db < max(threshold, SILENCE_DB)
    edges = runs(quiet)
    # A faint click is no speech, and must not cut a pause in two.
    faint = np.maximum.reduceat(level_db, edges[:-1]) < threshold + QUIET_ABOVE_FLOOR_DB
    quiet |= np.repeat(faint & (np.diff(edges) < 3), np.diff(edges))
    edges = runs(quiet)
    lengths, at_an_end = np.diff(edges), (edges[:-1] == 0) | (edges[1:] == len(quiet))
    return quiet & np.repeat((lengths >= LEAST_PAUSE_FRAMES) | at_an_end, lengths)


@dataclass(frozen=True)
class Codebook:
    mean: np.ndarray  # (channels,)
    projection: np.ndarray  # (channels, dimensions)
    centroids: np.ndarray  # (units, dimensions), of unit length
    sonority: np.ndarray  # (units,) the share of each unit's frames that were voiced and strong
    boundary_cost: np.ndarray  # (1,)

    @classmethod
    def fit(
        cls,
        recordings: Sequence[Frames],
        num_units: int,
        seed: int = 0,
        boundary_price: float = SegmentationSettings.boundary_price,
    ) -> "Codebook":
        """`boundary_price` is in typical distances from a frame to its nearest unit."""
        stride = sum(len(frames.codes) for frames in recordings) // MOST_FRAMES + 1
        codes = np.concatenate([frames.codes[::stride] for frames in recordings]).astype(np.float32)
        sonorous = np.concatenate([_sonorous(frames)[::stride] for frames in recordings])
        mean = codes.mean(axis=0)
        codes -= mean
        projection = np.ascontiguousarray(
            np.linalg.eigh(codes.T @ codes)[1][:, ::-1][:, :DIMENSIONS]
        )
        points = unit_length(codes @ projection)
        count = max(1, min(num_units, len(points) // FRAMES_PER_UNIT))
        centroids = _spherical_k_means(points, count, np.random.default_rng(seed))
        similarity = points @ centroids.T
        nearest = similarity.argmax(axis=1)
        sonority = np.bincount(nearest, sonorous, count) / np.bincount(
            nearest, minlength=count
        ).clip(1)
        cost = boundary_price * max(1e-3, np.mean(1 - similarity.max(axis=1)))
        return cls(mean, projection, centroids, sonority, np.array([cost]))

    @classmethod
    def empty(cls) -> "Codebook":
        """For codes with no channels, as there are without a model."""
        return cls(np.zeros(0), np.zeros((0, 0)), np.zeros((1, 0)), np.full(1, 0.5), np.ones(1))

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(map(unit_label, range(len(self.centroids))), noun="unit")

    def embed(self, codes: np.ndarray) -> np.ndarray:
        """(frames, dimensions) of unit length."""
        return unit_length((codes - self.mean) @ self.projection)

    def segment(self, frames: Frames) -> Segments:
        return self.label(frames, self.edges(frames))

    def edges(self, frames: Frames) -> np.ndarray:
        """Repeatable, and linear in the recording's length in both time and memory."""
        costs = 1 - self.embed(frames.codes) @ self.centroids.T
        path = _cheapest_path(costs, float(self.boundary_cost[0]))
        in_pause = find_pauses(frames.level_db)
        edges = runs(np.where(in_pause, -1, path))
        # A single frame joins the sound before it or, after a pause, the one that follows.
        spoken = ~in_pause[edges[:-1]]
        single, opens = np.diff(edges) == 1, ~np.r_[False, spoken[:-1]]
        merged = spoken[:-1] & spoken[1:] & (single[1:] | (single & opens)[:-1])
        return np.delete(edges, 1 + np.flatnonzero(merged))

    def label(self, frames: Frames, edges: np.ndarray) -> Segments:
        """Give a unit and a class to the segments between any `edges`."""

        def mean(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values.astype(np.float32), edges[:-1]) / np.diff(edges)

        units = (np.add.reduceat(self.embed(frames.codes), edges[:-1]) @ self.centroids.T).argmax(
            axis=1
        )
        # The unit's habit and the sound itself both vote, so a whisper has few sonorants but some.
        sonorant = 2 * self.sonority[units] + mean(_sonorous(frames)) > 1.5
        classes = np.where(
            mean(find_pauses(frames.level_db)) > 0.5, PAUSE, np.where(sonorant, SONORANT, OBSTRUENT)
        )
        return Segments(edges, units, classes)


def _sonorous(frames: Frames) -> np.ndarray:
    strong = frames.level_db > np.quantile(frames.level_db, 0.98) - SONORANT_BELOW_LOUD_DB
    # Prepared folders may come with no F0 at all.
    return strong & (frames.f0_hz > 0) if frames.f0_hz.any() else strong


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
