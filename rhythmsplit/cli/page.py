"""The page that `serve` shows."""

import tempfile
from html import escape
from pathlib import Path
from typing import Any

import gradio

from rhythmsplit.audio.reader import Recording
from rhythmsplit.config import ASPECTS
from rhythmsplit.conversion.converter import Converter
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.evaluation.figures import save_figure, speech_figure
from rhythmsplit.rhythm.labels import write_labels

MOST_LENGTH_S = 600
KEPT_FOR_S = 3600  # uploads and results, in Gradio's cache


def page_theme() -> Any:
    """System fonts, so that the page fetches none."""
    return gradio.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])


def build_page(converter: Converter) -> Any:
    ticked = [name for name in ASPECTS if name in converter.abilities.to_voice]
    scratch = tempfile.TemporaryDirectory(prefix="rhythmsplit-")

    def convert(
        source: str | None,
        voice: str,
        reference: str | None,
        aspects: list[str],
        speed: float,
        shift: float,
    ) -> tuple[Any, ...]:
        try:
            if not source:
                raise RhythmSplitError("There is no recording yet. Upload or record one.")
            if (Recording(source).length_s or 0) > MOST_LENGTH_S:
                raise RhythmSplitError(
                    f"The page takes up to {MOST_LENGTH_S // 60} minutes. "
                    f"Use the convert command for more."
                )
            result = converter.convert(
                source,
                None if reference else voice,
                reference=reference or None,
                aspects=aspects,
                speed=speed,
                pitch_shift=shift,
            )
        except RhythmSplitError as error:
            message = str(error)
            for upload in filter(None, (source, reference)):
                message = message.replace(upload, Path(upload).name)
            raise gradio.Error(escape(message), print_exception=False) from None
        # One conversion runs at a time, and Gradio copies these files before the next begins.
        wav, grid, picture = (
            Path(scratch.name, f"converted.{suffix}") for suffix in ("wav", "TextGrid", "png")
        )
        result.save(wav)
        write_labels(grid, result.segments, result.length_s)
        save_figure(speech_figure({"before": result.source, "after": result}), picture)
        said = [
            *result.warnings,
            *result.notes,
            f"{result.source.length_s:.1f} s converted in {result.elapsed_s:.1f} s.",
        ]
        return str(wav), str(picture), "\n".join(said), [str(wav), str(grid)]

    with gradio.Blocks(
        title="RhythmSplit", analytics_enabled=False, delete_cache=(KEPT_FOR_S, KEPT_FOR_S)
    ) as page:
        gradio.Markdown("# RhythmSplit\nConvert a voice only with its owner's consent.")
        with gradio.Row():
            with gradio.Column(scale=2):
                recording = {"sources": ["upload", "microphone"], "type": "filepath", "buttons": []}
                source = gradio.Audio(label="Your recording", elem_id="source", **recording)
                voice = gradio.Dropdown(converter.voices, value=converter.voices[0], label="Voice")
                with gradio.Accordion("Or sound like a reference recording", open=False):
                    reference = gradio.Audio(label="Reference", elem_id="reference", **recording)
                aspects = gradio.CheckboxGroup(list(ASPECTS), value=ticked, label="Convert")
                with gradio.Row():
                    speed = gradio.Slider(0.5, 2, value=1, step=0.05, label="Speed")
                    shift = gradio.Slider(
                        -12, 12, value=0, step=0.5, label="Pitch shift, semitones"
                    )
                button = gradio.Button("Convert", variant="primary")
            with gradio.Column(scale=3):
                outputs = [
                    gradio.Audio(
                        label="Converted",
                        type="filepath",
                        buttons=["download"],
                        elem_id="converted",
                    ),
                    gradio.Image(
                        label="Spectrogram, F0 and segments",
                        show_label=False,
                        type="filepath",
                        buttons=["download", "fullscreen"],
                        elem_id="picture",
                    ),
                    gradio.Textbox(label="Notes", elem_id="notes"),
                    gradio.File(label="Download", file_count="multiple", elem_id="downloads"),
                ]
        button.click(
            convert,
            [source, voice, reference, aspects, speed, shift],
            outputs,
            api_name="convert",
            concurrency_limit=1,
        )
    return page
