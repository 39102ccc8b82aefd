"""The frame that holds process lists."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import islice, zip_longest
from operator import itemgetter
from typing import Any

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.fields import optional_microseconds, to_microseconds, without_empty
from gputui.gpd.frames.samples import offset_ms
from gputui.gpd.framing import (
    Kind,
    Malformed,
    OverLimit,
    deflate,
    frame,
    inflate,
    pack,
    unpack,
    unpack_around,
    unpack_item,
)
from gputui.model.processes import USAGE_KINDS, Page, Process, Snapshot, Usage, Workload

_PROCESS_FIELDS = (
    *("pid", "user", "command", "started", "group", "own", "doubt"),
    *("cores_allowed", "ram_allowed_mib", "parent"),
)
_INDEXED_PAGES = 256
"""A range is read at up to 240 moments."""
_NUMBERS = {int, type(None)}
_Decode = Callable[[list[Any]], list[Snapshot]]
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
        if not (place := bisect_right(times, moment)):
            return None
        return decode([unpack_item(entries[place - 1])])[0]
    except (Malformed, OverLimit):
        return None


@lru_cache(maxsize=_INDEXED_PAGES)
def _index(start: int, body: bytes) -> tuple[_Decode, Sequence[float], list[bytes]]:
    """The lists stay packed, in a twentieth of the room."""
    tables, lists = unpack_around(inflate(body), "lists")
    times = [_moment(start, after_ms) for after_ms, _ in lists]
    order = sorted(range(len(lists)), key=times.__getitem__)
    return _decoder(start, tables), array("d", sorted(times)), [lists[it][1] for it in order]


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


def _snapshots(start: int, body: dict[str, Any]) -> list[Snapshot]:
    found = _decoder(start, body)(get.required(body, "lists", list))
    return sorted(found, key=itemgetter(0))


def _time_of(start: int, entry: Any) -> float:
    if not (type(entry) is list and len(entry) >= 2 and type(entry[1]) is list):
        raise Malformed("a bad process list")
    return _moment(start, entry[0])


def _moment(start: int, after_ms: Any) -> float:
    if not (isinstance(after_ms, int) and 0 <= after_ms < 2**31):
        raise Malformed("a bad process list")
    return (start + after_ms * 1000) / 1e6


def _decoder(start: int, body: dict[str, Any]) -> _Decode:
    processes = dict(enumerate(map(decode_process, get.required(body, "processes", list))))
    keys = get.required(body, "gpus", list)
    gpus = {place: key for place, key in enumerate(keys) if isinstance(key, str)}

    def decode(entries: list[Any]) -> list[Snapshot]:
        times = [_time_of(start, it) for it in entries]
        usages = iter(_usages([row for it in entries for row in it[1]], processes, gpus))
        lists = (tuple(islice(usages, len(it[1]))) for it in entries)
        return list(map(Snapshot, times, lists))

    return decode


def _usages(rows: list[Any], processes: dict[int, Process], gpus: dict[int, str]) -> list[Usage]:
    """By column, at a third of the cost: a page is decoded whenever the cursor enters it."""
    if not rows:
        return []
    try:
        if not (sizes := set(map(len, rows))) <= {4, 8}:
            rows = [row[: 8 if len(row) >= 8 else 4] for row in rows]
        who, where, mib, load, *more = zip_longest(*rows)
        if min(sizes) < 4 or not _NUMBERS.issuperset(map(type, mib + load)):
            raise Malformed("a bad process row")
        owners = map(processes.__getitem__, who), map(gpus.__getitem__, where)
        more = _understood(*more) if more else [(None,) * len(rows)] * 4
        return list(map(_make, zip(*owners, mib, load, *more, strict=True)))
    except (LookupError, TypeError, ValueError) as error:
        raise Malformed("a bad process row") from error


def _understood(kinds: Sequence[Any], *loads: Sequence[Any]) -> list[Any]:
    """Version 1 leaves trailing items open, so what is not understood there is no damage."""
    return [
        [it if it in USAGE_KINDS else None for it in kinds],
        *([it if type(it) is int else None for it in column] for column in loads),
    ]
