"""Labels, which people add, and events, which the machine reports."""

import os
from dataclasses import dataclass, field

from gputui.errors import GputuiError
from gputui.text import storable

MAX_LABEL_LENGTH = 200
HOST_DOWN, HOST_UP = "host-down", "host-up"
UNREAD = "unread"
TRACING_OFF, TRACING_ON = SWITCHES = "tracing-off", "tracing-on"
"""Kinds of event. The switches may come by the thousand, so lists for people leave them out."""


def new_label_id() -> str:
    return os.urandom(6).hex()


@dataclass(frozen=True)
class Label:
    name: str
    start: float
    end: float | None
    """Equal to `start` for an instant, and None for a range that has not ended."""
    id: str = field(default_factory=new_label_id)

    @property
    def is_instant(self) -> bool:
        return self.end == self.start


@dataclass(frozen=True)
class LabelRemoval:
    id: str


@dataclass(frozen=True)
class Event:
    time: float
    kind: str
    text: str
    gpu: str | None = None
    """A GPU's key."""


def checked_label_name(name: str) -> str:
    if not name.strip():
        raise GputuiError("a label needs some text")
    if len(name) > MAX_LABEL_LENGTH:
        raise GputuiError(f"a label takes at most {MAX_LABEL_LENGTH} characters")
    return storable(name.strip())
