"""The XIDs in Linux's kernel log, which reaches back to before gputui started."""

import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from gputui.model.annotations import XID, Event
from gputui.model.faults import xid_text
from gputui.model.system import Gpu
from gputui.sources.files import procfs

# Only the kernel's own messages have a priority below 8.
_XID = re.compile(
    rb"^[0-7],\d+,(\d+),[^;\n]*;NVRM: Xid \((?:PCI:)?([\da-f]+:[\da-f]+:[\da-f]+)[.\d]*\): (\d+),",
    re.MULTILINE | re.IGNORECASE,
)


def logged_xids() -> list[Event]:
    """Each has its GPU's bus id for a key. Raises `OSError`."""
    booted = time.time() - time.monotonic()
    return [
        Event(booted + int(micros) / 1e6, XID, xid_text(int(code)), bus_id.decode(), int(code))
        for micros, bus_id, code in _XID.findall(b"".join(_records()))
    ]


def with_keys(xids: Sequence[Event], gpus: Sequence[Gpu]) -> list[Event]:
    """One of a GPU that is not among `gpus` keeps its bus id."""
    keys = {_slot(gpu.bus_id): gpu.key for gpu in gpus if gpu.bus_id}
    return [replace(it, gpu=keys.get(_slot(it.gpu or ""), it.gpu)) for it in xids]


def _slot(bus_id: str) -> tuple[str, ...]:
    """NVML and the kernel pad and capitalise it differently."""
    return tuple(part.lstrip("0") for part in bus_id.lower().partition(".")[0].split(":"))


def _records() -> Iterator[bytes]:
    if sys.platform != "linux":
        raise OSError("only Linux has one")
    log = os.open(procfs() / "self/root/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    try:
        with suppress(BlockingIOError):  # The end of the log.
            while True:
                with suppress(BrokenPipeError):  # Records were overwritten meanwhile.
                    if not (record := os.read(log, 1 << 13)):
                        return
                    yield record
    finally:
        os.close(log)
