"""Measuring a corpus after training: its units, its timing, and each voice's profile."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rhythmsplit import registry
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.audio.level import loudness_db
from rhythmsplit.config import Config
from rhythmsplit.conversion.retimer import Retimer
from rhythmsplit.corpus.manifest import Utterance
from rhythmsplit.data.statistics import load, spread_out
from rhythmsplit.features.clip import Clip
from rhythmsplit.features.store import FeatureStore
from rhythmsplit.features.teachers import CepstrumTeacher, Teacher, takes_users_codes
from rhythmsplit.rhythm.breaks import fit_word_onsets
from rhythmsplit.rhythm.segmenters import Segmentable, timed_of
from rhythmsplit.rhythm.tempo import LAG, Timed, TimingNorms, measure_response
from rhythmsplit.rhythm.units import Codebook, Frames
from rhythmsplit.rhythm.voices import CorpusProfile, Heard, VoiceProfile, signature_of
from rhythmsplit.utils.parallel import thread_map
from rhythmsplit.utils.progress import progress

CODEBOOK_UTTERANCES = 150
UTTERANCES_PER_STYLE = 300
CALIBRATION_CLIPS, CALIBRATION_S = 12, 3.0
FASTER, SLOWER = 0.8, 1.25
LEAST_SPREAD = 0.02


def fit_profile(
    config: Config,
    store: FeatureStore,
    utterances: Sequence[Utterance],
    teacher: Teacher,
    has_audio: bool,
) -> CorpusProfile:
    """From training `utterances`, whose stored codes are `teacher`'s unless it is cepstra."""

    def frames_of(utterance: Utterance) -> Frames:
        if isinstance(teacher, CepstrumTeacher):
            codes = teacher.encode(Clip(np.zeros(0), cepstrum=load(store, "cepstrum", utterance)))
        else:
            codes = load(store, "code", utterance)
        return Frames(codes, load(store, "level", utterance), load(store, "f0", utterance))

    sample = [frames_of(u) for u in spread_out(utterances, CODEBOOK_UTTERANCES)]
    codebook = Codebook.fit(
        sample, config.segmentation.units, config.seed, config.segmentation.boundary_price
    )
    if has_audio and not takes_users_codes(teacher):
        response = _calibrate(spread_out(utterances, CALIBRATION_CLIPS), teacher, codebook)
    else:
        # With no way to encode changed speech, a shorter lag stands in for slower speech.
        longer, shorter = (
            [Timed.of(frames, codebook, lag) for frames in sample] for lag in (LAG + 1, LAG - 1)
        )
        response = measure_response(longer, shorter, (LAG + 1) / (LAG - 1))
    word_onsets = fit_word_onsets(sample)
    del sample

    groups: dict[tuple[str, str], list[Utterance]] = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker, utterance.style].append(utterance)
    chosen = [u for key in sorted(groups) for u in spread_out(groups[key], UTTERANCES_PER_STYLE)]
    segmenter = registry.find("segmenter", config.rhythm.segmenter)()
    voices: dict[str, list[Heard]] = defaultdict(list)
    for utterance in progress(chosen, "Rhythm and pitch", unit="clip"):
        frames = frames_of(utterance)
        known = {kind: load(store, kind, utterance) for kind in ("f0", "level", "cepstrum")}
        clip = Clip(utterance.audio()[0] if has_audio else np.zeros(0, np.float32), **known)
        recording = Segmentable(clip, frames.codes, codebook, config.segmentation)
        timed = replace(timed_of(segmenter, recording), frames=None)  # The codes would fill memory.
        signature = signature_of(clip.cepstrum, frames.f0_hz, timed.segments)
        voices[utterance.speaker].append(
            Heard(timed, frames.f0_hz, loudness_db(frames.level_db), signature, utterance.style)
        )

    norms = TimingNorms.fit(
        [[heard.timed for heard in own] for own in voices.values()],
        len(codebook.centroids),
        response,
    )
    norms = replace(norms, word_onsets=word_onsets)
    rhythm_model = registry.find("rhythm model", config.rhythm.model)(config.rhythm, norms)
    profiles = {name: VoiceProfile.fit(own, rhythm_model) for name, own in voices.items()}
    spread = np.std(
        [
            heard.signature - profiles[name].signature
            for name, own in voices.items()
            for heard in own
        ],
        axis=0,
    )
    return CorpusProfile(codebook, norms, np.maximum(spread, LEAST_SPREAD), profiles)


def _calibrate(utterances: Sequence[Utterance], teacher: Teacher, codebook: Codebook) -> float:
    """Impose two known tempi on training speech, and see how far the teacher's codes respond."""

    def timed(job: tuple[Utterance, float]) -> Timed:
        utterance, stretch = job
        wave = utterance.audio()[0][: round(CALIBRATION_S * SAMPLE_RATE)]
        clip = Clip(Retimer().convert((wave, SAMPLE_RATE), speed=1 / stretch).wave)
        return Timed.of(Frames(teacher.encode(clip), clip.level, clip.f0), codebook)

    both = list(
        thread_map(timed, [(u, stretch) for u in utterances for stretch in (FASTER, SLOWER)])
    )
    return measure_response(both[0::2], both[1::2], SLOWER / FASTER)
