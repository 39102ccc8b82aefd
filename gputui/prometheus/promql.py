"""Pieces of queries."""

from collections.abc import Iterable

from gputui.prometheus.dialects import Dialect
from gputui.text import storable


def quoted(text: str) -> str:
    """A string literal that holds nothing but letters, digits and escapes."""
    chars = (c if c.isascii() and c.isalnum() else f"\\U{ord(c):08x}" for c in storable(text))
    return f'"{"".join(chars)}"'


def window(seconds: float) -> str:
    return f"[{max(1, round(seconds * 1000))}ms]"


def by(aggregate: str, labels: Iterable[str], expression: str) -> str:
    return f"{aggregate} by ({','.join(labels)}) ({expression})"


def host_matchers(dialect: Dialect, host: str) -> list[str]:
    """One for each label that could name it, which counts only where the earlier ones are unset."""
    labels = dialect.host_labels
    return [
        "{" + "".join(f'{unset}="",' for unset in labels[:place]) + f"{label}={quoted(host)}}}"
        for place, label in enumerate(labels)
    ]


def latest(dialect: Dialect, name: str) -> str:
    """Without the series that were not in a GPU's last scrape, which may linger for 5 minutes."""
    newest = by("max", dialect.identity, f"timestamp({name})")
    return f"{name} and timestamp({name}) == on ({','.join(dialect.identity)}) group_left {newest}"


def roster(dialect: Dialect, seconds: float, matcher: str = "") -> str:
    """A series for each GPU that was seen in that time, with the labels that describe it."""
    described = *dialect.name_labels, dialect.bus_label, dialect.driver_label, "job"
    described += tuple(filter(None, [dialect.newer_driver_label]))
    seen = (f"last_over_time({name}{matcher}{window(seconds)})" for name in dialect.rosters)
    return by("count", (*dialect.identity, *described), " or ".join(seen))
