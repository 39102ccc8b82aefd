"""The frames that describe: the system, the layout of columns, labels and events."""

import re
import zlib
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.exits import decode_exit, exit_fields
from gputui.gpd.frames.fields import optional_microseconds, to_microseconds, without_empty
from gputui.gpd.framing import Kind, Malformed, OverLimit, compact_frame, frame, pack
from gputui.model.annotations import CORRECTED, ECC, UNCORRECTABLE, XID, Event, Label, LabelRemoval
from gputui.model.catalogue import BUILT_IN
from gputui.model.samples import Group, Layout
from gputui.model.system import AMD, INTEL, NVIDIA, ClockOffset, Gpu, System

MAX_HOSTS = 256
MAX_DEVICES = 512
MAX_COLUMNS = 16384
MAX_DECIMALS = 9
MAX_CPU_THREADS = 999_999
_VENDORS_BY_DRIVER = {"amdgpu": AMD, "radeon": AMD, "i915": INTEL, "xe": INTEL}
_text = partial(get.optional, kind=str)
_GPU_FIELDS: dict[str, Callable[[Any, str], Any]] = {
    "key": partial(get.required, kind=str),
    "index": partial(get.bounded, low=0, high=65535),
    "instance": partial(get.optional, kind=int),
    "name": partial(get.required, kind=str),
    "uuid": _text,
    "bus_id": _text,
    "limits": get.numbers,
    "details": get.texts,
    "missing": get.texts,
    "averaged": get.text_set,
    "vendor": _text,
    "driver": _text,
    "cuda_version": _text,
    "pci_id": _text,
    "integrated": get.flag,
    "licence_warning": _text,
    "estimates": get.texts,
}
"""Each is stored under its name in `Gpu`, and read back with this."""


def encode_system(system: System, host: int = 0) -> bytes:
    fields = {
        "name": system.host_name,
        "details": system.details,
        "gpus": list(map(_gpu_fields, system.gpus)),
        "gpu_problem": system.gpu_problem,
        "driver_broken": system.driver_broken,
        "remote": system.remote,
        "undated": not system.dated,
        "clock_offset": system.clock and to_microseconds(system.clock.seconds),
        "clock_error": system.clock and to_microseconds(system.clock.error),
        "cpu_threads": system.cpu_threads,
        "own_name": system.own_name,
    }
    return compact_frame(Kind.SYSTEM, without_empty(fields), host)


def decode_system(stored: dict[str, Any]) -> System:
    fields = _system_fields_in(get.texts(stored, "details")) | stored
    listed = get.required(fields, "gpus", list)
    check_device_count(len(listed))
    threads = get.optional(fields, "cpu_threads", int) or 0
    return System(
        host_name=get.optional(fields, "name", str),
        gpus=tuple({gpu.key: gpu for gpu in map(_gpu, listed)}.values()),
        details=get.texts(fields, "details"),
        gpu_problem=get.optional(fields, "gpu_problem", str),
        driver_broken=get.flag(fields, "driver_broken"),
        remote=get.flag(fields, "remote"),
        clock=_clock_offset(fields),
        dated=not get.flag(fields, "undated"),
        cpu_threads=threads if 0 < threads <= MAX_CPU_THREADS else None,
        own_name=get.optional(fields, "own_name", str),
    )


def _gpu(stored: Any) -> Gpu:
    fields = _gpu_fields_in(get.texts(stored, "details")) | stored
    return Gpu(**{name: read(fields, name) for name, read in _GPU_FIELDS.items()})


def _gpu_fields(gpu: Gpu) -> dict[str, Any]:
    fields = {name: getattr(gpu, name) for name in _GPU_FIELDS}
    return without_empty(fields | {"averaged": sorted(gpu.averaged) or None})


def _gpu_fields_in(details: dict[str, str]) -> dict[str, Any]:
    """Files of 0.1.0 have these facts only as text."""
    driver, licence = details.get("Driver"), details.get("Licence", "")
    estimated = (title for title in details if title.startswith("Estimated "))
    return {
        "vendor": NVIDIA if "CUDA" in details else _VENDORS_BY_DRIVER.get(driver or ""),
        "driver": driver,
        "cuda_version": details.get("CUDA"),
        "pci_id": details.get("PCI id"),
        "integrated": details.get("Kind") == "integrated",
        "licence_warning": licence if "unlicensed" in licence else None,
        "estimates": {title.removeprefix("Estimated "): details[title] for title in estimated},
    }


def _system_fields_in(details: dict[str, str]) -> dict[str, Any]:
    threads = details.get("CPU threads", "")
    return {
        "cpu_threads": int(threads) if threads.isdecimal() and len(threads) < 7 else None,
        "own_name": details.get("Calls itself"),
    }


