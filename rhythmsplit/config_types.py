"""Turning text into settings by each one's declared type, never by what the text looks like."""

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from rhythmsplit.errors import ConfigError, suggestion

T = TypeVar("T")

TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
NOTHING = (None, "", "~", "null", "Null", "NULL", "none", "None")
NUMBER = re.compile(r"[+-]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)


def build(kind: type[T], values: Any, key: str = "") -> T:
    """Make the settings dataclass `kind` from a mapping. `key` is its place in the config."""
    hints = get_type_hints(kind, include_extras=True)
    if values is None:
        values = {}
    if isinstance(values, str) and "path" in hints:
        values = {"path": values}
    if not isinstance(values, Mapping):
        example = f"{key}.{next(iter(hints))}".lstrip(".")
        raise ConfigError(
            f"{key or 'The config'} is a group of settings. Set one, such as {example}."
        )
    prefix = f"{key}." if key else ""
    for name in values:
        if name not in hints:
            raise unknown_key(prefix + name, [prefix + known for known in all_keys(kind)])
    if "path" in hints and not values.get("path"):
        raise ConfigError(f"{key} has no path. Give one.")
    return kind(**{name: coerce(hints[name], values[name], prefix + name) for name in values})


def all_keys(kind: type) -> Iterator[str]:
    """The dotted name of every setting and group under `kind`."""
    for name, hint in get_type_hints(kind).items():
        yield name
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            yield from (f"{name}.{inner}" for inner in all_keys(hint))


def unknown_key(key: str, known: list[str]) -> ConfigError:
    misplaced = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
    hint = suggestion(key, known)
    if misplaced:
        hint = f" Did you mean {' or '.join(map(repr, misplaced))}?"
    return ConfigError(f"Unknown setting {key!r}.{hint or ' hparams.yaml lists the settings.'}")


def coerce(hint: Any, value: Any, key: str) -> Any:
    if dataclasses.is_dataclass(hint):
        return build(hint, value, key)  # type: ignore[arg-type]
    if get_origin(hint) is tuple:
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return tuple(coerce(get_args(hint)[0], item, f"{key}[{n}]") for n, item in enumerate(items))
    if get_origin(hint) is dict:
        if not isinstance(value, Mapping):
            raise ConfigError(f"{key} is a group of settings. Set one, such as {key}.name.")
        return dict(value)
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if not isinstance(value, list | tuple | dict):
        for option in options:
            try:
                return _scalar(option, value)
            except ValueError:
                continue
    words = [
        word for option in options if get_origin(option) is Literal for word in get_args(option)
    ]
    got = "nothing" if value is None else repr(value)[:60]
    hint_text = suggestion(str(value)[:60], words) or " Correct it."
    raise ConfigError(
        f"{key} must be {' or '.join(map(_describe, options))}, not {got}.{hint_text}"
    )


def _scalar(hint: Any, value: Any) -> Any:
    if hint is NoneType and value in NOTHING:
        return None
    if hint is str:
        return "" if value is None else str(value)
    word = str(value).strip().lower()
    if hint is bool and word in TRUTHS:
        return TRUTHS[word]
    if get_origin(hint) is Literal and word in get_args(hint):
        return word
    if get_origin(hint) is Annotated and NUMBER.fullmatch(word):
        kind, limits = get_args(hint)
        number = float(word)
        whole = math.isfinite(number) and number.is_integer()
        if limits.low <= number <= limits.high and (kind is float or whole):
            return kind(number)
    raise ValueError(value)


def _describe(hint: Any) -> str:
    if get_origin(hint) is Literal:
        return " or ".join(get_args(hint))
    if get_origin(hint) is Annotated:
        kind, limits = get_args(hint)
        noun = "a whole number" if kind is int else "a number"
        return f"{noun} from {limits.low:.10g} to {limits.high:.10g}"
    return {bool: "true or false", str: "text", NoneType: "empty"}[hint]
