"""Adding a voice to a trained model from a little of its speech."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import cast

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.audio.level import is_silent
from rhythmsplit.audio.reader import Audio
from rhythmsplit.conversion.converter import Converter
from rhythmsplit.errors import AudioError, RhythmSplitError
from rhythmsplit.models.bundle import Bundle, save_bundle
from rhythmsplit.models.decoders import Decoder
from rhythmsplit.rhythm.profiles import VoiceProfile
from rhythmsplit.utils.parallel import map_with_progress
from rhythmsplit.utils.run_folder import RunFolder

log = logging.getLogger(__name__)

MIN_SPEECH_S, ADVISED_SPEECH_S, MAX_AUDIO_S = 3.0, 7.0, 900.0


def enroll(
    converter: Converter,
    audio: Sequence[Audio],
    name: str,
    out: str | Path,
    steps: int | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write a new run that also has the voice `name`. Returns a line for each unusable recording.

    The voice gets its own copy of the decoder, so every other voice converts exactly as before.
    """
    bundle, run = converter.bundle, RunFolder(out)
    if not converter.abilities.learns_voices or not (bundle.profile and converter.rhythm_model):
        raise RhythmSplitError(
            f"The {bundle.name} model cannot enrol a voice, as the default model can. "
            "Train it on the voice, with --warm-start."
        )
    if not name.strip() or name in converter.voices:
        raise RhythmSplitError(
            f"The voice name {name!r} is empty or taken. Choose one that is not in: "
            f"{', '.join(converter.voices)}."
        )
    run.require_new(overwrite)
    analyses, problems = _analyse(converter, audio)
    speech_s = sum(analysis.speech.sum() for analysis in analyses) * FRAME_S
    if speech_s < MIN_SPEECH_S:
        raise RhythmSplitError(
            problems[0]
            if problems
            else f"Only {speech_s:.1f} s of speech was found for {name}. Give 10 s or more."
        )
    if speech_s < ADVISED_SPEECH_S:
        log.warning(
            "Only %.1f s of speech was found for %s. The likeness is better with 30 s.",
            speech_s,
            name,
        )

    voice = VoiceProfile.fit({"": analyses}, converter.rhythm_model)
    steps = bundle.settings.conversion.enrolment_steps if steps is None else steps
    decoder = cast(Decoder, bundle.model).adapt(analyses, voice.prosody.pitch, steps)
    profile = replace(bundle.profile, voices=bundle.profile.voices | {name: voice})
    minutes = sum(analysis.num_frames for analysis in analyses) * FRAME_S / 60
    about = {"minutes": {name: {"": minutes}}}
    enrolled = [*bundle.enrolled, Bundle(bundle.name, decoder, [name], about=about)]
    save_bundle(replace(bundle, profile=profile, enrolled=enrolled), run.model)
    return problems


def _analyse(converter: Converter, audio: Sequence[Audio]) -> tuple[list[Analysis], list[str]]:
    clips, problems, total_s = [], [], 0.0
    for one in audio:
        try:
            for clip in converter.analyser.windows(one, None, 12.0, 0):
                if total_s < MAX_AUDIO_S and not is_silent(clip.wave):
                    clips.append(clip)
                    total_s += clip.num_frames * FRAME_S
        except AudioError as error:
            problems.append(str(error))
    if total_s >= MAX_AUDIO_S:
        log.info(
            "Using the first %d minutes. With more speech than that, train on it.",
            MAX_AUDIO_S // 60,
        )

    # WORLD's frames are made now, while each thread has a core.
    map_with_progress(attrgetter("segments", "envelope", "aperiodicity"), clips, "Listening")
    return clips, problems
