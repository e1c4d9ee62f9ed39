"""What the page does when it is asked to convert. Nothing here needs a browser."""

import re
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rhythmsplit.audio.level import is_room_tone, is_silent, level_db
from rhythmsplit.audio.reader import Recording
from rhythmsplit.config import ASPECTS
from rhythmsplit.conversion.job import Job
from rhythmsplit.conversion.planning.duration import check_duration
from rhythmsplit.conversion.result import Conversion
from rhythmsplit.conversion.retimer import Retimer
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.evaluation.figures import save_figure, speech_figure

MAX_LENGTH_S = 600
FIGURE_INCHES = 6.5


@dataclass(frozen=True)
class Shown:
    wav: str
    picture: str
    notes: str
    downloads: list[str]


class Actions:
    def __init__(self, converter: Retimer) -> None:
        self.converter = converter
        self.scratch = tempfile.TemporaryDirectory(prefix="rhythmsplit-")

    def convert(self, source: str | None, **options: Any) -> Shown:
        """A refusal names an upload as its owner knows it."""
        try:
            return self._convert(source, options)
        except RhythmSplitError as error:
            message = str(error)
            files = (source, *map(options.get, ("reference", "timing", "timing_from")))
            for upload in filter(None, files):
                message = message.replace(upload, Path(upload).name)
            raise RhythmSplitError(message) from None

    def _convert(self, source: str | None, options: dict[str, Any]) -> Shown:
        if not source:
            raise RhythmSplitError("There is no recording yet. Upload or record one.")
        started, source_s = time.perf_counter(), Recording(source).measured_length_s()
        if "duration" in options:
            check_duration(source, source_s, options["duration"])
        if source_s > MAX_LENGTH_S:
            raise RhythmSplitError(
                f"The page takes up to {MAX_LENGTH_S // 60} minutes. "
                f"Use the convert command for more."
            )
        job = self.converter.prepare(**options)
        if job.request.keeps_samples:
            job = job.with_options(output_rate="source")
        result, changes = job.convert(source), _changes(job)
        # One conversion runs at a time, and Gradio copies these files before the next begins.
        for earlier in Path(self.scratch.name).iterdir():
            earlier.unlink()
        name = "-".join([Path(source).stem[:60], *(changes or ["unchanged"])])
        name = re.sub(r"[^\w.+-]+", "-", name).encode()[:180].decode(errors="ignore")
        wav, grid, picture = (
            Path(self.scratch.name, f"{name}.{suffix}") for suffix in ("wav", "TextGrid", "png")
        )
        result.save(wav)
        result.save_labels(grid, *filter(None, [options.get("timing_from")]))
        save_figure(
            speech_figure({"before": result.source, "after": result}, FIGURE_INCHES), picture
        )
        notes = "\n".join(_notes(job, result, changes, time.perf_counter() - started))
        return Shown(str(wav), str(picture), notes, [str(wav), str(grid)])


def _converted(job: Job) -> list[str]:
    return sorted(one for one in job.request.aspects if job.request.options.strength_of(one))


def _changes(job: Job) -> list[str]:
    """Each change that is made, in a few words, for the notes and the file's name."""
    options, aspects, changes = job.request.options, _converted(job), []
    if aspects and isinstance(options.to, Mapping):
        changes.append("to " + " + ".join(f"{to} {share:.2g}" for to, share in options.to.items()))
    elif aspects and options.to:
        changes.append(f"to {options.to}")
    if aspects and options.reference is not None:
        changes.append(f"like {Path(str(options.reference)).stem[:40]}")
    strength = options.strength_of("rhythm")
    made = {
        f"only {' and '.join(aspects)}": 0 < len(aspects) < len(ASPECTS),
        f"speed {options.applied_speed:.3g}": options.applied_speed != 1,
        f"length {options.duration or 0:g} s": options.duration,
        f"timed by {Path(options.timing or '').stem[:40]}": options.timing and strength,
        f"pitch {options.applied_pitch_shift:+.3g}": options.applied_pitch_shift,
        f"strength {strength:g}": (aspects or options.timing) and strength not in (0, 1),
    }
    return changes + [change for change, is_made in made.items() if is_made]


def _notes(job: Job, result: Conversion, changes: list[str], elapsed_s: float) -> list[str]:
    notes = list(result.warnings)
    if is_silent(result.source.wave) or is_room_tone(level_db(result.source.wave)):
        notes.append("Warning: the recording is silent, or nearly so. Check the microphone.")
    notes.append(f"Done: {', '.join(changes)}." if changes else "Nothing was changed.")
    if aspects := _converted(job):
        notes.append(f"Converted: {', '.join(aspects)}.")
    if "timbre" not in aspects:
        notes.append("The voice is your own.")
    lengths = f"{result.source.length_s:.2f} s became {result.length_s:.2f} s"
    return [
        *notes,
        *result.notes,
        f"{lengths}, at {result.sample_rate} Hz, in {elapsed_s:.1f} s.",
    ]
