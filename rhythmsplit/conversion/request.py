"""One set of options, checked against a model: who speaks, whom to sound like, and what changes."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rhythmsplit.analysis.analyser import Analyser
from rhythmsplit.audio.files import Recording
from rhythmsplit.config import ASPECTS
from rhythmsplit.conversion.voices import Voice, Voices
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.options import Options, parse_aspects
from rhythmsplit.prosody.plan import LENIENT_LIMIT, Reference, read_reference
from rhythmsplit.prosody.rhythm_models import RhythmModel
from rhythmsplit.prosody.time_map import TimeMap, read_time_map
from rhythmsplit.registry import Abilities
from rhythmsplit.utils.files import as_path

if TYPE_CHECKING:  # It imports torch, which is not needed without a model.
    from rhythmsplit.models.decoders import Timbre


@dataclass(frozen=True)
class Request:
    options: Options
    abilities: Abilities
    aspects: frozenset[str] = frozenset()
    source: Voice | None = None
    target: Voice | None = None
    reference: Reference | None = None  # if it has timing or a contour to give
    time_map: TimeMap | None = None
    model_rate: int | None = None

    @classmethod
    def of(
        cls,
        options: Options,
        analyser: Analyser,
        rhythm_model: RhythmModel | None,
        voices: Voices | None = None,
    ) -> "Request":
        """Without `voices` there is no model, and so no timbre."""
        abilities, source, target, reference = Abilities(), None, None, None
        if voices:
            abilities = voices.abilities
            if options.from_voice is not None:
                source = voices.known(options.from_voice, options.from_style)
            if options.target is not None:
                target = voices.known(options.target, options.style)
        elif options.names_a_voice or options.remove:
            raise RhythmSplitError(
                "Named voices and --remove need a trained model. Give --model, or a --reference."
            )
        model = f"The {voices.bundle.name} model" if voices else ""
        aspects = _choose_aspects(options, abilities, model)
        is_bare = not (voices and voices.names) and "timbre" not in aspects
        if options.reference is not None:
            given, notes = read_reference(options.reference, analyser)
            named, transposition = target, 1.0
            gives_tempo = "rhythm" in aspects and abilities.follows_plan
            target = Voice.of_reference(given, rhythm_model, gives_tempo)
            if voices and "timbre" in aspects:
                target = voices.with_timbre(target, given, options.to or options.reference_voice)
            target = replace(target, notes=(*target.notes, *notes))
            if named and named.prosody and target.prosody and options.register != "reference":
                pitch = target.prosody.pitch.at_level_of(named.prosody.pitch)
                transposition = pitch.median_hz / target.prosody.pitch.median_hz
                target = replace(target, prosody=replace(target.prosody, pitch=pitch))
            if aspects & abilities.from_reference & {"rhythm", "pitch"}:
                limit = analyser.settings.rhythm.same_sentence_limit
                limit = limit if abilities.follows_plan else LENIENT_LIMIT
                keeps = options.register == "source" or (options.register == "auto" and is_bare)
                reference = Reference(given, options.reference_mode, limit, transposition, keeps)
        if voices and options.remove == "timbre" and target and target.timbre:
            target = voices.without_timbre(target)
        rate = None if is_bare else abilities.sample_rate
        time_map = None
        if options.timing and options.timing_from:
            labels = as_path(options.timing_from, "timing_from"), as_path(options.timing, "timing")
            time_map = read_time_map(*labels, options.tier)
        return cls(options, abilities, aspects, source, target, reference, time_map, rate)

    def output_rate(self, recording: Recording) -> int:
        asked = self.options.output_rate or self.model_rate
        return recording.rate if asked in (None, "source") else int(asked)

    def notes_on(self, recording: Recording) -> list[str]:
        """What the output will lack of this recording."""
        rate = self.output_rate(recording)
        if not self.keeps_samples:
            rate = min(rate, self.abilities.sample_rate)
            advice = "Only a model trained with a higher model.sample_rate speaks above that."
        else:
            advice = "--sample-rate source keeps it."
        is_chosen = rate == self.options.output_rate
        if rate >= recording.rate or is_chosen:
            return []
        lost = f"its sound above {rate // 2} Hz is dropped"
        return [f"The recording is at {recording.rate} Hz, and {lost}. {advice}"]

    @property
    def timbre(self) -> "Timbre | None":
        """None where the source keeps its own."""
        is_converted = "timbre" in self.aspects and self.options.strength_of("timbre") > 0
        return self.target.timbre if self.target and is_converted else None

    @property
    def keeps_samples(self) -> bool:
        """Whether the output is made of the recording itself."""
        return self.abilities.follows_plan and not self.timbre

    @property
    def notes(self) -> list[str]:
        notes = list(self.target.notes if self.target else ())
        if self.target and self.options.aspects is None and self.aspects != set(ASPECTS):
            notes.append(f"This way, the model converts only {', '.join(sorted(self.aspects))}.")
        return notes

    @property
    def warnings(self) -> list[str]:
        return list(self.target.warnings if self.target else ())


def _choose_aspects(options: Options, abilities: Abilities, model: str) -> frozenset[str]:
    named = None if options.aspects is None else parse_aspects(options.aspects)
    if options.target is None and options.reference is None:
        if named:
            raise RhythmSplitError("Aspects were named, but no target. Add --to or --reference.")
        named = frozenset()
    possible = abilities.to_voice
    if options.reference is not None:
        possible |= abilities.from_reference
    aspects = possible if named is None else named
    if beyond := " and ".join(sorted(aspects - possible)):
        advice = "Use the default model."
        if abilities.from_reference:
            advice = "Give --reference with a reading of the same sentence."
        raise RhythmSplitError(f"{model} cannot convert {beyond} toward a voice alone. {advice}")
    if not abilities.is_separable and aspects != abilities.to_voice:
        raise RhythmSplitError(
            f"{model} changes rhythm, pitch and timbre together. "
            "Give --to, and leave out --aspects."
        )

    if options.remove and options.remove not in abilities.removable:
        raise RhythmSplitError(f"{model} has no {options.remove} input. Leave out --remove.")
    if abilities.follows_plan:
        if options.remove in ("content", "timbre") and "timbre" not in aspects:
            raise RhythmSplitError(
                f"Removing {options.remove} needs the decoder. Convert timbre too."
            )
    elif "timbre" not in aspects and options.from_voice is None:
        raise RhythmSplitError(
            f"{model} can keep only a timbre that it knows. Name it with --from."
        )
    elif options.duration or options.timing or any(options.strength_of(a) != 1 for a in ASPECTS):
        raise RhythmSplitError(
            f"{model} decides its own timing and pitch. "
            "Leave out --duration, --timing and --strength, or use the default model."
        )
    elif options.style:
        raise RhythmSplitError(
            f"{model} has no styles. Leave out --style, or use the default model."
        )
    return aspects
