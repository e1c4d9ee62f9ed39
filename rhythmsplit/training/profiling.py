"""Measuring a corpus after training: its units, and each voice's profile."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from rhythmsplit import registry
from rhythmsplit.analysis.analysis import Analysis, Teacher
from rhythmsplit.analysis.teachers import CepstrumTeacher
from rhythmsplit.analysis.units import Codebook
from rhythmsplit.config import Config
from rhythmsplit.corpus.manifest import Utterance
from rhythmsplit.data.statistics import load, spread_out
from rhythmsplit.features.store import FeatureStore
from rhythmsplit.rhythm.norms import TimingNorms
from rhythmsplit.rhythm.profiles import CorpusProfile, VoiceProfile
from rhythmsplit.utils.parallel import map_with_progress

CODEBOOK_UTTERANCES, HEARD_UTTERANCES = 150, 60
UTTERANCES_PER_STYLE = 300
SAMPLED_VOICES, SAMPLED_UTTERANCES = 20, 5
UTTERANCES_WITHOUT_AUDIO = 20  # The labeller needs a wave, and making one from a mel is slow.
PROFILED = (
    "f0",
    "level",
    "pace",
    "units",
    "tiers",
    "speech",
    "segments",
    "signature",
    "tempo_cues",
)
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
            None,
            codes=load(store, "code", utterance),
            **{kind: load(store, kind, utterance) for kind in kinds},
        )
        for utterance in spread_out([u for u in utterances if u.speaker == voice], HEARD_UTTERANCES)
    ]


def sample_of_voices(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Enough to show a corpus's units, and how far a voice's signature strays."""
    commonest = Counter(u.speaker for u in utterances).most_common(SAMPLED_VOICES)
    groups = ([u for u in utterances if u.speaker == name] for name, _ in commonest)
    return [u for own in groups for u in spread_out(own, SAMPLED_UTTERANCES)]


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

    norms = TimingNorms()
    rhythm_model = registry.find("rhythm model", config.rhythm.model)(config.rhythm, norms)
    profiles = {name: VoiceProfile.fit(own, rhythm_model) for name, own in styles.items()}
    gaps = [one.signature - profiles[name].signature for name in voices for one in voices[name]]
    return CorpusProfile(codebook, norms, np.std(gaps, axis=0).clip(MIN_SPREAD), profiles)
