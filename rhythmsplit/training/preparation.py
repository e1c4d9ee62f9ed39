"""From the configured corpora to stored features and a manifest."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from rhythmsplit.config import Config
from rhythmsplit.corpus.layouts import find_corpora
from rhythmsplit.corpus.manifest import Utterance, assign_splits, read_manifest, write_manifest
from rhythmsplit.corpus.source import Corpus, Source, stem
from rhythmsplit.data.statistics import pitch_profiles
from rhythmsplit.errors import ConfigError, RhythmSplitError
from rhythmsplit.features.extraction import Extractor
from rhythmsplit.features.inventory import Inventory, take_inventory
from rhythmsplit.features.makers import SIGNAL_KINDS, Maker, monotone_maker, signal_makers
from rhythmsplit.features.pieces import is_prepared
from rhythmsplit.features.store import FeatureStore, write_recipes
from rhythmsplit.models.registry import resolve_model
from rhythmsplit.training.state import check_voices
from rhythmsplit.utils.distributed import Ranks
from rhythmsplit.utils.files import write_text
from rhythmsplit.utils.run_folder import RunFolder

log = logging.getLogger(__name__)

AUDIO_ONLY_KINDS = ("envelope", "aperiodicity", "monotone", "wave")


class Preparation:
    """One run's corpus. Each call makes only what the store does not have yet."""

    def __init__(self, config: Config, ranks: Ranks, corpus: Corpus | None = None) -> None:
        self.config, self.ranks, self.run = config, ranks, RunFolder.of(config)
        self.corpus = corpus or find_corpora(config.data)
        config.data.first_phase_index()
        self.store = FeatureStore.of(self.run)
        self.has_audio = not any(map(is_prepared, self.corpus.sources))
        self.has_codes = all("code" in dict(source.arrays) for source in self.corpus.sources)
        self.sources = self.corpus.sources
        if config.features.teacher == "npy" and not self.has_codes:
            self.sources = [self._with_codes(source) for source in self.sources]
        self.extractor = Extractor(self.store, config, ranks, is_shared=not self.run.owns_store)
        self.trained_voices: list[str] | None = None  # of the run's checkpoint
        self.earlier = read_manifest(self.run.manifest) if self.run.manifest.exists() else []
        self.inventory = Inventory()

    def check_kinds(self, model: str, kinds: tuple[str, ...]) -> None:
        if not self.has_audio and set(kinds) & set(AUDIO_ONLY_KINDS):
            raise ConfigError(
                f"The {model} model needs the recordings, and prepared feature folders have none. "
                "Use the config of the model that they were prepared for, or give the audio."
            )

    def extract(self, extra: list[Maker]) -> list[Utterance]:
        """Make the signal features and `extra`, and write the manifest. Returns its utterances."""
        needs_world = self.has_audio and resolve_model(self.config.model)[1].HAS_VOICES
        kinds = [kind for kind in SIGNAL_KINDS if needs_world or kind not in AUDIO_ONLY_KINDS]
        extraction = self.extractor.run(self.sources, [*signal_makers(kinds), *extra])
        self.inventory = take_inventory(extraction, self.corpus.problems, self.config.data)
        del extraction  # On a large corpus, its records would stand beside two manifests.
        utterances = self.inventory.utterances
        if not utterances:
            cause, items = next(iter(self.inventory.dropped.items()))
            where = self.config.data.corpora[0].path
            if cause == "unreadable":
                raise RhythmSplitError(f"{where}: no usable recording. {items[0]}")
            raise RhythmSplitError(
                f"{where}: no usable recording ({len(items)} {cause}). "
                f"Add speech, or relax that limit."
            )
        earlier, data = self.earlier, self.config.data
        sides = {u.digest: u.split for u in earlier}
        assign_splits(utterances, data.validation_share, data.split_seed, sides)
        if self.trained_voices is not None:
            voices = sorted({u.speaker for u in utterances if u.split == "train"})
            check_voices(self.run.root, self.trained_voices, voices)
        self.ranks.barrier()
        if self.ranks.is_main:
            write_recipes(self.run, folders=self.store.folders)
            if utterances != earlier:
                write_manifest(self.run.manifest, utterances)
            write_text(self.run.summary, self.inventory.summary(complete=True) + "\n")
        self.ranks.barrier()
        return utterances

    def extract_monotone(self, utterances: list[Utterance]) -> None:
        """SpeechSplit 2.0's flattened speech, which needs each speaker's pitch first."""
        levels = {
            name: pitch.median_hz for name, pitch in pitch_profiles(self.store, utterances).items()
        }
        self.extract([monotone_maker(levels)])

    def _with_codes(self, source: Source) -> Source:
        folder = self.config.features.code_dir
        if folder and not Path(folder).is_dir():
            raise ConfigError(f"{folder}: no such folder of codes. Check features.code_dir.")
        path = os.path.join(folder, source.speaker, source.name) if folder else stem(source.path)
        return replace(source, arrays=(*source.arrays, ("code", f"{path}.npy")))
