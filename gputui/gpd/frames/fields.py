"""Typed access to a decoded frame, which may hold anything."""

import math
from typing import Any, TypeVar

from gputui.gpd.framing import Malformed

T = TypeVar("T")
LATEST_TIME_S = 2**33
"""In the year 2242; later times are taken for damage."""


def optional(fields: Any, name: str, kind: type[T]) -> T | None:
    if not isinstance(fields, dict):
        raise Malformed("not a map")
    value = fields.get(name)
    if value is not None and type(value) is not kind:
        raise Malformed(f"{name} has the wrong type")
    return value


def required(fields: Any, name: str, kind: type[T]) -> T:
    if (value := optional(fields, name, kind)) is None:
        raise Malformed(f"{name} is missing")
    return value


def flag(fields: Any, name: str) -> bool:
    return bool(optional(fields, name, bool))


def bounded(fields: Any, name: str, low: int, high: int) -> int:
    if not low <= (value := required(fields, name, int)) <= high:
        raise Malformed(f"{name} is out of range")
    return value


def microseconds(fields: Any, name: str) -> int:
    return bounded(fields, name, 0, LATEST_TIME_S * 10**6)


def moment(fields: Any, name: str) -> float:
    return microseconds(fields, name) / 1e6


def optional_moment(fields: Any, name: str) -> float | None:
    return None if fields.get(name) is None else moment(fields, name)


def texts(fields: Any, name: str) -> dict[str, str]:
    """A map of text. Entries of other types are for later versions."""
    found = optional(fields, name, dict) or {}
    return {k: v for k, v in found.items() if isinstance(k, str) and isinstance(v, str)}


def text_set(fields: Any, name: str) -> frozenset[str]:
    return frozenset(it for it in optional(fields, name, list) or () if isinstance(it, str))


def numbers(fields: Any, name: str) -> dict[str, float]:
    found = optional(fields, name, dict) or {}
    return {
        key: value
        for key, value in found.items()
        if isinstance(key, str) and type(value) in (int, float) and math.isfinite(value)
    }


def to_milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def to_microseconds(seconds: float) -> int:
    return round(seconds * 1e6)


def optional_microseconds(seconds: float | None) -> int | None:
    return None if seconds is None else to_microseconds(seconds)


def without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in fields.items() if v is not None and v is not False and v != {}}
