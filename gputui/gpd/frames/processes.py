"""The frame that holds process lists."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.fields import optional_microseconds, to_microseconds, without_empty
from gputui.gpd.frames.samples import offset_ms
from gputui.gpd.framing import Kind, Malformed, OverLimit, deflate, frame, inflate, pack, unpack
from gputui.model.processes import USAGE_KINDS, Page, Process, Snapshot, Usage, Workload

_PROCESS_FIELDS = (
    *("pid", "user", "command", "started", "group", "own", "doubt"),
    *("cores_allowed", "ram_allowed_mib", "parent"),
)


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

    return Page(start / 1e6, load)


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


def _more(row: list[Any]) -> list[Any]:
    """Version 1 leaves trailing items open, so what is not understood there is no damage."""
    if len(row) < 8:
        return []
    loads = (it if type(it) is int else None for it in row[5:8])
    return [row[4] if row[4] in USAGE_KINDS else None, *loads]


def _snapshots(start: int, body: dict[str, Any]) -> list[Snapshot]:
    processes = dict(enumerate(map(decode_process, get.required(body, "processes", list))))
    keys = get.required(body, "gpus", list)
    gpus = {place: key for place, key in enumerate(keys) if isinstance(key, str)}

    def usages(rows: list[Any]) -> tuple[Usage, ...]:
        # A page is decoded whenever the cursor enters it, and a `match` would take twice as long.
        try:
            found = [
                Usage(processes[row[0]], gpus[row[1]], row[2], row[3], *_more(row)) for row in rows
            ]
        except (LookupError, TypeError) as error:
            raise Malformed("a bad process row") from error
        if not {type(number) for usage in found for number in usage[2:4]} <= {int, type(None)}:
            raise Malformed("a bad process row")
        return tuple(found)

    def snapshot(entry: Any) -> Snapshot:
        match entry:
            case [int(after_ms), list(rows), *_] if 0 <= after_ms < 2**31:
                return Snapshot((start + after_ms * 1000) / 1e6, usages(rows))
        raise Malformed("a bad process list")

    return sorted(map(snapshot, get.required(body, "lists", list)), key=lambda shot: shot.time)
