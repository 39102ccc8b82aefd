"""Labels, which people add, and events, which the machine reports."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from gputui.errors import GputuiError
from gputui.text import storable

MAX_LABEL_LENGTH = 200
HOST_DOWN, HOST_UP = "host-down", "host-up"
UNREAD = "unread"
TRACING_OFF, TRACING_ON = SWITCHES = "tracing-off", "tracing-on"
"""Kinds of event. The switches may come by the thousand, so lists for people leave them out."""
XID, ECC, UNHEALTHY = GPU_ERRORS = "xid", "ecc", "unhealthy"
"""The last is what an earlier fault left behind. Its time is when it was found, and it lasts."""
CORRECTED, UNCORRECTABLE = 1, 2
_HARMLESS_XIDS = 13, 31, 32, 43, 45, 63, 92, 154
"""A program's own faults, and those that by NVIDIA's catalogue need nothing done to the GPU."""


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
    code: int | None = None
    """An XID's number, or for an ECC error, 1 if it was corrected and 2 if it could not be."""

    @property
    def is_fault(self) -> bool:
        """Something went wrong on a GPU or a host, if only through a program's mistake."""
        return self.kind in (*GPU_ERRORS, "lost", "stalled", HOST_DOWN)

    @property
    def is_serious(self) -> bool:
        """A fault of the hardware, its driver or its host, and none that was put right."""
        if self.kind == XID:
            return self.code not in _HARMLESS_XIDS
        return self.is_fault and (self.kind, self.code) != (ECC, CORRECTED)


def still_unhealthy(events: Sequence[Event]) -> list[Event]:
    """A host that was down may have been put right. If it was not, it says so again."""
    latest = takewhile(lambda it: it.kind != HOST_DOWN, reversed(events))
    return [it for it in latest if it.kind == UNHEALTHY]


def checked_label_name(name: str) -> str:
    if not name.strip():
        raise GputuiError("a label needs some text")
    if len(name) > MAX_LABEL_LENGTH:
        raise GputuiError(f"a label takes at most {MAX_LABEL_LENGTH} characters")
    return storable(name.strip())
