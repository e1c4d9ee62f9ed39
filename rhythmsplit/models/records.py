"""Dataclasses of numbers and arrays as JSON values, with big arrays kept aside for safetensors."""

import dataclasses
from collections.abc import Sequence
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

MAX_INLINE_VALUES = 128


def to_record(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """A JSON value. Large arrays go into `arrays`, and the JSON holds their keys."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {name: to_record(item, arrays) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        if value.ndim == 1 and value.size <= MAX_INLINE_VALUES and value.dtype == np.float64:
            return value.tolist()
        key = f"array.{len(arrays)}"
        arrays[key] = np.ascontiguousarray(value)
        return key
    return value


def from_record(kind: Any, record: Any, arrays: dict[str, np.ndarray]) -> Any:
    if dataclasses.is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(
            **{name: from_record(hints[name], item, arrays) for name, item in record.items()}
        )  # type: ignore[operator]
    if get_origin(kind) is dict:
        return {name: from_record(get_args(kind)[1], item, arrays) for name, item in record.items()}
    if kind is np.ndarray:
        return arrays[record] if isinstance(record, str) else np.array(record, np.float64)
    return kind(record)


def blend_records(values: Sequence[Any], weights: Sequence[float]) -> Any:
    """The weighted mean of like dataclasses, field by field."""
    first: Any = values[0]
    if dataclasses.is_dataclass(first):
        return type(values[0])(**blend_records([vars(value) for value in values], weights))
    if isinstance(first, dict):
        shared = [key for key in first if all(key in value for value in values)]
        return {key: blend_records([value[key] for value in values], weights) for key in shared}
    mean = np.average(values, axis=0, weights=weights)
    return round(float(mean)) if isinstance(first, int) else mean
