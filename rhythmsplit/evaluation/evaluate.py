"""`evaluate`: convert a corpus or take another system's output, score it, and write the results."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.conversion.converter import Converter
from rhythmsplit.corpus.source import Source
from rhythmsplit.data.statistics import spread_out
from rhythmsplit.errors import AudioError, RhythmSplitError
from rhythmsplit.evaluation import metrics, pages
from rhythmsplit.evaluation.cases import (
    Case,
    cases_in_folder,
    cases_to_convert,
    read_source,
    sentence_of,
)
from rhythmsplit.evaluation.observations import Panel
from rhythmsplit.evaluation.scoring import SYSTEMS, Row, recordings_of, score_cases
from rhythmsplit.evaluation.summary import MEASURES, describe, mean_of, summarise
from rhythmsplit.rhythm.labels import labels_beside, read_boundaries
from rhythmsplit.utils.files import refuse_overwriting, write_json
from rhythmsplit.utils.parallel import thread_map
from rhythmsplit.utils.progress import progress

RESULTS_VERSION = 1
CASES_WITH_PLAYERS = 20
WORST_FIRST_BY = ("wer", "mcd_db")


@dataclass
class Evaluation:
    """Give a `converter` to convert `sources`, or `outputs` to score audio that exists."""

    sources: list[Source]
    out: Path
    panel: Panel
    converter: Converter | None = None
    outputs: Path | None = None
    voices: Sequence[Source] = ()  # real speech of the targets; by default, theirs in `sources`
    targets: Sequence[str] = ()
    limit: int = 600
    options: dict[str, Any] = field(default_factory=dict)  # for `Converter.convert`
    known_source: bool = True
    use_reference: bool = False
    problems: list[str] = field(default_factory=list)

    def run(self) -> dict[str, Any]:
        """Write results.json, the CSV tables and report.html. Returns the first's content."""
        cases = self._cases()
        measured = dict(
            zip(
                cases,
                list(
                    progress(
                        thread_map(self._prepare, cases),
                        "Converting",
                        total=len(cases),
                        unit="clip",
                    )
                ),
                strict=True,
            )
        )
        cases = [case for case in cases if measured[case] is not None]
        self.problems = list(dict.fromkeys(self.problems))
        if not cases:
            raise RhythmSplitError(
                self.problems[0]
                if self.problems
                else "Nothing to score. Give a corpus with a speaker other than the target."
            )
        rows = score_cases(cases, self._real_speech(cases), self.panel)
        for row in rows:
            row |= (measured[row["case"]] or {}).get(row["system"], {})
        results = {
            "version": RESULTS_VERSION,
            "cases": len(cases),
            "figures": summarise(rows, self.panel.missing),
            "skipped": self.problems,
        }
        write_json(self.out / "results.json", results)
        _write_tables(self.out, rows, results["figures"])  # type: ignore[arg-type]
        _write_report(self.out / "report.html", rows, results)
        return results

    def _cases(self) -> list[Case]:
        if self.outputs:
            cases, problems = cases_in_folder(self.sources, self.outputs)
            self.problems += problems
            cases = [case for case in cases if not self.targets or case.target in self.targets]
        else:
            assert self.converter, "one of the two is required"
            for target in self.targets:
                self.converter.known_voices.known(target)
            present = {source.speaker for source in (*self.sources, *self.voices)}
            targets = self.targets or [voice for voice in self.converter.voices if voice in present]
            cases = cases_to_convert(
                self.sources, targets or self.converter.voices, self.out / "converted"
            )
            cases = [case for case in cases if case.real or not self.use_reference]
            refuse_overwriting(
                (case.output for case in cases), (Path(source.path) for source in self.sources)
            )
        if len(cases) > self.limit:
            # Whole sentences, so that each is still converted in both directions.
            sentences = sorted({sentence_of(case.source) for case in cases})
            kept = set(spread_out(sentences, max(1, len(sentences) * self.limit // len(cases))))
            cases = spread_out(
                [case for case in cases if sentence_of(case.source) in kept], self.limit
            )
        return cases

    def _prepare(self, case: Case) -> dict[str, Row] | None:
        """Convert if need be. Returns what only this moment can measure, or None on bad audio."""
        measured: dict[str, Row] = {}
        try:
            audio = read_source(case.source), SAMPLE_RATE
            reading = (read_source(case.real), SAMPLE_RATE) if case.real else None
            if converter := self.converter:
                codes = converter.own_codes(case.source.path, None)
                if not self.outputs:
                    aim = (
                        {"reference": reading, "reference_voice": case.target}
                        if self.use_reference
                        else {"to": case.target}
                    )
                    known = self.known_source and case.source.speaker in converter.voices
                    result = converter.convert(
                        audio,
                        codes=codes,
                        from_voice=case.source.speaker if known else None,
                        **aim,
                        **self.options,
                    )
                    result.save(case.output)
                    measured["converted"] = {
                        "real_time_factor": (result.elapsed_s, result.source.length_s)
                    }
                if labels := labels_beside(Path(case.source.path)):
                    found_s = np.array(
                        [
                            segment.start_s
                            for segment in converter.segment(audio, codes=codes).segments
                        ][1:]
                    )
                    true_s = read_boundaries(labels)
                    measured["source"] = {
                        "boundaries": (
                            metrics.count_hits(found_s, true_s),
                            len(found_s),
                            len(true_s),
                        )
                    }
            read_source(recordings_of(case)["converted"])
        except AudioError as error:
            self.problems.append(str(error))
            return None
        return measured

    def _real_speech(self, cases: Sequence[Case]) -> dict[str, list[Source]]:
        given = {source.speaker for source in self.voices}
        readable = dict.fromkeys(
            source for case in cases for source in (case.source, case.real) if source
        )
        targets = {case.target for case in cases} - given - {source.speaker for source in readable}
        voices: dict[str, list[Source]] = defaultdict(list)
        for source in (
            *self.voices,
            *(s for s in readable if s.speaker not in given),
            *(s for s in self.sources if s.speaker in targets),
        ):
            voices[source.speaker].append(source)
        return voices


def _write_tables(out: Path, rows: list[Row], figures: dict[str, dict[str, Any]]) -> None:
    pages.write_csv(
        out / "summary.csv",
        [
            {"measure": name, "system": system, **figure}
            for name in figures
            for system, figure in figures[name].items()
        ],
    )
    named = ("system", "from", "to", "utterance", "text", "heard")
    pages.write_csv(
        out / "cases.csv",
        [
            {key: row.get(key, "") for key in named}
            | {name: mean_of(name, [row]) for name in MEASURES if name in row}
            for row in rows
        ],
    )


def _write_report(path: Path, rows: list[Row], results: dict[str, Any]) -> None:
    table = [
        (MEASURES[name].label, *(describe(figure.get(system)) for system in SYSTEMS))
        for name, figure in results["figures"].items()
    ]
    content = [
        pages.tag(
            "p",
            f"{results['cases']} conversions. "
            f"Brackets hold 95 % bootstrap intervals over sentences.",
        ),
        pages.table(("", "converted", "unconverted source", "real target"), table),
        pages.tag("h2", "Worst cases first"),
    ]
    converted = [row for row in rows if row["system"] == "converted"]
    converted.sort(key=lambda row: [-(mean_of(name, [row]) or 0) for name in WORST_FIRST_BY])
    for row in converted[:CASES_WITH_PLAYERS]:
        shown = (name for name in (*WORST_FIRST_BY, "sim_target", "length_error_s") if name in row)
        content += [
            pages.tag("h3", f"{row['from']}/{row['utterance']} to {row['to']}"),
            pages.tag(
                "p",
                "; ".join(f"{MEASURES[name].label}: {mean_of(name, [row]):.3g}" for name in shown),
            ),
            *(
                [
                    pages.tag(
                        "p", f"Said: {row['text']}", pages.Html("<br>"), f"Heard: {row['heard']}"
                    )
                ]
                if "heard" in row
                else []
            ),
            pages.tag(
                "div",
                *(
                    pages.player(read_source(source), system)
                    for system, source in recordings_of(row["case"]).items()
                ),
            ),
        ]
    if results["skipped"]:
        content += [pages.tag("h2", "Skipped"), pages.tag("pre", "\n".join(results["skipped"]))]
    pages.write_page(path, "RhythmSplit evaluation", *content)
