"""Making every stimulus of a table, with one analysis of each recording."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rhythmsplit.analysis.analyser import Analyser
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.config import Config
from rhythmsplit.editing.edits import FILES
from rhythmsplit.editing.stimuli import Stimulus
from rhythmsplit.editing.table import EDIT_COLUMNS, Order, read_orders
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.files import labels_beside
from rhythmsplit.utils.outputs import OutputFolder
from rhythmsplit.utils.parallel import map_with_progress
from rhythmsplit.utils.tables import write_csv
from rhythmsplit.words.finding import WordFinder

MANIFEST = "manifest.csv"
Row = dict[str, Any]


@dataclass(frozen=True)
class EditJob:
    folder: OutputFolder
    finder: WordFinder
    with_praat: bool = False

    @property
    def suffixes(self) -> list[str]:
        return [".wav", ".TextGrid", *[".PitchTier", ".DurationTier"] * self.with_praat]

    def run(self, table: Path) -> tuple[list[Row], list[str]]:
        """The manifest's rows, and a line for each name or recording that failed."""
        orders, folder = read_orders(table), self.folder
        by_path: dict[str, list[Order]] = defaultdict(list)
        for order in orders.values():
            by_path[order.path].append(order)
        given = [edit.given for order in orders.values() for edit in order.edits]
        names = [name for order in orders.values() for name in order.names]
        with folder.locked():
            folder.spare([table, *(Path(one[key]) for one in given for key in FILES if key in one)])
            folder.spare(one for path in map(Path, by_path) for one in (path, *labels_beside(path)))
            folder.claim(folder.root / (name + end) for name in names for end in self.suffixes)
            folder.claim([folder.root / MANIFEST])
            done = map_with_progress(partial(self._make, orders), by_path.values(), "Editing")
            made = {row["name"]: row for rows, _ in done for row in rows}
            for name in set(names) - set(made):  # An earlier one would pass for this one.
                for suffix in self.suffixes:
                    folder.remove(folder.root / (name + suffix))
            if rows := [made[name] for name in names if name in made]:
                folder.write(folder.root / MANIFEST, partial(write_csv, rows=rows, digits=4))
        return rows, [problem for _, problems in done for problem in problems]

    def _analyse(self, own: list[Order]) -> Analysis:
        texts = list(dict.fromkeys(filter(None, (order.text for order in own))))
        if texts[1:]:
            raise RhythmSplitError(f"{own[0].path}: its rows give it two texts. Give it one.")
        analysis = Analyser(None, None, Config()).whole(own[0].path)
        analysis.labels = self.finder.labels_of(analysis, own[0].path, "".join(texts))
        return analysis

    def _make(self, orders: dict[str, Order], own: list[Order]) -> tuple[list[Row], list[str]]:
        try:
            analysis = self._analyse(own)
        except RhythmSplitError as error:
            return [], [str(error)]
        rows, problems = [], []
        for order in own:
            try:
                stimuli = [Stimulus.of(analysis, order.edits)]
                if order.steps:
                    first = Stimulus.of(
                        analysis, orders[order.origin].edits if order.origin else []
                    )
                    stimuli = first.steps_to(stimuli[0], order.steps)
            except RhythmSplitError as error:
                problems.append(f"{order.name}, of {order.path}: {error}")
                continue
            for step, name in enumerate(order.names, start=1):
                stimulus = stimuli.pop(0)
                for suffix in self.suffixes:
                    self.folder.write(self.folder.root / (name + suffix), stimulus.save)
                rows.append(_row(order, name, step, stimulus))
        return rows, problems


def _row(order: Order, name: str, step: int, stimulus: Stimulus) -> Row:
    """Where there are several edits or places, a cell has a value for each."""

    def joined(values: list[Any]) -> Any:
        shown = [round(one, 4) if isinstance(one, float) else one for one in values]
        return (
            "; ".join("" if one is None else str(one) for one in shown) if shown[1:] else shown[0]
        )

    row: Row = {"path": f"{name}.wav", "name": name, "source": order.path}
    for key in EDIT_COLUMNS:
        if any(key in edit.given for edit in order.edits):
            # Other commands would read `start_s` and `end_s` as a span of the output.
            column = f"source_{key}" if key in ("start_s", "end_s") else key
            row[column] = joined([edit.given.get(key) for edit in order.edits])
    if order.steps:
        row |= {"from": order.origin, "steps": order.steps, "step": step}
    measures = stimulus.measures()
    row["length_s"] = stimulus.length_s
    row |= {key: joined([one[key] for one in measures]) for key in measures[0]}
    return row | {key: cell for key, cell in order.columns.items() if key not in row}
