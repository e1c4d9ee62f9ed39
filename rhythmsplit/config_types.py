"""Turning text into settings by each one's declared type, never by what the text looks like."""

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from rhythmsplit.errors import ConfigError, suggestion

T = TypeVar("T")

NOTHING = ("", "~", "null", "none")
NOUNS = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "string": "text",
    "null": "empty",
    "array": "a list",
    "object": "a group of settings",
}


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
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        is_required = field.default is dataclasses.MISSING and not callable(field.default_factory)
        if is_required and values.get(field.name) in (None, ""):
            raise ConfigError(f"{key} has no {field.name}. Give one.")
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
    """`value` as the type `hint`, which may be any that pydantic knows."""
    if dataclasses.is_dataclass(hint):
        return build(hint, value, key)  # type: ignore[arg-type]
    if get_origin(hint) is tuple and get_args(hint)[1:] == (...,):
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return tuple(coerce(get_args(hint)[0], item, f"{key}[{n}]") for n, item in enumerate(items))
    try:
        adapter = _adapter(hint)
    except PydanticUserError:
        raise ConfigError(f"{key} has the type {hint}, which no config holds. Change it.") from None
    for reading in _readings(value):
        with suppress(ValidationError):
            return adapter.validate_python(reading)
    schema = adapter.json_schema()
    options = [*schema.get("$defs", {}).values(), *schema.get("anyOf", [schema])]
    words = [str(word) for option in options for word in _choices(option)]
    wanted = " or ".join(filter(None, map(_describe, options)))
    got = "nothing" if value is None else repr(value)[:60]
    advice = suggestion(str(value)[:60], words) or " Correct it."
    raise ConfigError(f"{key} must be {wanted}, not {got}.{advice}")


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True))


def _readings(value: Any) -> Iterator[Any]:
    """What someone who wrote `value` may have meant, the most literal first."""
    yield value
    if value is None:
        yield from ("", [])
    if isinstance(value, str):
        word = value.strip().lower()
        yield word
        with suppress(ValueError):
            yield float(word)  # 1e3 is a whole number.
        yield None if word in NOTHING else [value]


def _choices(schema: dict[str, Any]) -> list[Any]:
    return schema.get("enum", [schema["const"]] if "const" in schema else [])


def _describe(schema: dict[str, Any]) -> str:
    if choices := _choices(schema):
        return " or ".join(map(str, choices))
    noun = NOUNS.get(schema.get("type", ""), "")
    if "minimum" in schema and "maximum" in schema:
        return f"{noun} from {schema['minimum']:.10g} to {schema['maximum']:.10g}"
    return noun
