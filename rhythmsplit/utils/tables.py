"""Tables for a terminal, a spreadsheet or LaTeX, in which users' text stays text."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rhythmsplit.utils.files import write_text

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "†": r"\dag{}"}
    | {"[": "{[}", "*": "{*}", "\n": " "}  # A row that began with these would join its line break.
)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def latex(rows: Sequence[Sequence[str]]) -> str:
    """A `tabular` whose first row is its header. It needs no package."""
    header, *body = (" & ".join(cell.translate(LATEX) for cell in row) + r" \\" for row in rows)
    opening = r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    lines = [opening, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join(lines)


def write_csv(path: Path, rows: Sequence[dict[str, Any]], digits: int | None = None) -> None:
    def safe(cell: Any) -> Any:
        """A spreadsheet would run text that looks like a formula."""
        if isinstance(cell, str) and cell.startswith(FORMULA_STARTS):
            return f"'{cell}"
        return round(cell, digits) if digits and isinstance(cell, float) else cell

    buffer, columns = io.StringIO(), list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.DictWriter(buffer, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: safe(cell) for key, cell in row.items()} for row in rows)
    write_text(path, buffer.getvalue())
