"""An evaluation's CSV tables and its page."""

from pathlib import Path
from typing import Any

from rhythmsplit.corpus.source import read_source
from rhythmsplit.evaluation import pages
from rhythmsplit.evaluation.estimates import MIN_SENTENCES
from rhythmsplit.evaluation.scoring import SYSTEMS, Row, recordings_of
from rhythmsplit.evaluation.summary import MEASURES, describe, mean_of

CASES_WITH_PLAYERS = 20
WORST_FIRST_BY = ("wer", "mcd_db")


def summary_rows(figures: dict[str, dict[str, Any]]) -> list[Row]:
    return [
        {"measure": name, "system": system, **figure}
        for name in figures
        for system, figure in figures[name].items()
    ]


def case_rows(rows: list[Row]) -> list[Row]:
    named = ("system", "from", "to", "utterance", "sentence", "text", "heard")
    return [
        {key: row.get(key, "") for key in named}
        | {name: mean_of(name, [row]) for name in MEASURES if name in row}
        for row in rows
    ]


def write_report(path: Path, rows: list[Row], results: dict[str, Any]) -> None:
    table = [
        (MEASURES[name].label, *(describe(figure.get(system)) for system in SYSTEMS))
        for name, figure in results["figures"].items()
    ]
    content = [
        pages.tag(
            "p",
            f"{results['cases']} conversions. "
            f"Brackets hold 95 % bootstrap intervals over sentences, where there are "
            f"{MIN_SENTENCES} or more. Naturalness is a model's prediction: nobody listened.",
            *(f" Left out: {count} {cause}." for cause, count in results["left_out"].items()),
        ),
        *map(pages.notice, results["notices"]),
        pages.table(("", "converted", "unconverted source", "real target"), table),
        pages.tag("h2", "Worst cases first"),
    ]
    converted = [row for row in rows if row["system"] == "converted"]
    converted.sort(key=lambda row: [-(mean_of(name, [row]) or 0) for name in WORST_FIRST_BY])
    for row in converted[:CASES_WITH_PLAYERS]:
        shown = (name for name in (*WORST_FIRST_BY, "sim_target", "length_error_s") if name in row)
        content.append(pages.tag("h3", f"{row['from']}/{row['utterance']} to {row['to']}"))
        scores = (f"{MEASURES[name].label}: {mean_of(name, [row]):.3g}" for name in shown)
        content.append(pages.tag("p", "; ".join(scores)))
        if "heard" in row:
            lines = f"Said: {row['text']}", pages.Html("<br>"), f"Heard: {row['heard']}"
            content.append(pages.tag("p", *lines))
        reference = row["case"].reference
        sounds = (
            recordings_of(row["case"]) | ({"reference": reference} if reference else {})
        ).items()
        content.append(pages.tag("div", *(pages.player(read_source(one), n) for n, one in sounds)))
    if results["skipped"]:
        content += [pages.tag("h2", "Skipped"), pages.tag("pre", "\n".join(results["skipped"]))]
    pages.write_page(path, "RhythmSplit evaluation", *content)
