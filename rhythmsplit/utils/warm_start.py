"""Starting a model from another one's weights."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from rhythmsplit.errors import ConfigError, suggestion
from rhythmsplit.utils.checkpoints import unwrapped


@dataclass(frozen=True)
class VoiceAxis:
    """Where a parameter keeps one slice per voice: along `dim`, from `start` to its end."""

    dim: int = 0
    start: int = 0


@dataclass
class WarmStart:
    loaded: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # in the old weights, but not used
    missing: list[str] = field(default_factory=list)  # in the model, and still as initialised


def _folded(label: str) -> str:
    return "".join(
        c for c in unicodedata.normalize("NFKD", label.casefold()) if not unicodedata.combining(c)
    )


def match_labels(old: Sequence[str], new: Sequence[str]) -> list[int | None]:
    """For each new label its old position: exact, else the only match ignoring case and accents."""
    rows: list[int | None] = []
    for label in new:
        near = [n for n, other in enumerate(old) if other == label]
        near = near or [n for n, other in enumerate(old) if _folded(other) == _folded(label)]
        rows.append(near[0] if len(near) == 1 else None)
    return rows


def transfer_symbols_embedding(
    table: Tensor,
    old_labels: Sequence[str],
    new_labels: Sequence[str],
    generator: torch.Generator | None = None,
) -> Tensor:
    """A table with one row per new label. Unmatched rows are drawn like the old table's values."""
    table = table.detach().cpu()
    noise = torch.randn(len(new_labels), *table.shape[1:], generator=generator, dtype=table.dtype)
    moved = table.mean() + table.std(correction=0) * noise
    for row, old_row in enumerate(match_labels(old_labels, new_labels)):
        if old_row is not None:
            moved[row] = table[old_row]
    return moved


def warm_start_model(
    model: nn.Module,
    weights: Mapping[str, Tensor],
    ignore: Iterable[str] = (),
    *,
    voice_axes: Mapping[str, VoiceAxis] | None = None,
    old_voices: Sequence[str] = (),
    new_voices: Sequence[str] = (),
) -> WarmStart:
    """Load every weight that fits, except the layers in `ignore`. Voices move by name."""
    own, weights, ignore = model.state_dict(), unwrapped(weights), list(ignore)
    for layer in ignore:
        if not any(f"{name}.".startswith(f"{layer}.") for name in own):
            hint = suggestion(layer, {name.rpartition(".")[0] for name in own})
            raise ConfigError(
                f"The model has no layer {layer!r} to leave out.{hint or ' Remove it.'}"
            )
    report, fitting = WarmStart(), {}
    for name, tensor in weights.items():
        if name in own and (axis := (voice_axes or {}).get(name)):
            tensor = _move_voices(tensor, own[name].cpu(), axis, old_voices, new_voices)
        ignored = any(f"{name}.".startswith(f"{layer}.") for layer in ignore)
        if name in own and own[name].shape == tensor.shape and not ignored:
            fitting[name] = tensor
        else:
            report.left.append(name)
    report.loaded, report.missing = list(fitting), [name for name in own if name not in fitting]
    model.load_state_dict(fitting, strict=False)
    return report


def _move_voices(
    old: Tensor, new: Tensor, axis: VoiceAxis, old_voices: Sequence[str], new_voices: Sequence[str]
) -> Tensor:
    before, after = old.movedim(axis.dim, 0), new.clone().movedim(axis.dim, 0)
    if before.shape[1:] != after.shape[1:] or len(before) < axis.start + len(old_voices):
        return old
    after[: axis.start] = before[: axis.start]
    table = before[axis.start : axis.start + len(old_voices)]
    after[axis.start : axis.start + len(new_voices)] = transfer_symbols_embedding(
        table, old_voices, new_voices
    )
    return after.movedim(0, axis.dim)
