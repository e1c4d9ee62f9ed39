"""`evaluate`: convert a corpus or take another system's output, score it, and write the results."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.numpy
from pydantic_core import to_jsonable_python

from rhythmsplit.analysis.segment_files import read_boundaries
from rhythmsplit.audio.frames import SAMPLE_RATE, edges_to_seconds
from rhythmsplit.conversion.converter import Converter
from rhythmsplit.corpus.source import Source, read_source
from rhythmsplit.data.statistics import spread_out
from rhythmsplit.errors import AudioError, RhythmSplitError
from rhythmsplit.evaluation import metrics
from rhythmsplit.evaluation.cases import (
    Case,
    cases_in_folder,
    cases_in_list,
    cases_to_convert,
    sentence_of,
)
from rhythmsplit.evaluation.listeners import relative_of
from rhythmsplit.evaluation.observations import Panel, for_each
from rhythmsplit.evaluation.provenance import describe_data, versions
from rhythmsplit.evaluation.report import case_rows, summary_rows, write_report
from rhythmsplit.evaluation.scoring import SYSTEMS, Row, recordings_of, score_cases
from rhythmsplit.evaluation.summary import summarise
from rhythmsplit.labels.files import phones_beside
from rhythmsplit.models.bundle import conversion_settings
from rhythmsplit.models.description import describe_model
from rhythmsplit.utils.files import write_json
from rhythmsplit.utils.outputs import OutputFolder
from rhythmsplit.utils.tables import write_csv

RESULTS_VERSION = 1
FILES = ("results.json", "summary.csv", "cases.csv", "report.html")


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
    paths: dict[str, Path | None] = field(default_factory=dict)  # of the model, data and voices
    left_out: dict[str, int] = field(default_factory=dict)  # conversions, by cause
    overwrite: bool = False
    pairs: Path | None = None  # a list of sources and references, in place of `sources`
    systems: Sequence[str] = SYSTEMS

    def run(self) -> dict[str, Any]:
        """Write results.json, the CSV tables and report.html. Returns the first's content."""
        with OutputFolder(self.out, "evaluate", self.overwrite).locked() as self.folder:
            cases = self._cases()
            inputs = *self.sources, *self.voices, *(c.reference for c in cases if c.reference)
            self.folder.spare(Path(source.path) for source in inputs)
            self.folder.spare(filter(None, self.paths.values()))
            converted = [] if self.outputs else [case.output for case in cases]
            self.folder.claim([*converted, *(self.out / name for name in FILES)])
            rows, results = self._score(cases)
            savers = (
                partial(write_json, content=results),
                partial(write_csv, rows=summary_rows(results["figures"])),
                partial(write_csv, rows=case_rows(rows)),
                partial(write_report, rows=rows, results=results),
            )
            for name, save in zip(FILES, savers, strict=True):
                self.folder.write(self.out / name, save)
        return results

    def _score(self, cases: list[Case]) -> tuple[list[Row], dict[str, Any]]:
        self.panel.hire_recogniser()
        measured = for_each(self._prepare, cases, "Converting")
        cases = self._keep(
            cases, [case for case in cases if measured[case] is not None], "unreadable"
        )
        self.problems = list(dict.fromkeys(self.problems))
        if not cases:
            self.problems.append(
                "Nothing to score. Give a corpus with a speaker other than the target."
            )
            raise RhythmSplitError(self.problems[0])
        rows = score_cases(cases, self._real_speech(cases), self.panel, self.systems)
        for row in rows:
            row |= (measured[row["case"]] or {}).get(row["system"], {})
        teacher = self.converter.bundle.teacher if self.converter else {}
        notice = relative_of(teacher) if self.panel.recogniser else ""
        return rows, {
            "version": RESULTS_VERSION,
            "cases": len(cases),
            "figures": summarise(rows, self.panel.missing, self.systems),
            "notices": [notice] if notice else [],
            "skipped": self.problems,
            "left_out": self.left_out,
            **self._record(),
        }

    def _record(self) -> dict[str, Any]:
        model, path = None, self.paths.get("model")
        if self.converter:
            bundle = self.converter.bundle
            weights = safetensors.numpy.save(bundle.model.arrays())

            model = describe_model(bundle) | {
                "path": path and str(path),
                "sha256": hashlib.sha256(weights).hexdigest(),
                "conversion": conversion_settings(bundle.settings),
            }
        return {
            "model": model,
            "data": describe_data(self.paths.get("data"), self.sources),
            "voices": describe_data(self.paths.get("voices"), self.voices) if self.voices else None,
            "options": to_jsonable_python(self.options)
            | {
                "outputs": self.outputs and str(self.outputs),
                "to": list(self.targets),
                "limit": self.limit,
                "known_source": self.known_source,
                "use_reference": self.use_reference,
                "language": self.panel.language,
                "device": str(self.panel.device),
                "precision": str(self.panel.dtype).removeprefix("torch."),
            },
            "scorers": self.panel.record(),
            "versions": versions(),
        }

    def _keep(self, cases: list[Case], kept: list[Case], cause: str) -> list[Case]:
        if len(kept) < len(cases):
            self.left_out[cause] = len(cases) - len(kept)
        return kept

    def _aim(self, converter: Converter, case: Case, reading: Any) -> dict[str, Any]:
        """The options that name the case's voices, and their styles where the model has them."""
        source, target = case.source, case.target

        def known(voice: str, style: str) -> str | None:
            has_styles = converter.abilities.follows_plan and voice in converter.voices
            return style if has_styles and style in converter.styles(voice) else None

        aim: dict[str, Any] = {"reference": reading, "reference_voice": target}
        if case.reference:
            aim = {"reference": case.reference.path}
        elif not self.use_reference:
            aim = {"to": target, "style": known(target, (case.real or source).style)}
        if self.known_source and source.speaker in converter.voices:
            aim |= {"from_voice": source.speaker, "from_style": known(source.speaker, source.style)}
        return aim

    def _cases(self) -> list[Case]:
        if self.pairs:
            cases = cases_in_list(self.pairs, self.outputs or self.out / "converted")
            self.sources = list(dict.fromkeys(case.source for case in cases))
            cases = [case for case in cases if not self.targets or case.target in self.targets]
        elif self.outputs:
            cases, problems = cases_in_folder(self.sources, self.outputs)
            self.problems += problems
            cases = [case for case in cases if not self.targets or case.target in self.targets]
        else:
            assert self.converter, "one of the two is required"
            self.targets = [
                self.converter.known_voices.known(to).name if "=" not in to else to
                for to in self.targets
            ]
            present = {source.speaker for source in (*self.sources, *self.voices)}
            targets = self.targets or [voice for voice in self.converter.voices if voice in present]
            cases = cases_to_convert(
                self.sources, targets or self.converter.voices, self.out / "converted"
            )
            read = [case for case in cases if case.real or not self.use_reference]
            cases = self._keep(cases, read, "with no reading to use as the reference")
        if len(cases) > self.limit:
            # Whole sentences, so that each is still converted in both directions.
            sentences = sorted({sentence_of(case.source) for case in cases})
            kept = set(spread_out(sentences, max(1, len(sentences) * self.limit // len(cases))))
            chosen = [case for case in cases if sentence_of(case.source) in kept]
            cases = self._keep(cases, spread_out(chosen, self.limit), "past --limit")
        return cases

    def _prepare(self, case: Case) -> dict[str, Row] | None:
        """Convert if need be. Returns what only this moment can measure, or None on bad audio."""
        measured: dict[str, Row] = {}
        try:
            audio = read_source(case.source), SAMPLE_RATE
            reading = (read_source(case.real), SAMPLE_RATE) if case.real else None
            if converter := self.converter:
                codes = converter.analyser.own_codes(case.source.path, None)
                if not self.outputs:
                    aim = self._aim(converter, case, reading)
                    result = converter.convert(audio, codes=codes, **aim, **self.options)
                    self.folder.write(case.output, result.save)
                    measured["converted"] = {
                        "real_time_factor": (result.elapsed_s, result.source.length_s)
                    }
                if labels := phones_beside(Path(case.source.path)):
                    segments = converter.segment(audio, codes=codes).segments
                    true_s = read_boundaries(labels, case.source.span_s)
                    found_s = edges_to_seconds(segments.edges[1:-1])
                    hits = metrics.count_hits(found_s, true_s)
                    measured["source"] = {"boundaries": (hits, len(found_s), len(true_s))}
            for source in filter(None, (recordings_of(case)["converted"], case.reference)):
                read_source(source)
        except AudioError as error:
            self.problems.append(str(error))
            return None
        return measured

    def _real_speech(self, cases: Sequence[Case]) -> dict[str, list[Source]]:
        given = {source.speaker for source in self.voices}
        readable = dict.fromkeys(
            source
            for case in cases
            for source in (case.source, case.real, case.reference)
            if source
        )
        targets = {case.target for case in cases} - given - {source.speaker for source in readable}
        voices: dict[str, list[Source]] = defaultdict(list)
        others = [source for source in readable if source.speaker not in given]
        for source in (*self.voices, *others, *(s for s in self.sources if s.speaker in targets)):
            voices[source.speaker].append(source)
        return voices
