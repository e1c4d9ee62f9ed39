"""Groups of speakers in the two planes that studies of rhythm use."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from matplotlib.figure import Figure

from rhythmsplit.evaluation.figures import literal
from rhythmsplit.evaluation.segmentation_figures import RHYTHM_PLANES

Row = Mapping[str, Any]
# Okabe and Ito's. With the shapes, they tell 42 groups apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
SHAPES = "os^DvP"


def group_figure(groups: Sequence[Row], speakers: Sequence[Sequence[Row]], by: str) -> Figure:
    """A large mark with 95 % intervals for each group, and a faint one for each of its speakers."""
    figure, marks = Figure(figsize=(8, 3.6), layout="constrained"), {}
    for axes, ((x, x_name), (y, y_name)) in zip(figure.subplots(1, 2), RHYTHM_PLANES, strict=True):
        for group, own, colour, shape in zip(groups, speakers, cycle(COLOURS), cycle(SHAPES)):
            look: dict[str, Any] = {"color": colour, "marker": shape, "linestyle": ""}
            axes.plot([row[x] for row in own], [row[y] for row in own], ms=4, alpha=0.35, **look)
            axes.plot([group[f"{x}_low"], group[f"{x}_high"]], [group[y]] * 2, color=colour)
            axes.plot([group[x]] * 2, [group[f"{y}_low"], group[f"{y}_high"]], color=colour)
            (marks[literal(group[by]) or "none"],) = axes.plot([group[x]], [group[y]], **look)
        axes.set(xlabel=x_name, ylabel=y_name)
    columns = 1 + len(marks) // 14
    figure.legend(
        marks.values(),
        marks,
        title=literal(by),
        loc="outside right upper",
        frameon=False,
        ncols=columns,
    )
    return figure
