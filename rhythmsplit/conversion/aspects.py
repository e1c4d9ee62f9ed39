"""Which aspects a conversion changes, once it is known that the model can."""

from rhythmsplit.config import ASPECTS
from rhythmsplit.conversion.options import Options, parse_aspects
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.models.base import MelModel
from rhythmsplit.models.bundle import Bundle


def choose_aspects(bundle: Bundle, options: Options) -> frozenset[str]:
    named = None if options.aspects is None else parse_aspects(options.aspects)
    if options.target is None and options.reference is None:
        if named:
            raise RhythmSplitError("Aspects were named, but no target. Add --to or --reference.")
        named = frozenset()
    if isinstance(bundle.model, MelModel):
        return _for_mel_model(bundle.model, f"The {bundle.name} model", options, named)
    aspects = frozenset(ASPECTS) if named is None else named
    if options.remove in ("content", "timbre") and "timbre" not in aspects:
        raise RhythmSplitError(f"Removing {options.remove} needs the decoder. Convert timbre too.")
    return aspects


def _for_mel_model(
    model: MelModel, name: str, options: Options, named: frozenset[str] | None
) -> frozenset[str]:
    possible = model.ASPECTS_TO_VOICE
    if options.reference is not None:
        possible |= model.ASPECTS_FROM_REFERENCE
    aspects = possible if named is None else named
    if beyond := " and ".join(sorted(aspects - possible)):
        cure = "Use the default model."
        if model.ASPECTS_FROM_REFERENCE:
            cure = "Give --reference with a reading of the same sentence."
        raise RhythmSplitError(f"{name} cannot convert {beyond} toward a voice alone. {cure}")
    if len(model.ASPECTS_TO_VOICE) > 1 and aspects != model.ASPECTS_TO_VOICE:
        raise RhythmSplitError(
            f"{name} changes rhythm, pitch and timbre together. Give --to, and leave out --aspects."
        )
    if "timbre" not in aspects and options.from_voice is None:
        raise RhythmSplitError(f"{name} can keep only a timbre that it knows. Name it with --from.")
    if options.remove and options.remove not in model.REMOVABLE:
        raise RhythmSplitError(f"{name} has no {options.remove} input. Leave out --remove.")
    if options.style:
        raise RhythmSplitError(
            f"{name} has no styles. Leave out --style, or use the default model."
        )
    return aspects
