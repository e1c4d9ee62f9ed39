"""What the page does when it is asked to convert. Nothing here needs a browser."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rhythmsplit.audio.level import is_room_tone, is_silent, level_db
from rhythmsplit.audio.reader import Recording
from rhythmsplit.conversion.converter import Converter
from rhythmsplit.conversion.job import Job
from rhythmsplit.conversion.result import Conversion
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
    def __init__(self, converter: Converter) -> None:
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
        if Recording(source).measured_length_s() > MAX_LENGTH_S:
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
        notes = "\n".join(_notes(job, result, changes))
        return Shown(str(wav), str(picture), notes, [str(wav), str(grid)])


def _changes(job: Job) -> list[str]:
    """Each change in a few words, for the notes and the file's name."""
    options, aspects = job.request.options, job.request.aspects
    changes = []
    if aspects and options.to is not None and job.request.target:
        changes.append(
            f"to {options.to if isinstance(options.to, str) else ' + '.join(options.to)}"
        )
    if aspects and options.reference is not None:
        changes.append(f"like {Path(str(options.reference)).stem[:40]}")
    asked = {
        f"speed {options.speed:g}": options.speed != 1,
        f"length {options.duration or 0:g} s": options.duration,
        "timed by labels": options.timing,
        f"pitch {options.pitch_shift:+g}": options.pitch_shift,
        f"strength {options.strength_of('rhythm'):g}": options.strength_of("rhythm") != 1,
    }
    return changes + [change for change, is_asked in asked.items() if is_asked]


def _notes(job: Job, result: Conversion, changes: list[str]) -> list[str]:
    notes = list(result.warnings)
    if is_silent(result.source.wave) or is_room_tone(level_db(result.source.wave)):
        notes.append("Warning: the recording is silent, or nearly so. Check the microphone.")
    notes.append(f"Done: {', '.join(changes)}." if changes else "Nothing was asked to change.")
    if job.request.aspects:
        notes.append(f"Converted: {', '.join(sorted(job.request.aspects))}.")
    if "timbre" not in job.request.aspects:
        notes.append("The voice is your own.")
    lengths = f"{result.source.length_s:.2f} s became {result.length_s:.2f} s"
    return [
        *notes,
        *result.notes,
        f"{lengths}, at {result.sample_rate} Hz, in {result.elapsed_s:.1f} s.",
    ]
