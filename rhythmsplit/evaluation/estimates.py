"""Figures with their n and 95 % intervals. Sentences are resampled, since their readings agree."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from rhythmsplit.evaluation.metrics import bootstrap

T = TypeVar("T")

# A measure's cases, by name. Each has its sentence, and the sum and count that it adds to the mean.
Samples: TypeAlias = Mapping[str, Sequence[Any]]

# What one case adds to a table: by row and column, its sum and its count.
Figures: TypeAlias = Mapping[str, Mapping[str, tuple[float, float]]]
MIN_SENTENCES = 5  # With fewer, resampling gives an interval that is far too narrow.


def estimate(
    groups: Sequence[Sequence[T]], statistic: Callable[[list[T]], float | None]
) -> dict[str, Any] | None:
    """`value`, `low`, `high`, `n` and `sentences`, from each sentence's items."""
    found = bootstrap(groups, statistic) if groups else None
    if found is None:
        return None
    low, high = found[1:] if len(groups) >= MIN_SENTENCES else (None, None)
    counts = {"n": sum(map(len, groups)), "sentences": len(groups)}
    return {"value": found[0], "low": low, "high": high} | counts


def _pooled(cases: Iterable[Sequence[Any]]) -> float | None:
    _, totals, counts = zip(*cases, strict=True)
    return float(sum(totals) / sum(counts)) if sum(counts) else None


def samples_of_cases(cases: Iterable[tuple[str, str, Figures]]) -> dict[str, dict[str, Samples]]:
    """By row and column, from each case's name, sentence and figures."""
    samples: dict[str, Any] = {}
    for name, sentence, figures in cases:
        for row, columns in figures.items():
            for column, (total, count) in columns.items():
                own = samples.setdefault(row, {}).setdefault(column, {})
                own[name] = sentence, float(total), float(count)
    return samples


def value_of(samples: Samples) -> Any:
    return _pooled(samples.values())


def _by_sentence(samples: Samples, names: Iterable[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[samples[name][0]].append(name)
    return list(groups.values())


def mean(samples: Samples) -> dict[str, Any] | None:
    return estimate(
        _by_sentence(samples, samples), lambda names: _pooled(map(samples.__getitem__, names))
    )


def difference(samples: Samples, baseline: Samples) -> dict[str, Any] | None:
    """The first mean less the baseline's, over the cases that both have, resampled together."""

    def gap(names: list[str]) -> float | None:
        ours, theirs = (_pooled(map(side.__getitem__, names)) for side in (samples, baseline))
        return None if ours is None or theirs is None else ours - theirs

    shared = [name for name in baseline if name in samples]
    found = estimate(_by_sentence(baseline, shared), gap)
    return found and found | {"left_out": len(samples) + len(baseline) - 2 * len(shared)}


def with_interval(figure: Mapping[str, Any], sign: str = "") -> str:
    value, low, high = (
        "" if figure.get(key) is None else f"{figure[key]:{sign}z.3g}"
        for key in ("value", "low", "high")
    )
    return f"{value} ({low} to {high})" if low else value
