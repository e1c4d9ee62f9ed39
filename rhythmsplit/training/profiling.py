"""Measuring a corpus after training: its units, its timing, and each voice's profile."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from rhythmsplit import registry
from rhythmsplit.analysis.analyser import Analyser
from rhythmsplit.analysis.analysis import PACE_LAG, Analysis, Teacher
from rhythmsplit.analysis.teachers import CepstrumTeacher, takes_users_codes
from rhythmsplit.analysis.units import Codebook
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.config import Config
from rhythmsplit.conversion.retimer import Retimer
from rhythmsplit.corpus.manifest import Utterance
from rhythmsplit.data.statistics import load, spread_out
from rhythmsplit.features.store import FeatureStore
from rhythmsplit.rhythm.breaks import fit_word_onsets
from rhythmsplit.rhythm.norms import TimingNorms, measure_response
from rhythmsplit.rhythm.profiles import CorpusProfile, VoiceProfile
from rhythmsplit.utils.parallel import map_with_progress, thread_map

CODEBOOK_UTTERANCES, HEARD_UTTERANCES = 150, 60
UTTERANCES_PER_STYLE = 300
UTTERANCES_WITHOUT_AUDIO = 20  # The labeller needs a wave, and making one from a mel is slow.
PROFILED = ("f0", "level", "pace", "units", "tiers", "segments", "signature")
CALIBRATION_CLIPS, CALIBRATION_S = 12, 3.0
FASTER, SLOWER = 0.8, 1.25
MIN_SPREAD = 0.02


def speech_of(
    config: Config, store: FeatureStore, utterances: Sequence[Utterance], voice: str
) -> list[Analysis]:
    """Some of a voice's stored utterances, for a model that takes its voices from speech."""
    kinds = ("mel", "f0", "level", "envelope", "aperiodicity")
    return [
        Analysis(
            np.zeros(0),
            config,
            codes=load(store, "code", utterance),
            **{kind: load(store, kind, utterance) for kind in kinds},
        )
        for utterance in spread_out([u for u in utterances if u.speaker == voice], HEARD_UTTERANCES)
    ]


def fit_profile(
    config: Config,
    store: FeatureStore,
    utterances: Sequence[Utterance],
    teacher: Teacher,
    has_audio: bool,
) -> CorpusProfile:
    """From training `utterances`, whose stored codes are `teacher`'s unless it is cepstra."""

    def analyse(utterance: Utterance, codebook: Codebook | None = None) -> Analysis:
        parts = {kind: load(store, kind, utterance) for kind in ("mel", "cepstrum", "f0", "level")}
        if not isinstance(teacher, CepstrumTeacher):
            parts["codes"] = load(store, "code", utterance)
        wave = utterance.audio()[0] if has_audio else np.zeros(0)
        return Analysis(wave, config, teacher, codebook=codebook, **parts)

    sample = list(map(analyse, spread_out(utterances, CODEBOOK_UTTERANCES)))
    codebook = Codebook.fit([one.codes for one in sample], config.segmentation, config.seed)
    if has_audio and not takes_users_codes(teacher):
        response = _calibrate(
            spread_out(utterances, CALIBRATION_CLIPS), Analyser(teacher, codebook, config)
        )
    else:
        # With no way to encode changed speech, a shorter lag stands in for slower speech.
        longer, shorter = (
            [
                Analysis(
                    one.wave, mel=one.mel, speech=one.speech, pace=codebook.pace(one.codes, lag)
                )
                for one in sample
            ]
            for lag in (PACE_LAG + 1, PACE_LAG - 1)
        )
        response = measure_response(longer, shorter, (PACE_LAG + 1) / (PACE_LAG - 1))
    word_onsets = fit_word_onsets(sample)
    del sample

    groups: dict[tuple[str, str], list[Utterance]] = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker, utterance.style].append(utterance)
    count = UTTERANCES_PER_STYLE if has_audio else UTTERANCES_WITHOUT_AUDIO
    chosen = [u for key in sorted(groups) for u in spread_out(groups[key], count)]
    analyses = map_with_progress(
        lambda u: analyse(u, codebook).keeping(*PROFILED), chosen, "Rhythm and pitch"
    )
    styles: dict[str, dict[str, list[Analysis]]] = defaultdict(lambda: defaultdict(list))
    for utterance, analysis in zip(chosen, analyses, strict=True):
        styles[utterance.speaker][utterance.style].append(analysis)
    voices = {name: list(chain(*own.values())) for name, own in styles.items()}

    norms = TimingNorms.fit(list(voices.values()), len(codebook.centroids), response)
    norms = replace(norms, word_onsets=word_onsets)
    rhythm_model = registry.find("rhythm model", config.rhythm.model)(config.rhythm, norms)
    profiles = {name: VoiceProfile.fit(own, rhythm_model) for name, own in styles.items()}
    gaps = [one.signature - profiles[name].signature for name in voices for one in voices[name]]
    return CorpusProfile(codebook, norms, np.std(gaps, axis=0).clip(MIN_SPREAD), profiles)


def _calibrate(utterances: Sequence[Utterance], analyser: Analyser) -> float:
    """Impose two known tempi on training speech, and see how far the teacher's codes respond."""

    def retimed(stretch: float, utterance: Utterance) -> Analysis:
        wave = utterance.audio()[0][: round(CALIBRATION_S * SAMPLE_RATE)]
        wave = Retimer().convert((wave, SAMPLE_RATE), speed=1 / stretch).wave
        return analyser.of_wave(wave).keeping("pace", "speech")

    fast, slow = (list(thread_map(partial(retimed, by), utterances)) for by in (FASTER, SLOWER))
    return measure_response(fast, slow, SLOWER / FASTER)
