"""The fields of an event in Chrome's trace format, which may hold anything."""

import math
import re
from typing import Any

from gputui.importers.profilers.numerals import as_shape
from gputui.importers.profilers.profile import identifier
from gputui.model.kernels import Shape

Event = dict[str, Any]

_DECIMAL = re.compile(r"([0-9]{1,20})(?:\.([0-9]+))?(?:[eE]([-+]?[0-9]{1,2}))?")


def mapping(value: Any) -> Event:
    return value if type(value) is dict else {}


def text(value: Any) -> str:
    return value if type(value) is str else ""


def whole(value: Any) -> int | None:
    return identifier(_scaled(value, 0))


def number(value: Any) -> float | None:
    """The decoder leaves fractions as text."""
    try:
        found = float(value) if type(value) in (int, str) else math.nan
    except (ValueError, OverflowError):
        return None
    return found if abs(found) < 1e30 else None


def dimensions(value: Any) -> Shape | None:
    return as_shape(*map(whole, value)) if type(value) is list and len(value) == 3 else None


def times(event: Event) -> tuple[int, int] | tuple[None, None]:
    """Start and end, in nanoseconds."""
    start, duration = _scaled(event.get("ts"), 3), _scaled(event.get("dur"), 3)
    return (None, None) if start is None or duration is None else (start, start + duration)


def _scaled(number: Any, zeros: int) -> int | None:
    """Times that power of ten, without the rounding of a float."""
    if type(number) is int:
        return int(number * 10**zeros)
    if not (found := _DECIMAL.fullmatch(text(number))):
        return None
    fraction = (found[2] or "")[:20]
    digits, power = int(found[1] + fraction), zeros + int(found[3] or 0) - len(fraction)
    return int(digits * 10**power if power >= 0 else (digits + 10**-power // 2) // 10**-power)
