"""From cases to one row of measurements for each: converted, unconverted, and the real target."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.segments import CLASSES
from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.corpus.source import Source
from rhythmsplit.evaluation import metrics
from rhythmsplit.evaluation.cases import Case, sentence_of
from rhythmsplit.evaluation.listeners import normalise_text
from rhythmsplit.evaluation.observations import Panel, for_each, observe
from rhythmsplit.labels.measures import Durations, rhythm_measures

# A value is a number, a (sum, count) pair, or the lists that a figure is pooled from.
Row: TypeAlias = dict[str, Any]

SYSTEMS = ("converted", "source", "target")


def recordings_of(case: Case, systems: Sequence[str] = SYSTEMS) -> dict[str, Source]:
    converted = Source(str(case.output), case.target, case.source.name)
    every = zip(SYSTEMS, (converted, case.source, case.real), strict=True)
    return {system: source for system, source in every if source and system in systems}


def score_cases(
    cases: Sequence[Case],
    voices: dict[str, list[Source]],
    panel: Panel,
    systems: Sequence[str] = SYSTEMS,
) -> list[Row]:
    """`voices` holds real speech of the targets and of the sources' speakers."""
    scored = [source for case in cases for source in recordings_of(case, systems).values()]
    seen = for_each(observe, [*scored, *(case.real for case in cases if case.real)], "Analysing")
    transcripts = panel.transcribe([*scored, *(c.source for c in cases if not c.source.text)])
    spelt = panel.spell(scored if panel.recogniser else [])
    texts = {
        case: normalise_text(case.source.text) or transcripts.get(case.source, "") for case in cases
    }
    timed = [case for case in cases if case.real and texts[case]]
    words = panel.time_words(
        [(one, texts[c]) for c in timed for one in recordings_of(c, [*systems, "target"]).values()]
    )
    vectors, centroids = panel.embed(scored, voices)
    naturalness = panel.rate(scored)

    rows = []
    for case in cases:
        text = texts[case]
        for system, source in recordings_of(case, systems).items():
            durations = Durations.of(seen[source].tiers["phones"], seen[source].tiers["syllables"])
            row: Row = {
                "system": system,
                "sentence": sentence_of(case.source),
                "from": case.source.speaker,
                "to": case.target,
                "utterance": case.source.name,
                "case": case,
                "speech_length_s": len(seen[source].f0[_spoken(seen[source])]) * FRAME_S,
                "syllable_rate": rhythm_measures([durations])["articulation_rate"],
                "naturalness": naturalness.get(source),
                "speaking_rate": seen[source].segments.statistics()["segments_per_s"],
            }
            if case.real:
                row |= _against_reading(seen[source], seen[case.real])
                ours, theirs = words.get((source, text)), words.get((case.real, text))
                if ours is not None and theirs is not None:
                    row["word_error_ms"] = 1000 * float(np.abs(ours - theirs).sum()), len(ours)
                    row["aligned_length_error_s"] = abs(float(ours.sum() - theirs.sum()))
            if panel.recogniser and text:
                row |= {"text": text, "heard": transcripts[source]}
                row |= panel.recogniser.count_errors(text, transcripts[source])
                if source in spelt:
                    row["wer_ctc"] = panel.recogniser.count_errors(text, spelt[source])["wer"]
            if case.target in centroids:
                row |= _against_voices(vectors[source], case, centroids)
            rows.append({name: value for name, value in row.items() if value is not None})
    _add_rdd(rows)
    return rows


def _against_reading(ours: Analysis, real: Analysis) -> Row:
    envelopes = [one.envelope[_spoken(one)] for one in (ours, real)]
    ours_hz, real_hz = (one.f0[_spoken(one)] for one in (ours, real))
    path = metrics.align_envelopes(*envelopes)
    row: Row = {
        "mcd_db": metrics.mel_cepstral_distortion(*envelopes),
        "length_error_s": abs(len(ours_hz) - len(real_hz)) * FRAME_S,
        **metrics.pitch_errors(ours_hz[path.first], real_hz[path.second]),
        "stretches": {
            kind: [one.segments.stretches_s(kind) for one in (ours, real)] for kind in CLASSES
        },
    }
    if ours_hz.any() and real_hz.any():
        ratio = np.median(ours_hz[ours_hz > 0]) / np.median(real_hz[real_hz > 0])
        row["pitch_error_semitones"] = abs(12 * float(np.log2(ratio)))
    return row


def _spoken(analysis: Analysis) -> slice:
    """The frames without the silence at either end."""
    frames = np.flatnonzero(analysis.speech)
    return slice(frames[0], frames[-1] + 1) if len(frames) else slice(None)


def _against_voices(vector: np.ndarray, case: Case, centroids: dict[str, np.ndarray]) -> Row:
    scores = {name: float(vector @ centroid) for name, centroid in centroids.items()}
    impostors = [score for name, score in scores.items() if name != case.target]
    row: Row = {"sim_target": scores[case.target], "impostors": impostors}
    if impostors:
        row["identified"] = 100.0 * (scores[case.target] > max(impostors))
    if case.source.speaker in scores:
        row["sim_source"] = scores[case.source.speaker]
    return row


def _add_rdd(rows: list[Row]) -> None:
    """Give each fast-to-slow row its RDD. The fast speaker's real readings are the shorter."""
    length_of = {
        (row["system"], row["sentence"], row["from"], row["to"]): row["speech_length_s"]
        for row in rows
    }
    lead: dict[tuple[str, str], float] = defaultdict(float)
    for (system, sentence, source, target), length_s in length_of.items():
        if system == "target":
            lead[source, target] += length_s - length_of["source", sentence, source, target]
    for row in rows:
        back_s = length_of.get((row["system"], row["sentence"], row["to"], row["from"]))
        if back_s and lead[row["from"], row["to"]] > 0:
            row["rdd"] = metrics.relative_duration_difference(row["speech_length_s"], back_s)
