"""The page that `serve` shows. A control that is hidden is never used."""

from dataclasses import astuple
from html import escape
from typing import Any

import gradio

from rhythmsplit.cli.page_actions import Actions
from rhythmsplit.config import ASPECTS
from rhythmsplit.conversion.retimer import Retimer
from rhythmsplit.errors import RhythmSplitError

KEPT_FOR_S = 3600  # uploads and results, in Gradio's cache
OWN_VOICE, REFERENCE_VOICE, NOBODY = "Keep my own voice", "A reference recording's", "Nobody"
SPEED, DURATION, LABELS = "Speed", "Exact length", "Labels"
PROSODY = ["rhythm", "pitch"]
# The picture's buttons get a strip of their own above it.
STYLE = "#picture img { padding-top: 32px }"
# On a narrow screen the notes lie below the button, often out of sight.
SHOW_NOTES = "() => document.getElementById('notes').scrollIntoView({block: 'nearest'})"
RECORDING = {"sources": ["upload", "microphone"], "type": "filepath", "buttons": []}


def page_theme() -> Any:
    """System fonts, so that the page fetches none."""
    return gradio.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])


class Controls:
    def __init__(self, converter: Retimer) -> None:
        self.voices, self.can_plan = converter.voices, converter.abilities.follows_plan
        self.can_follow = bool(converter.abilities.from_reference)
        voices = [*[OWN_VOICE] * self.can_plan, *self.voices, REFERENCE_VOICE]
        self.source = gradio.Audio(label="Your recording", elem_id="source", **RECORDING)
        self.voice = gradio.Dropdown(voices, value=voices[0], label="Voice", filterable=False)
        with gradio.Row():
            self.other = gradio.Dropdown(
                [NOBODY, *self.voices], value=NOBODY, label="Blend with", filterable=False
            )
            self.share = gradio.Slider(0, 1, value=0.5, step=0.05, label="Their share")
        self.rhythm_of = gradio.Dropdown(
            [NOBODY, *self.voices], value=NOBODY, label="Take the rhythm of"
        )
        self.follows = gradio.Checkbox(label="Follow a reference's timing and contour")
        self.reference = gradio.Audio(label="Reference", elem_id="reference", **RECORDING)
        self.followed = gradio.CheckboxGroup(PROSODY, value=PROSODY, label="Follow its")
        possible = converter.abilities.to_voice
        ticked = [name for name in ASPECTS if name in possible]
        self.aspects = gradio.CheckboxGroup(list(ASPECTS), value=ticked, label="Convert")
        self.pace = gradio.Radio([SPEED, DURATION, LABELS], value=SPEED, label="Set the length by")
        self.speed = gradio.Slider(0.5, 2, value=1, step=0.05, label="Speed")
        self.duration = gradio.Number(label="Length, seconds")
        self.timing_from = gradio.File(label="Labels of your recording", height=160)
        self.timing = gradio.File(label="The same labels at their new times", height=160)
        self.shift = gradio.Slider(-12, 12, value=0, step=0.5, label="Pitch shift, semitones")
        self.strength = gradio.Slider(0, 2, value=1, step=0.05, label="Strength of the change")
        self.switches = [self.voice, self.other, self.follows, self.pace]
        self.showing_at_first = self.showing(voices[0], NOBODY, False, SPEED)
        for control, is_shown in self.showing_at_first.items():
            control.visible = is_shown or "hidden"

    def showing(self, voice: str, other: str, follows: bool, pace: str) -> dict[Any, bool]:
        """Which controls these choices call for."""
        can_blend = self.can_plan and voice in self.voices and len(self.voices) > 1
        can_follow = self.can_follow and voice != REFERENCE_VOICE
        has_reference = voice == REFERENCE_VOICE or (can_follow and follows)
        return {
            self.other: can_blend,
            self.share: can_blend and other not in (NOBODY, voice),
            self.rhythm_of: voice == OWN_VOICE and not has_reference and bool(self.voices),
            self.followed: voice == OWN_VOICE and has_reference,
            self.follows: can_follow,
            self.reference: has_reference,
            self.aspects: voice != OWN_VOICE,
            self.pace: self.can_plan,
            self.speed: pace == SPEED,
            self.duration: pace == DURATION,
            self.timing_from: pace == LABELS,
            self.timing: pace == LABELS,
            self.strength: self.can_plan,
        }

    def updates(self, voice: str, other: str, follows: bool, pace: str) -> dict[Any, Any]:
        """All in one event: a list that changes once it is open shows stale entries."""
        showing = self.showing(voice, other, follows, pace)
        updates = {one: gradio.update(visible=on or "hidden") for one, on in showing.items()}
        choices = [NOBODY, *(name for name in self.voices if name != voice)]
        updates[self.other] |= {"choices": choices, "value": other if other in choices else NOBODY}
        return updates

    def options(self, values: dict[Any, Any]) -> dict[str, Any]:
        """For `Converter.convert`, from the controls that are showing."""
        showing, voice = self.showing(*(values[one] for one in self.switches)), values[self.voice]
        names = ("reference", "aspects", "speed", "duration", "timing_from", "timing", "strength")
        options = {name: values[one] for name in names if showing[one := getattr(self, name)]}
        for name, value in options.items():
            if value is None or (name == "duration" and not value):
                raise RhythmSplitError(f"“{getattr(self, name).label}” is empty. Fill it in.")
        if showing[self.share]:
            options["to"] = {voice: 1 - values[self.share], values[self.other]: values[self.share]}
        elif voice in self.voices:
            options["to"] = voice
        elif showing[self.followed]:
            options["aspects"] = values[self.followed]
        elif showing[self.rhythm_of] and values[self.rhythm_of] != NOBODY:
            options |= {"to": values[self.rhythm_of], "aspects": ["rhythm"]}
        return options | {"pitch_shift": values[self.shift]}


