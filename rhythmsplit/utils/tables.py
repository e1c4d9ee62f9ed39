"""Tables for a terminal, a spreadsheet or LaTeX, in which users' text stays text."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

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


def write_csv(path: Path, rows: Sequence[dict[str, object]]) -> None:
    """A spreadsheet would run text that looks like a formula, so such text gets a leading quote."""
    buffer = io.StringIO()
    writer = csv.DictWriter(
        buffer, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n"
    )
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {
                key: f"'{cell}"
                if isinstance(cell, str) and cell.startswith(FORMULA_STARTS)
                else cell
                for key, cell in row.items()
            }
        )
    write_text(path, buffer.getvalue())
