"""Modules that have moved since a release, which still import by their old names."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "rhythmsplit.conversion.timbre": "rhythmsplit.models.default.timbre",
    "rhythmsplit.conversion.timing": "rhythmsplit.rhythm.timing",
    "rhythmsplit.conversion.vocoders": "rhythmsplit.conversion.renderers.vocoders",
    "rhythmsplit.utils.attention": "rhythmsplit.models.autopst.attention",
    "rhythmsplit.utils.early_stopping": "rhythmsplit.training.early_stopping",
    "rhythmsplit.utils.masks": "rhythmsplit.models.masks",
    "rhythmsplit.utils.records": "rhythmsplit.models.records",
    "rhythmsplit.utils.timelapse": "rhythmsplit.evaluation.timelapse",
    "rhythmsplit.utils.timers": "rhythmsplit.training.timers",
}


class MovedModules:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])
