"""The weights that ship with the package. Each folder is an exported model with its card."""

from pathlib import Path

NAMES = ("labeller",)


def locate(run: str | Path) -> Path:
    """A shipped model's folder, by its name. Anything else is a path."""
    return Path(__file__).with_name(str(run)) if run in NAMES else Path(run).expanduser()
