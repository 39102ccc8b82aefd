"""The frame that holds process lists."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

import msgpack

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.fields import optional_microseconds, to_microseconds, without_empty
from gputui.gpd.frames.samples import offset_ms
from gputui.gpd.framing import Kind, Malformed, OverLimit, deflate, frame, inflate, pack, unpack
from gputui.model.processes import USAGE_KINDS, Page, Process, Snapshot, Usage, Workload

_PROCESS_FIELDS = (
    *("pid", "user", "command", "started", "group", "own", "doubt"),
    *("cores_allowed", "ram_allowed_mib", "parent"),
)
_INDEXED_PAGES = 256
"""A range is read at up to 240 moments."""
_Decode = Callable[[Any], Snapshot]
_make = partial(tuple.__new__, Usage)
"""Half the cost of calling the class."""


def encode_page(snapshots: Sequence[Snapshot], host: int = 0) -> bytes:
    start = to_microseconds(snapshots[0].time)
    processes: dict[Process, int] = {}
    gpus: dict[str, int] = {}
    lists = [
        [
            offset_ms(snapshot.time, snapshots[0].time),
            [
                [
                    processes.setdefault(usage.process, len(processes)),
                    gpus.setdefault(usage.gpu, len(gpus)),
                    usage.mem_used_mib,
                    usage.gpu_util_pct,
                    *(usage[4:] if any(it is not None for it in usage[4:]) else ()),
                ]
                for usage in snapshot.usages
            ],
        ]
        for snapshot in snapshots
    ]
    body = {"processes": [process_fields(p) for p in processes], "gpus": [*gpus], "lists": lists}
    return frame(Kind.PROCESSES, {"start": start, "body": deflate(pack(body))}, host=host)


def decode_page(fields: dict[str, Any], on_damage: Callable[[], None]) -> Page:
    start = get.microseconds(fields, "start")
    body = get.required(fields, "body", bytes)

    def load() -> Sequence[Snapshot]:
        try:
            return _snapshots(start, unpack(inflate(body)))
        except (Malformed, OverLimit):
            on_damage()
            return ()

    return Page(start / 1e6, load, partial(_pick, start, body))


def _pick(start: int, body: bytes, moment: float) -> Snapshot | None:
    try:
        decode, times, entries = _index(start, body)
        place = bisect_right(times, moment)
        return decode(msgpack.unpackb(entries[place - 1], strict_map_key=False)) if place else None
    except (Malformed, OverLimit):
        return None


@lru_cache(maxsize=_INDEXED_PAGES)
def _index(start: int, body: bytes) -> tuple[_Decode, Sequence[float], list[bytes]]:
    """The lists stay packed, in a twentieth of the room."""
    fields = unpack(inflate(body))
    lists = sorted(
        ((_time_of(start, it), it) for it in get.required(fields, "lists", list)), key=itemgetter(0)
    )
    packer = msgpack.Packer()
    return (
        _decoder(start, fields),
        array("d", [time for time, _ in lists]),
        [packer.pack(it) for _, it in lists],
    )


def process_fields(process: Process) -> dict[str, Any]:
    started = optional_microseconds(process.started)
    stored = {**vars(process), "started": started, "group": process.group_name}
    return without_empty(
        {"doubt" if name == "warning" else name: it for name, it in stored.items()}
    )


def decode_workload(text: str | None) -> Workload | None:
    kind, _, id_ = (text or "").partition(" ")
    return Workload(kind, id_) if kind or id_ else None


def decode_process(fields: Any) -> Process:
    """Page after page names the same ones. As one object, they also compare at no cost."""
    try:
        return _process(*map(fields.get, _PROCESS_FIELDS))
    except (AttributeError, TypeError) as error:
        raise Malformed("a bad process") from error


@lru_cache(maxsize=1024, typed=True)
def _process(*values: Any) -> Process:
    fields = dict(zip(_PROCESS_FIELDS, values, strict=True))
    return Process(
        pid=get.required(fields, "pid", int),
        user=get.optional(fields, "user", str),
        command=get.optional(fields, "command", str),
        started=get.optional_moment(fields, "started"),
        group=decode_workload(get.optional(fields, "group", str)),
        own=get.flag(fields, "own"),
        warning=get.optional(fields, "doubt", str),
        cores_allowed=get.optional(fields, "cores_allowed", float),
        ram_allowed_mib=get.optional(fields, "ram_allowed_mib", int),
        parent=get.optional(fields, "parent", int),
    )


def _more(row: list[Any]) -> tuple[Any, ...]:
    """Version 1 leaves trailing items open, so what is not understood there is no damage."""
    if len(row) < 8:
        return None, None, None, None
    kind, memory, encoder, decoder = row[4:8]
    return (
        kind if kind in USAGE_KINDS else None,
        memory if type(memory) is int else None,
        encoder if type(encoder) is int else None,
        decoder if type(decoder) is int else None,
    )


def _snapshots(start: int, body: dict[str, Any]) -> list[Snapshot]:
    found = map(_decoder(start, body), get.required(body, "lists", list))
    return sorted(found, key=lambda shot: shot.time)


def _time_of(start: int, entry: Any) -> float:
    is_list = type(entry) is list and len(entry) >= 2 and type(entry[1]) is list
    if not (is_list and isinstance(entry[0], int) and 0 <= entry[0] < 2**31):
        raise Malformed("a bad process list")
    return (start + entry[0] * 1000) / 1e6


def _decoder(start: int, body: dict[str, Any]) -> _Decode:
    processes = dict(enumerate(map(decode_process, get.required(body, "processes", list))))
    keys = get.required(body, "gpus", list)
    gpus = {place: key for place, key in enumerate(keys) if isinstance(key, str)}

    def usages(rows: list[Any]) -> tuple[Usage, ...]:
        # A page is decoded whenever the cursor enters it, and a `match` would take twice as long.
        try:
            found = [
                _make((processes[row[0]], gpus[row[1]], row[2], row[3], *_more(row)))
                for row in rows
            ]
        except (LookupError, TypeError) as error:
            raise Malformed("a bad process row") from error
        if not {type(number) for usage in found for number in usage[2:4]} <= {int, type(None)}:
            raise Malformed("a bad process row")
        return tuple(found)

    return lambda entry: Snapshot(_time_of(start, entry), usages(entry[1]))
