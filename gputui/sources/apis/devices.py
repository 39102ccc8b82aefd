"""A device as an API describes it, and the monitored GPU that it is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gputui.model.system import Gpu

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_BUS_ID = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}):([0-9a-f]{2})\.([0-7])")
_NUMBER = re.compile(r"(0x[0-9a-fA-F]{1,16}|0|[1-9][0-9]{0,19})(?!\S)")


class Heap(NamedTuple):
    size: int
    """In bytes."""
    on_device: bool


@dataclass(frozen=True)
class Device:
    name: str
    kind: str
    """`discrete`, `integrated`, `virtual`, `gpu`, `accelerator`, `cpu` or `other`."""
    platform: str | None
    api_version: str | None
    driver: str | None
    uuid: str | None
    bus_id: str | None
    pci_id: str | None
    compute_units: int | None
    heaps: Sequence[Heap]
    limits: dict[str, int]
    """By the API's own names."""

    @property
    def is_software(self) -> bool:
        return self.kind == "cpu"

    def among(self, gpus: Sequence[Gpu]) -> Gpu | None:
        """By the most exact id that tells. A name is no id: a machine has eight of one."""
        cards = [gpu for gpu in gpus if gpu.instance is None]
        by_uuid = [gpu for gpu in gpus if self.uuid and uuid_in(gpu.uuid) == self.uuid]
        if self.bus_id:
            others = [gpu for gpu in cards if bus_id_in(gpu.bus_id) == self.bus_id]
        else:
            others = [gpu for gpu in cards if (gpu.pci_id or "").lower() == self.pci_id]
        found = by_uuid or others
        return found[0] if len(found) == 1 and not self.is_software else None


def uuid_in(text: str | None) -> str | None:
    found = _UUID.search((text or "").lower())
    return found[0] if found and found[0].strip("0-") else None


def bus_id_in(text: str | None) -> str | None:
    found = _BUS_ID.search((text or "").lower())
    return bus_id(*(int(part, 16) for part in found.groups())) if found else None


def bus_id(*parts: int | None) -> str | None:
    """From the domain, bus, device and function."""
    known = [part for part in parts if part is not None]
    return "{:04x}:{:02x}:{:02x}.{:x}".format(*known) if len(known) == len(parts) else None


def number(text: str | None) -> int | None:
    """None too for the error that a tool prints in a value's place."""
    found = _NUMBER.match(text or "")
    return int(found[1], 0) if found else None


def numbers(fields: dict[str, str], names: Sequence[str]) -> dict[str, int]:
    return {name: value for name in names if (value := number(fields.get(name))) is not None}
