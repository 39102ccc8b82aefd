"""The part of an event that says how a process ended."""

from typing import Any

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.fields import optional_microseconds, without_empty
from gputui.model.exits import Exit, Uncaught


def exit_fields(exit_: Exit) -> dict[str, Any]:
    started = optional_microseconds(exit_.started)
    exception = exit_.exception and without_empty(vars(exit_.exception))
    return without_empty({**vars(exit_), "started": started, "exception": exception})


def decode_exit(fields: dict[str, Any]) -> Exit:
    exception = get.optional(fields, "exception", dict)
    return Exit(
        pid=get.required(fields, "pid", int),
        started=get.optional_moment(fields, "started"),
        name=get.optional(fields, "name", str),
        status=get.optional(fields, "status", int),
        signal=get.optional(fields, "signal", int),
        signal_name=get.optional(fields, "signal_name", str),
        exception=decode_uncaught(exception) if exception else None,
        oom_killer=get.optional(fields, "oom_killer", str),
        own=get.flag(fields, "own"),
        job=get.optional(fields, "job", str),
        user=get.optional(fields, "user", str),
    )


def decode_uncaught(fields: dict[str, Any]) -> Uncaught:
    return Uncaught(
        type=get.required(fields, "type", str),
        message=get.optional(fields, "message", str),
        file=get.optional(fields, "file", str),
        line=get.optional(fields, "line", int),
        function=get.optional(fields, "function", str),
        source=get.optional(fields, "source", str),
        rank=get.optional(fields, "rank", int),
        out_of=get.optional(fields, "out_of", str),
    )
