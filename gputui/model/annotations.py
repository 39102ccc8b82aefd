"""Labels, which people add, and events, which the machine reports."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from gputui.errors import GputuiError
from gputui.model import faults
from gputui.model.exits import Exit
from gputui.model.faults import Action, Blame, Judgement, Severity
from gputui.text import storable

MAX_LABEL_LENGTH = 200
HOST_DOWN, HOST_UP = "host-down", "host-up"
UNREAD, EXIT = "unread", "exit"
TRACING_OFF, TRACING_ON = SWITCHES = "tracing-off", "tracing-on"
"""Kinds of event. The switches may come by the thousand, so lists for people leave them out."""
XID, ECC, DEGRADED, UNHEALTHY = GPU_ERRORS = "xid", "ecc", "degraded", "unhealthy"
"""The last is what a fault has left behind. Its time is when it was found, and it lasts."""
RECOVERED = "recovered"
"""Ends a GPU's earlier errors."""
COUNTER = "counter"
"""A health counter rose, by too little for `DEGRADED`."""
COUNTS_FOR_S = 86400.0
"""A serious error that no recovery has ended."""
CORRECTED, UNCORRECTABLE = 1, 2
RESET, RESTART, REPAIR = 1, 2, 3
"""What an unhealthy GPU needs."""
_JUDGEMENTS: dict[tuple[str, int | None], Judgement] = {
    (ECC, None): faults.NEEDS_RESET,
    (ECC, CORRECTED): faults.PUT_RIGHT,
    (UNHEALTHY, None): faults.NEEDS_RESET,
    (UNHEALTHY, RESTART): faults.NEEDS_RESTART,
    (UNHEALTHY, REPAIR): faults.NEEDS_REPAIR,
    (DEGRADED, None): faults.WEARING,
    ("lost", None): faults.NEEDS_RESTART,
    ("stalled", None): faults.NEEDS_RESTART._replace(blame=Blame.DRIVER),
    (HOST_DOWN, None): Judgement(Severity.CRITICAL, Blame.UNKNOWN, Action.NOTHING),
}
"""By kind and code. None stands for any other code."""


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
    """An XID's number; or which sort of ECC error, decline or need it is."""
    exit: Exit | None = None

    @classmethod
    def of_exit(cls, time: float, exit_: Exit) -> "Event":
        return cls(time, EXIT, str(exit_), exit=exit_)

    @property
    def name(self) -> str:
        """Where there is no room for its text."""
        return f"XID {self.code}" if self.kind == XID and self.code else self.kind

    @property
    def judgement(self) -> Judgement:
        if self.kind == XID:
            return faults.judge_xid(self.code)
        usual = _JUDGEMENTS.get((self.kind, None), faults.NO_FAULT)
        return _JUDGEMENTS.get((self.kind, self.code), usual)

    @property
    def severity(self) -> Severity:
        return self.judgement.severity

    @property
    def is_fault(self) -> bool:
        """Something went wrong on a GPU or a host, if only through a program's mistake."""
        return self.severity > Severity.INFO

    @property
    def is_serious(self) -> bool:
        """It leaves a GPU or a host unfit for work."""
        return self.severity is Severity.CRITICAL


def still_unhealthy(events: Sequence[Event]) -> list[Event]:
    """The latest of each GPU. A host that was down says so again, unless it was put right."""
    latest: dict[str | None, Event] = {}
    for event in reversed(events):
        if event.kind == HOST_DOWN:
            break
        if event.kind in (UNHEALTHY, RECOVERED):
            latest.setdefault(event.gpu, event)
    return [it for it in latest.values() if it.kind == UNHEALTHY]


def standing_outage(events: Sequence[Event]) -> Event | None:
    """When the host went down, unless it has come back."""
    last = next((it for it in reversed(events) if it.kind in (HOST_DOWN, HOST_UP)), None)
    return last if last and last.kind == HOST_DOWN else None


def not_recovered(events: Sequence[Event]) -> list[Event]:
    """Without the serious errors that their GPU has since recovered from."""
    ends = {it.gpu: it.time for it in events if it.kind == RECOVERED}
    return [it for it in events if not (it.time < ends.get(it.gpu, 0) and it.is_serious)]


def lasting_errors(events: Sequence[Event], since: float) -> list[Event]:
    """What must outlive the samples around it: a GPU's last serious error of each sort."""
    errors = (it for it in not_recovered(events) if it.kind in (XID, ECC) and it.is_serious)
    last = {(it.gpu, it.kind, it.code): it for it in errors if it.time >= since - COUNTS_FOR_S}
    return [*still_unhealthy(events), *last.values()]


def checked_label_name(name: str) -> str:
    if not name.strip():
        raise GputuiError("a label needs some text")
    if len(name) > MAX_LABEL_LENGTH:
        raise GputuiError(f"a label takes at most {MAX_LABEL_LENGTH} characters")
    return storable(name.strip())
