"""What a sampler can be asked, through its socket or its stdin, and what it answers.

Each is a line of JSON. Its words stay as they are, since a recorder may outlive an upgrade.
This is apart from `protocol` because `gputui label` must not pay for importing dataclasses.
"""

import json
from typing import Any, NamedTuple, TypeVar, get_origin

from gputui.errors import GputuiError

Message = dict[str, Any]
Stamp = float | int | None
"""By the monotonic clock. None is the moment at which the request is read."""


class StartRecording(NamedTuple):
    plan: Message


class Confirm(NamedTuple):
    """The recording has really begun, and may replace an old one."""


class Stop(NamedTuple):
    """Answered with `Stopped`, once the file is complete."""


class Describe(NamedTuple):
    """Answered with `Description`."""


class Trace(NamedTuple):
    """Answered with `Tracing`. None changes nothing."""

    on: bool | None


class TakeStacks(NamedTuple):
    """Of that process's job. No time is for ever, and 0 stops. Not taken from the socket."""

    pid: int
    seconds: float | int | None = None
    host: int = 0


class AddEvent(NamedTuple):
    kind: str
    text: str


class Ended(NamedTuple):
    """A wrapper's word of how its command ended."""

    exit: Message
    """As GPD stores it."""
    at: Stamp = None


class PutLabel(NamedTuple):
    label: Message
    """As GPD stores it."""


class Mark(NamedTuple):
    id: str
    name: str
    at: Stamp = None
    rank: str | None = None


class BeginPhase(NamedTuple):
    id: str
    name: str
    at: Stamp = None
    rank: str | None = None
    typing_s: float = 0.0
    """How long after `at` its name was given."""


class EndPhase(NamedTuple):
    at: Stamp = None
    rank: str | None = None


class Begin(NamedTuple):
    id: str
    name: str
    at: Stamp = None
    outsider: int | None = None
    """The PID of a sender that is inside no recording."""


class End(NamedTuple):
    id: str
    at: Stamp = None


class Log(NamedTuple):
    values: Message
    at: Stamp = None
    outsider: int | None = None


class Flushed(NamedTuple):
    """The sender has nothing left to send."""

    lost: int = 0
    at: Stamp = None


class Stopped(NamedTuple):
    samples: int = 0


class Description(NamedTuple):
    role: str | None
    path: str | None


class Tracing(NamedTuple):
    on: bool


BlockRequest = Begin | End | Log | Flushed
"""What `gputui.label` and `gputui.log` send."""
Order = (
    StartRecording | Confirm | Stop | Describe | Trace | TakeStacks | AddEvent | Ended | PutLabel
)
Request = Order | Mark | BeginPhase | EndPhase | BlockRequest
Answer = Stopped | Description | Tracing
T = TypeVar("T", bound=Request | Answer)

REQUESTS: dict[str, type[Request]] = {
    "record": StartRecording,
    "confirm": Confirm,
    "stop": Stop,
    "describe": Describe,
    "trace": Trace,
    "stacks": TakeStacks,
    "event": AddEvent,
    "ended": Ended,
    "put": PutLabel,
    "mark": Mark,
    "phase": BeginPhase,
    "end_phase": EndPhase,
    "begin": Begin,
    "end": End,
    "log": Log,
    "flushed": Flushed,
}
_VERBS = {kind: verb for verb, kind in REQUESTS.items()}
_FIELDS: dict[type, list[tuple[str, Any, Any]]] = {
    kind: [
        (name, get_origin(hint) if hint is Message else hint, kind._field_defaults.get(name))
        for name, hint in kind.__annotations__.items()
    ]
    for kind in (*REQUESTS.values(), Stopped, Description, Tracing)
}
# Written out, since every microsecond of `gputui.label` is the user's.
BEGIN_LINE = '{"do":"begin","id":"%s","name":%s,"at":%.6f%s}\n'
END_LINE = '{"do":"end","id":"%s","at":%.6f}\n'
LOG_LINE = '{"do":"log","values":%s,"at":%.6f%s}\n'
FLUSHED_LINE = b'{"do":"flushed","lost":%d}\n'


def encode(request: Request) -> Message:
    return {"do": _VERBS[type(request)], **request._asdict()}


def as_line(message: Message | None) -> bytes:
    return json.dumps(message).encode() + b"\n"


def decode(message: Message) -> Request:
    verb = message.get("do")
    if not isinstance(verb, str) or verb not in REQUESTS:
        raise GputuiError(f"unknown request {verb!r:.40}; start the running gputui again")
    return build(REQUESTS[verb], message)


def build(kind: type[T], message: Message) -> T:
    """Fields that it does not know are for other releases."""
    values = []
    for name, hint, default in _FIELDS[kind]:
        if not isinstance(value := message.get(name, default), hint):
            raise GputuiError(f"malformed message: {name} is missing, or has the wrong type")
        values.append(value)
    return kind(*values)
