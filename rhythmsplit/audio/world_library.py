"""Loading WORLD."""

import importlib.machinery
import importlib.util
import sys
import threading
from functools import cache
from typing import Any

_loading = threading.Lock()


@cache
def pyworld() -> Any:
    """The compiled module. Its package's `__init__` needs `pkg_resources`, which is gone."""
    name = "pyworld.pyworld"
    with _loading:
        if name not in sys.modules:
            package = importlib.util.find_spec("pyworld")
            folders = package.submodule_search_locations if package else None
            spec = importlib.machinery.PathFinder.find_spec(name, folders) if folders else None
            if spec is None or spec.loader is None:
                raise ModuleNotFoundError("pyworld is not installed", name="pyworld")
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            sys.modules[name] = module
        return sys.modules[name]
