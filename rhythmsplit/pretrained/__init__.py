"""The weights that ship with the package. Each folder is an exported model with its card."""

from pathlib import Path

LABELLER, BASE, VOCODER = map(Path(__file__).with_name, ("labeller", "base", "vocoder"))


def locate(run: str | Path) -> Path:
    """A shipped model's folder, by its name. Anything else is a path, as is a run of that name."""
    if run == "labeller":
        return LABELLER
    is_run = any(Path(run, name).exists() for name in ("model", "model.json", "checkpoints"))
    shipped = {} if is_run else {"base": BASE, "vocoder": VOCODER}
    return shipped.get(str(run)) or Path(run).expanduser()
