"""The frames that hold labels and events."""

import re
from collections.abc import Iterable
from typing import Any

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.fields import to_microseconds, without_empty
from gputui.gpd.framing import Kind, frame
from gputui.model.annotations import CORRECTED, ECC, UNCORRECTABLE, XID, Event, Label, LabelRemoval


def label_fields(change: Label | LabelRemoval) -> dict[str, Any]:
    if isinstance(change, LabelRemoval):
        return {"id": change.id, "removed": True}
    end = None if change.end is None else to_microseconds(change.end)
    start = to_microseconds(change.start)
    return without_empty({"id": change.id, "name": change.name, "start": start, "end": end})


def encode_labels(changes: Iterable[Label | LabelRemoval]) -> bytes:
    return frame(Kind.LABELS, {"labels": list(map(label_fields, changes))}, deflated=True)


def decode_labels(fields: dict[str, Any]) -> list[Label | LabelRemoval]:
    return list(map(decode_label, get.required(fields, "labels", list)))


def decode_label(fields: dict[str, Any]) -> Label | LabelRemoval:
    id_ = get.required(fields, "id", str)
    if get.optional(fields, "removed", bool):
        return LabelRemoval(id_)
    start = get.moment(fields, "start")
    end = None if fields.get("end") is None else max(start, get.moment(fields, "end"))
    return Label(get.required(fields, "name", str), start, end, id_)


def encode_event(event: Event, host: int = 0) -> bytes:
    time = to_microseconds(event.time)
    fields = {"time": time, "kind": event.kind, "text": event.text, "gpu": event.gpu}
    return frame(Kind.EVENT, without_empty({**fields, "code": event.code}), host=host)


def decode_event(fields: dict[str, Any]) -> Event:
    kind, text = get.required(fields, "kind", str), get.required(fields, "text", str)
    code = get.optional(fields, "code", int)
    return Event(
        get.moment(fields, "time"),
        kind,
        text,
        get.optional(fields, "gpu", str),
        _code_in_text(kind, text) if code is None else code,
    )


def _code_in_text(kind: str, text: str) -> int | None:
    """Release 0.1.0 stored only the words."""
    if kind == XID and (match := re.match(r"XID (\d{1,9})\b", text)):
        return int(match[1])
    codes = {"corrected ECC error": CORRECTED, "uncorrectable ECC error": UNCORRECTABLE}
    return codes.get(text) if kind == ECC else None
