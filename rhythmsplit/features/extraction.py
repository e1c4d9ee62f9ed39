"""Bringing a feature store up to date with a corpus: in parallel, and only what changed."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from rhythmsplit.config import F0_RANGE_HZ, Config
from rhythmsplit.corpus.source import Source
from rhythmsplit.errors import AudioError
from rhythmsplit.features.makers import Maker
from rhythmsplit.features.pieces import read_pieces
from rhythmsplit.features.store import FeatureStore, Record
from rhythmsplit.utils.distributed import Ranks
from rhythmsplit.utils.files import digest, safe_name, short_hash, stamp
from rhythmsplit.utils.parallel import map_with_progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extraction:
    records: list[tuple[Source, Record]]
    problems: list[str]  # one line for each source that could not be read


class Extractor:
    def __init__(
        self,
        store: FeatureStore,
        config: Config,
        ranks: Ranks | None = None,
        is_shared: bool = False,
    ) -> None:
        """In a shared store nothing is replaced. Other sound or recipes are kept beside it."""
        self.is_shared = is_shared
        self.store, self.split_length_s = store, config.features.split_length_s
        self.config, self.ranks = config, ranks or Ranks()

    def run(self, sources: Sequence[Source], makers: Sequence[Maker]) -> Extraction:
        """Make what is missing or out of date. Every rank takes its share, and gets the whole."""
        with self.store.locked() if self.ranks.is_main else nullcontext():
            return self._run(sources, [self._with_f0_range(maker) for maker in makers])

    def _run(self, given: Sequence[Source], makers: list[Maker]) -> Extraction:
        if self.ranks.is_main:
            self.store.compact()
            for maker in makers:
                self.store.note_recipe(maker.recipe, maker.settings)
        self.ranks.barrier()
        records = self.store.records()
        sources = given
        if self.is_shared:
            sources = [self._apart(source, records.get(source.id)) for source in given]
            makers = [self._beside_others(maker, sources, records) for maker in makers]
        self._made: list[str] = []
        self._names = cache(self.store.names)
        pending = [
            source
            for source in sources
            if not self._is_fresh(source, record := records.get(source.id))
            or self._missing(source, record, makers)
        ]
        self.ranks.barrier()
        share = pending[self.ranks.rank :: self.ranks.size]
        results = map_with_progress(
            lambda source: self._update(source, records.get(source.id), makers),
            share,
            "Features",
            self.config.features.workers,
        )
        outcomes = dict(zip((source.id for source in share), results, strict=True))
        for theirs in self.ranks.gather(outcomes):
            outcomes = outcomes | theirs
        if self.ranks.is_main:
            self.store.compact()
        self._names.cache_clear()
        found = [
            (source, outcomes.get(stored.id) or records[stored.id])
            for source, stored in zip(given, sources, strict=True)
        ]
        problems = [outcome for _, outcome in found if isinstance(outcome, str)]
        made = sum(self.ranks.gather(len(self._made)))
        counts = made, len(sources) - made - len(problems), len(problems)
        log.info("Features: %d recordings made, %d up to date, %d unreadable", *counts)
        return Extraction(
            [(s, record) for s, record in found if not isinstance(record, str)], problems
        )

    def _apart(self, source: Source, record: Record | None) -> Source:
        """The source under a name of its own, if the store has other sound by its name."""
        if record is None or self._is_fresh(source, record):
            return source
        sound = _content(source.path, stamp(source.path)), self._cut(source)
        if sound == (record["content"], record["cut"]):
            return source
        return replace(source, name=f"{source.name}@{short_hash(sound)}")

    def _beside_others(
        self, maker: Maker, sources: Sequence[Source], records: dict[str, Record]
    ) -> Maker:
        """The maker with a folder of its own, if the store has its kind by another recipe."""
        self.store.folders.pop(maker.kind, None)
        stored = ((records[s.id]["kinds"].get(maker.kind), s) for s in sources if s.id in records)
        if all(recipe is None or maker.accepts(recipe, source) for recipe, source in stored):
            return maker
        recipes = sorted({maker.recipe_for(source) for source in sources})
        folder = self.store.folders[maker.kind] = f"{maker.kind}@{short_hash(recipes)}"
        return replace(maker, kind=folder)

    def _with_f0_range(self, maker: Maker) -> Maker:
        range_hz = self.config.features.f0_range_hz
        if not maker.uses_f0 or range_hz == F0_RANGE_HZ:
            return maker
        return replace(maker, settings=maker.settings | {"f0_range_hz": range_hz})

    def _cut(self, source: Source) -> str:
        channel = "" if source.channel is None else f"/{source.channel}"
        return f"{source.start_s}:{source.end_s}/{self.split_length_s}{channel}"

    def _is_fresh(self, source: Source, record: Record | None) -> bool:
        return (
            record is not None
            and (record.get("path"), record["stamp"]) == (source.path, stamp(source.path))
            and record["cut"] == self._cut(source)
        )

    def _missing(
        self, source: Source, record: Record | None, makers: Sequence[Maker]
    ) -> list[Maker]:
        if record is None:
            return list(makers)
        files = [(f"{safe_name(piece['name'])}.npy", piece["absent"]) for piece in record["pieces"]]
        missing = []
        for maker in makers:
            kind, stored = maker.kind, self._names(maker.kind, source.speaker)
            if not maker.accepts(record["kinds"].get(kind), source) or any(
                file not in stored and kind not in absent for file, absent in files
            ):
                missing.append(maker)
        return missing

    def _update(self, source: Source, old: Record | None, makers: Sequence[Maker]) -> Record | str:
        """The source's new record, or the line that says why it cannot be read."""
        now = stamp(source.path)
        content = _content(source.path, now)
        if old and (old["content"], old["cut"]) != (content, self._cut(source)):
            self.store.append({**old, "stamp": "", "content": "", "kinds": {}}, self.ranks.rank)
            old = None
        missing = self._missing(source, old, makers)
        remade = {maker.kind for maker in missing}
        record = Record(
            id=source.id,
            stamp=now,
            path=source.path,
            content=content,
            cut=self._cut(source),
            rate=0,
            pieces=[],
            kinds={},
        )
        if old:
            kept = {kind: recipe for kind, recipe in old["kinds"].items() if kind not in remade}
            record.update({"rate": old["rate"], "pieces": old["pieces"], "kinds": kept})
        if missing:
            if old:  # Disown the arrays about to be replaced, in case a crash comes half way.
                self.store.append(record, self.ranks.rank)
            try:
                self._make(source, record, missing)
            except AudioError as error:
                return str(error)
            self._made.append(source.id)
        if self.store.is_writable:  # One that is complete may be lent read-only.
            self.store.append(record, self.ranks.rank)
        return record

    def _make(self, source: Source, record: Record, makers: list[Maker]) -> None:
        absent = {piece["name"]: piece["absent"] for piece in record["pieces"]}
        record["rate"], pieces = read_pieces(
            source, self.split_length_s, any(maker.uses_original for maker in makers)
        )
        record["pieces"] = []
        for piece, clip in pieces:
            clip.config = self.config
            piece["absent"] = [
                kind for kind in absent.get(piece["name"], []) if kind in record["kinds"]
            ]
            for maker in makers:
                array = maker.make(clip, source, np.random.default_rng(int(piece["digest"], 16)))
                if array is None:
                    piece["absent"].append(maker.kind)
                    Path(self.store.path(maker.kind, source.speaker, piece["name"])).unlink(
                        missing_ok=True
                    )
                else:
                    self.store.save(maker.kind, source.speaker, piece["name"], array)
            record["pieces"].append(piece)
        record["kinds"] |= {maker.kind: maker.recipe_for(source) for maker in makers}


@lru_cache(maxsize=8)
def _content(path: str, _stamp: str) -> str:
    return digest(path) or "unreadable"  # The reader will say why.