def build_page(converter: Retimer) -> Any:
    actions = Actions(converter)
    with gradio.Blocks(
        title="RhythmSplit", analytics_enabled=False, delete_cache=(KEPT_FOR_S, KEPT_FOR_S)
    ) as page:
        gradio.HTML(f"<style>{STYLE}</style>", padding=False)
        gradio.Markdown("# RhythmSplit\nConvert a voice only with its owner's consent.")
        with gradio.Row():
            with gradio.Column(scale=2):
                controls = Controls(converter)
            with gradio.Column(scale=3):
                button = gradio.Button("Convert", variant="primary")
                notes = gradio.Textbox(label="Notes", elem_id="notes", lines=2, interactive=False)
                sound = gradio.Audio(
                    label="Converted", type="filepath", buttons=["download"], elem_id="converted"
                )
                picture = gradio.Image(
                    label="Spectrogram, F0 and segments",
                    show_label=False,
                    type="filepath",
                    buttons=["download", "fullscreen"],
                    elem_id="picture",
                )
                downloads = gradio.File(
                    label="Download", file_count="multiple", elem_id="downloads"
                )
        outputs, optional = [sound, picture, notes, downloads], list(controls.showing_at_first)

        def press(values: dict[Any, Any]) -> tuple[Any, ...]:
            try:
                return astuple(actions.convert(values[controls.source], **controls.options(values)))
            except RhythmSplitError as error:
                return None, None, f"Not converted. {error}", None

        def convert(
            source: str | None,
            voice: str,
            reference: str | None,
            aspects: list[str],
            speed: float,
            shift: float,
        ) -> tuple[Any, ...]:
            """The route for programs. A reference takes the place of the voice."""
            target: dict[str, Any] = {"reference": reference} if reference else {"to": voice}
            target = {} if target == {"to": OWN_VOICE} else target | {"aspects": aspects}
            try:
                return astuple(actions.convert(source, speed=speed, pitch_shift=shift, **target))
            except RhythmSplitError as error:
                raise gradio.Error(escape(str(error)), print_exception=False) from None

        private = {"api_visibility": "private"}
        one_at_a_time = {"concurrency_limit": 1, "concurrency_id": "convert"}
        changes = [switch.change for switch in controls.switches]
        gradio.on(
            changes,
            controls.updates,
            controls.switches,
            optional,
            show_progress="hidden",
            **private,
        )
        everything = {controls.source, controls.voice, controls.shift, *optional}
        cleared = button.click(
            lambda: (None, None, "Converting...", None),
            None,
            outputs,
            show_progress="hidden",
            **private,
        )
        pressed = cleared.then(
            press, everything, outputs, show_progress_on=notes, **one_at_a_time, **private
        )
        for event in (cleared, pressed):
            event.then(None, js=SHOW_NOTES, **private)
        routed = ("source", "voice", "reference", "aspects", "speed", "shift")
        inputs = [getattr(controls, name) for name in routed]
        gradio.Button(visible=False).click(
            convert, inputs, outputs, api_name="convert", **one_at_a_time
        )
    return page
