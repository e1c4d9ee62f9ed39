"""The weights that ship with the package. Each folder is an exported model with its card."""

from pathlib import Path

LABELLER, BASE = (Path(__file__).with_name(name) for name in ("labeller", "base"))


def locate(run: str | Path) -> Path:
    """A shipped model's folder, by its name. Anything else is a path, as is a run called base."""
    if run == "labeller":
        return LABELLER
    is_run = any(Path(run, name).exists() for name in ("model", "model.json", "checkpoints"))
    return BASE if str(run) == "base" and not is_run else Path(run).expanduser()
