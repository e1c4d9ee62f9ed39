"""Reading `edit`'s table: a row for each edit, and a stimulus or a continuum for each name."""

import difflib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from rhythmsplit.corpus.source import resolve_listed
from rhythmsplit.corpus.tables import read_rows
from rhythmsplit.editing.edits import FILES, RANGES, Edit
from rhythmsplit.editing.stimuli import MAX_STEPS
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.utils.files import safe_name

EDIT_COLUMNS = tuple(one.name for one in fields(Edit))
COLUMNS = (*EDIT_COLUMNS, "name", "steps", "from")
FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@dataclass
class Order:
    """All the rows of one name."""

    name: str
    path: str
    edits: list[Edit] = field(default_factory=list)
    text: str = ""
    steps: int = 0  # of a continuum that ends at these edits
    origin: str = ""  # the name that it begins at; by default, the recording as it is
    columns: dict[str, Any] = field(default_factory=dict)  # the user's own

    @property
    def names(self) -> list[str]:
        digits = len(str(self.steps))
        return [f"{self.name}-{n + 1:0{digits}}" for n in range(self.steps)] or [self.name]


def read_orders(table: Path) -> dict[str, Order]:
    if not table.is_file():
        raise RhythmSplitError(f"{table}: no such table. Check the path.")
    orders: dict[str, Order] = {}
    for row, others in read_rows(table):
        try:
            _add(orders, row, others, table.parent)
        except RhythmSplitError as error:
            raise RhythmSplitError(f"{table}, line {row['line']}: {error}") from None
    taken: set[str] = set()
    for order in orders.values():
        origin = orders.get(order.origin)
        if order.origin and not (order.steps and origin and origin.path == order.path):
            raise RhythmSplitError(
                f"{table}: {order.name} is to go from {order.origin!r}. Give it steps, and as "
                "'from' a name that has the same recording."
            )
        for name in map(str.casefold, order.names):
            if name in taken:
                raise RhythmSplitError(f"{table}: two outputs are called {name}. Rename one.")
            taken.add(name)
    return orders


def _add(
    orders: dict[str, Order], row: dict[str, Any], others: dict[str, Any], folder: Path
) -> None:
    cells: dict[str, Any] = {key: row[key] for key in ("start_s", "end_s") if key in row}
    own = {}
    for column, cell in others.items():
        if (key := column.strip().lower().replace(" ", "_")) in COLUMNS:
            cells |= {} if cell in ("", None) else {key: str(cell)}
        elif near := difflib.get_close_matches(key, COLUMNS, 1, 0.8) or [
            known
            for known in RANGES
            if key and known.startswith((f"{key}_", f"{key.removesuffix('_ms')}_s"))
        ]:
            raise RhythmSplitError(f"unknown column {column!r}. Did you mean {near[0]!r}?")
        elif key:
            own[column] = cell
    name = cells.get("name", "").removesuffix(".wav")
    if not name or safe_name(name) != name or not row.get("path"):
        raise RhythmSplitError(
            f"the path or the name {name!r} is unusable. Give each row both, the name as a file's."
        )
    path = resolve_listed(row["path"], folder)
    order = orders.setdefault(name, Order(name, path))
    if order.path != path:
        raise RhythmSplitError(f"{name} was made of {order.path} above. Give it one recording.")
    values = {key: _value(key, cell, folder) for key, cell in cells.items()}
    order.edits.append(Edit(**{key: values[key] for key in EDIT_COLUMNS if key in values}))
    order.text, order.origin = order.text or row.get("text", ""), values.get("from", order.origin)
    order.steps = values.get("steps", order.steps)
    if "steps" in values and not 2 <= order.steps <= MAX_STEPS:
        raise RhythmSplitError(f"a continuum has 2 to {MAX_STEPS} steps. Correct it.")
    own |= {key: row[key] for key in ("speaker", "style", "text") if row.get(key)}
    order.columns |= {key: cell for key, cell in own.items() if not order.columns.get(key)}


def _value(key: str, cell: Any, folder: Path) -> Any:
    if key in FILES:
        return resolve_listed(cell, folder)
    if key in ("word", "name", "from"):
        return cell
    try:
        if key == "hum":
            return FLAGS[cell.lower()]
        number = float(str(cell).replace(",", ".").replace("\u2212", "-"))
    except (KeyError, ValueError):
        wanted = "yes or no" if key == "hum" else "a number, with no unit"
        raise RhythmSplitError(f"{key} is {cell!r}. Give {wanted}.") from None
    if key not in RANGES and not number.is_integer():
        raise RhythmSplitError(f"{key} is {cell!r}. Give a whole number.")
    return number if key in RANGES else int(number)