def _clock_offset(fields: dict[str, Any]) -> ClockOffset | None:
    if (offset := get.optional(fields, "clock_offset", int)) is None:
        return None
    return ClockOffset(offset / 1e6, get.moment(fields, "clock_error"))


def check_device_count(count: int) -> None:
    if count > MAX_DEVICES:
        raise OverLimit(f"{count:,} devices are past the limit of {MAX_DEVICES}")


@lru_cache(maxsize=8)
def encode_layout(layout: Layout, host: int = 0) -> tuple[int, bytes]:
    """The layout's id and frame. The id follows from the content, so streams can be joined."""
    devices = list(dict.fromkeys(key for group in layout.groups for key in group.devices))
    metrics = [
        [
            group.metric,
            BUILT_IN[group.metric].unit if group.metric in BUILT_IN else group.unit,
            group.decimals,
            [devices.index(key) for key in group.devices],
        ]
        for group in layout.groups
    ]
    fields: dict[str, Any] = {"devices": devices, "metrics": metrics}
    fields["id"] = zlib.crc32(pack(fields))
    return fields["id"], frame(Kind.LAYOUT, fields, deflated=True, host=host)


def decode_layout(fields: dict[str, Any]) -> tuple[int, Layout]:
    devices = get.required(fields, "devices", list)
    check_device_count(len(devices))
    keys = {place: key for place, key in enumerate(devices) if isinstance(key, str)}
    groups = {}
    columns = 0
    for entry in get.required(fields, "metrics", list):
        match entry:
            case [str(metric), unit, int(decimals), [_, *_] as places, *_] if (
                0 <= decimals <= MAX_DECIMALS
                and metric not in groups
                and all(type(place) is int and place in keys for place in places)
            ):
                own_unit = unit if isinstance(unit, str) and metric not in BUILT_IN else ""
                holders = tuple(keys[place] for place in places)
                groups[metric] = Group(metric, decimals, holders, own_unit)
                columns += len(places)
            case _:
                raise Malformed("a bad metric entry")
        if columns > MAX_COLUMNS:
            raise OverLimit(f"a layout is past the limit of {MAX_COLUMNS:,} columns")
    if not groups:
        raise Malformed("an empty layout")
    return get.required(fields, "id", int), Layout(tuple(groups.values()))


def label_fields(change: Label | LabelRemoval) -> dict[str, Any]:
    if isinstance(change, LabelRemoval):
        return {"id": change.id, "removed": True}
    end = optional_microseconds(change.end)
    start = to_microseconds(change.start)
    return without_empty({"id": change.id, "name": change.name, "start": start, "end": end})


def encode_labels(changes: Iterable[Label | LabelRemoval]) -> bytes:
    return frame(Kind.LABELS, {"labels": list(map(label_fields, changes))}, deflated=True)


def decode_labels(fields: dict[str, Any]) -> list[Label | LabelRemoval]:
    return list(map(decode_label, get.required(fields, "labels", list)))


def decode_label(fields: dict[str, Any]) -> Label | LabelRemoval:
    id_ = get.required(fields, "id", str)
    if get.flag(fields, "removed"):
        return LabelRemoval(id_)
    start = get.moment(fields, "start")
    end = None if fields.get("end") is None else max(start, get.moment(fields, "end"))
    return Label(get.required(fields, "name", str), start, end, id_)


def encode_event(event: Event, host: int = 0) -> bytes:
    return frame(Kind.EVENT, event_fields(event), host=host)


def event_fields(event: Event) -> dict[str, Any]:
    time = to_microseconds(event.time)
    fields = {"time": time, "kind": event.kind, "text": event.text, "gpu": event.gpu}
    more = {"code": event.code, "exit": event.exit and exit_fields(event.exit)}
    return without_empty(fields | more)


def decode_event(fields: dict[str, Any]) -> Event:
    kind, text = get.required(fields, "kind", str), get.required(fields, "text", str)
    code, exit_ = get.optional(fields, "code", int), get.optional(fields, "exit", dict)
    return Event(
        get.moment(fields, "time"),
        kind,
        text,
        get.optional(fields, "gpu", str),
        _code_in_text(kind, text) if code is None else code,
        decode_exit(exit_) if exit_ else None,
    )


def _code_in_text(kind: str, text: str) -> int | None:
    """Release 0.1.0 stored only the words."""
    if kind == XID and (match := re.match(r"XID (\d{1,9})\b", text)):
        return int(match[1])
    codes = {"corrected ECC error": CORRECTED, "uncorrectable ECC error": UNCORRECTABLE}
    return codes.get(text) if kind == ECC else None
