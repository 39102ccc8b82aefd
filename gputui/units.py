"""Durations, times and readings as people write them."""

import math
import re
import time
from datetime import datetime, timezone

from gputui.errors import GputuiError

MIN_INTERVAL_S = 0.1
MAX_INTERVAL_S = 3600.0
MAX_DURATION_S = 10 * 365 * 86400.0
MISSING = "–"


def parse_duration(text: str, *, zero_allowed: bool = False) -> float:
    """Seconds in `250ms`, `90`, `1.5h` or `1h30m`."""
    import pytimeparse2  # Not above, since the sampler, which never parses, would wait for it.

    # The parser reads "1.2.3s" as zero, and "1:30" as minutes where a person may mean hours.
    ambiguous = len(text) > 40 or re.search(r":|\.\d*\.|\.(?!\d)", text)
    seconds = None if ambiguous else pytimeparse2.parse(text.strip())
    if seconds is None:
        raise GputuiError(
            f"{text[:40]!r} is not a duration; write it like 250ms, 90, 1.5h or 1h30m"
        )
    if seconds < 0 or (seconds == 0 and not zero_allowed):
        raise GputuiError(f"the duration {text} must be more than zero")
    if seconds > MAX_DURATION_S:
        raise GputuiError(f"the duration {text} is over the limit of 10 years")
    return float(seconds)


def parse_interval(text: str) -> float:
    seconds = parse_duration(text, zero_allowed=True)
    if not MIN_INTERVAL_S <= seconds <= MAX_INTERVAL_S:
        raise GputuiError(f"the interval {text} is out of range; choose from 100ms to 1h")
    return seconds


def format_duration(seconds: float, *, exact: bool = False) -> str:
    """The two largest units or, if `exact`, text that `parse_duration` reads back the same."""
    if 0 < seconds < 0.0009995 and not exact:
        return f"{seconds * 1e6:.0f}us"
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    rest = round(seconds, 3 if exact else 1 if seconds < 60 else 0)
    parts: list[tuple[float, str]] = []
    for suffix, size in (("d", 86400), ("h", 3600), ("m", 60)):
        whole, rest = divmod(rest, size)
        if whole or parts:
            parts.append((whole, suffix))
    parts.append((round(rest, 3), "s"))
    return "".join(f"{n:g}{suffix}" for n, suffix in parts[: 4 if exact else 2] if n) or "0s"


def format_ns(ns: float | None) -> str:
    """Three significant digits, as profilers write them."""
    if ns is None:
        return MISSING
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if (value := ns / size) >= 0.9995:
            return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f} {unit}"
    return f"{ns:.0f} ns"


def format_elapsed(seconds: float, decimals: int = 0) -> str:
    """`4:05` or `1:04:05`, as on a stopwatch."""
    rounded = round(seconds, decimals)
    minutes, rest = divmod(abs(rounded), 60)
    hours, minutes = divmod(int(minutes), 60)
    tail = f"{rest:0{3 + decimals if decimals else 2}.{decimals}f}"
    sign = "-" if rounded < 0 else ""
    return f"{sign}{hours}:{minutes:02}:{tail}" if hours else f"{sign}{minutes}:{tail}"


def local_time(moment: float) -> datetime:
    return datetime.fromtimestamp(round(moment, 3), timezone.utc).astimezone()


def format_iso(moment: float) -> str:
    return local_time(moment).isoformat(timespec="milliseconds")


def format_clock(moment: float, decimals: int = 0, *, date: bool = False) -> str:
    moment = round(moment, max(3, decimals))
    fraction = f".{round(moment % 1 * 1e6):06}"[: decimals + 1] if decimals else ""
    return (
        time.strftime("%Y-%m-%d %H:%M:%S" if date else "%H:%M:%S", time.localtime(moment))
        + fraction
    )


def format_number(value: float) -> str:
    """About three significant digits, never an exponent."""
    return f"{value:.0f}" if abs(value) >= 99.95 or value == 0 else f"{value:.1f}"


def format_amount(value: float | None) -> str:
    """A number of any size, whose usual precision is not known."""
    if value is None:
        return MISSING
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def format_mib(mib: float) -> str:
    if mib >= 1024 * 1024:
        return f"{format_number(mib / 1024 / 1024)} TiB"
    if mib >= 1000:
        return f"{format_number(mib / 1024)} GiB"
    if 0 < mib < 1:
        return f"{mib * 1024:.0f} KiB"
    return f"{mib:.0f} MiB" if mib >= 10 else f"{format_number(mib)} MiB"


def format_bytes(size: float | None) -> str:
    if size is None:
        return MISSING
    return f"{size:.0f} B" if size < 1024 else format_mib(size / 2**20)


def format_energy(watt_hours: float | None) -> str:
    if watt_hours is None:
        return MISSING
    if watt_hours >= 1000:
        return f"{watt_hours / 1000:.2f} kWh"
    return f"{watt_hours:.2f} Wh" if watt_hours < 10 else f"{format_number(watt_hours)} Wh"


def format_value(value: float | None, unit: str) -> str:
    if value is None or math.isnan(value):
        return MISSING
    if unit == "%":
        # 0.8% must not pass for 1%, nor a trace of activity for none.
        return f"{value:.1f}%" if value < 9.95 and value % 1 else f"{value:.0f}%"
    if unit in ("MiB", "MiB/s"):
        return format_mib(value) + unit[3:]
    return f"{value:.0f}{unit}" if unit == "°C" else f"{value:.0f} {unit}".rstrip()


def format_share(value: float | None, limit: float | None, unit: str) -> str:
    """A reading against its limit, with the unit once: `698/700 W`."""
    if value is None or not limit:
        return format_value(value, unit)
    if unit == "MiB":
        return f"{format_number(value / 1024)}/{format_number(limit / 1024)} GiB"
    return f"{value:.0f}/{limit:.0f} {unit}"
