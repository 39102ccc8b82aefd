"""Finds the AMD and Intel cards, and makes each a source of readings."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gputui.model.catalogue import BUILT_IN, PROCESSES, metrics_in
from gputui.model.plausibility import DeviceCheck
from gputui.model.samples import Readings
from gputui.model.system import AMD, INTEL, Gpu, State, estimate_details
from gputui.sources.drm import amd, intel
from gputui.sources.drm.clients import CardId, Clients
from gputui.sources.drm.scanner import FdScanner
from gputui.sources.drm.sensors import Reader, Sensors
from gputui.sources.files import sysfs
from gputui.sources.pci import device_name, read_uevent
from gputui.sources.protocol import Request, SlowReading, Unavailable
from gputui.sources.sleep import LOADS, Sleep

_SLOW = "fan_pct", "fan_rpm", "pcie_link_gen", "pcie_link_width"
_POLLED = "gpu_util_pct", "mem_util_pct", "power_w"
_ALWAYS = "gpu_util_pct", "sm_clock_mhz"
"""These are read even unasked, to tell that a card is idle and that it is there. Intel's load
cannot tell the latter: it is a rate, and so has no value at first."""
_NVIDIA_ONLY = metrics_in(("activity", "protocol", "links")).difference(_SLOW)
"""A card that has not been awake yet is taken to lack these."""
_NOT_REPORTED = "the driver does not report it for this GPU"
_VISIBLE = "the sum over the processes that this user may see"
_FROM_INTEL_CLIENTS = {
    "gpu_util_pct": _VISIBLE,
    "mem_used_mib": _VISIBLE,
    "dec_util_pct": f"that of the video engines, which also encode; {_VISIBLE}",
}
_FROM_AMD_CLIENTS = {"enc_util_pct": _VISIBLE, "dec_util_pct": _VISIBLE}
_LIMITED = {
    "temp_slowdown_c": "temp_c",
    "temp_memory_max_c": "temp_c",
    "sm_clock_max_mhz": "sm_clock_mhz",
    "mem_clock_max_mhz": "mem_clock_mhz",
}
_IDLE_BELOW_PCT = 2
_LOST_AFTER = 3
"""Readings in a row without any value. One alone is a reset, or a card falling asleep."""


class _Driver(NamedTuple):
    vendor: str
    find_sensors: Callable[[Path, str], Sensors]
    is_integrated: Callable[[Path, str], bool]
    usual_delay_s: float
    """After which it suspends an idle card."""
    load_rate: int
    """How often a second to read a figure of an instant. Intel has counters, and needs none."""


_DRIVERS = {
    "amdgpu": _Driver(AMD, amd.find_sensors, amd.is_integrated, 5, 5),
    "radeon": _Driver(AMD, amd.find_sensors, amd.is_integrated, 5, 5),
    "i915": _Driver(INTEL, intel.find_sensors, intel.is_integrated, 10, 0),
    "xe": _Driver(INTEL, intel.find_sensors, intel.is_integrated, 1, 0),
}


class Card:
    def __init__(
        self, folder: Path, index: int, card: CardId, scanner: FdScanner, request: Request
    ) -> None:
        self._folder, self._card, self._scanner, self._request = folder, card, scanner, request
        device = folder / "device"
        driver = _DRIVERS[card.driver]
        self._sleep = Sleep(device, driver.usual_delay_s, request)
        pci_id = read_uevent(device).get("PCI_ID", "")
        details = {"Driver": card.driver, "PCI id": pci_id}
        if integrated := driver.is_integrated(folder, card.driver):
            details["Kind"] = "integrated"
        self._gpu = Gpu(
            key=card.bus_id,
            index=index,
            name=device_name(device),
            bus_id=card.bus_id,
            details=details,
            missing={metric: _NOT_REPORTED for metric in BUILT_IN.gpu if metric in _NVIDIA_ONLY},
            vendor=driver.vendor,
            driver=card.driver,
            pci_id=pci_id or None,
            integrated=integrated,
        )
        self.gpus: tuple[Gpu, ...] = (self._gpu,)
        self._opened: _Readers | None = None
        self._silent_reads = 0
        self._has_rocm = False
        self.load_rate = driver.load_rate

    def read_load(self, interval: float) -> Mapping[str, float]:
        opened = self._opened
        if not (opened and self.load_rate) or self._sleep.is_resting:
            return {}
        return _read_all({m: read for m, read in opened.quick.items() if m in _POLLED})

    def read(self) -> Readings:
        if self._sleep.forbids_reading():
            self._opened = None  # No rate may reach across a sleep.
            return self._sleep.no_readings()
        opened = self._opened or self._open()
        values = _read_all(opened.quick)
        self._silent_reads = 0 if values or not opened.quick else self._silent_reads + 1
        if self._silent_reads:
            self._opened = None  # What it seemed to lack may be there next time.
        if self._silent_reads >= _LOST_AFTER:
            raise Unavailable(State.LOST)
        load = max(values.get(metric, 0) for metric in LOADS)
        at_rest = "gpu_util_pct" in values and load < _IDLE_BELOW_PCT
        self._sleep.note(self._gpu.key, idle=at_rest and not (self._has_rocm or opened.has_work))
        return {self._gpu.key: values}

    def read_slow(self) -> SlowReading:
        if (opened := self._opened) is None or self._sleep.forbids_reading():
            return SlowReading({}, ())
        values = _read_all(opened.slow)
        if opened.clients is None:
            return SlowReading({self._gpu.key: values}, ())
        usages, totals, self._has_rocm = opened.clients.read()
        opened.has_work = any(usage.gpu_util_pct for usage in usages)
        values |= {metric: totals[metric] for metric in opened.summed if metric in totals}
        return SlowReading({self._gpu.key: values}, usages)

    def read_health(self, *, in_full: bool) -> Mapping[str, float]:
        if self._opened is None or self._sleep.forbids_reading():
            raise Unavailable(State.ASLEEP)
        return amd.read_health(self._folder / "device") if self._card.driver == "amdgpu" else {}

    def _open(self) -> "_Readers":
        card, wanted = self._card, self._request.wanted
        if read_uevent(self._folder / "device").get("PCI_SLOT_NAME") != card.bus_id:
            raise Unavailable(State.LOST)
        sensors = _DRIVERS[card.driver].find_sensors(self._folder, card.driver)
        summed = _sums_in_place_of_sensors(sensors, card.driver)
        self.gpus = (self._described(sensors, summed),)
        readers = {m: read for m, read in sensors.readers.items() if m in wanted or m in _ALWAYS}
        clients = None
        if card.driver != "radeon" and any(it in wanted for it in (PROCESSES, *summed)):
            directory = self._request.directory
            clients = Clients(card, self._scanner, directory, integrated=sensors.integrated)
        self._opened = _Readers(readers, clients, summed)
        return self._opened

    def _described(self, sensors: Sensors, summed: Mapping[str, str]) -> Gpu:
        missing = {
            metric: sensors.missing.get(metric, _NOT_REPORTED)
            for metric in BUILT_IN.gpu
            if metric not in sensors.readers and metric not in summed
        }
        if self._card.driver == "radeon":
            missing[PROCESSES] = "the radeon driver does not list them"
        estimates = {**sensors.estimates, **summed}
        details = {**self._gpu.details, **sensors.details, **estimate_details(estimates)}
        return replace(
            self._gpu,
            limits={
                name: limit
                for name, limit in sensors.limits.items()
                if limit and limit > 0 and _is_possible(name, limit)
            },
            details={name: text for name, text in details.items() if text},
            missing=missing,
            estimates=estimates,
            # amdgpu does not say how long its period is, so its means may miss part of the time.
            averaged=frozenset(() if self.load_rate else sensors.readers.keys() & _POLLED),
        )


class _Readers:
    """What lasts until the card sleeps or is lost."""

    def __init__(
        self, readers: Mapping[str, Reader], clients: Clients | None, summed: Collection[str]
    ) -> None:
        self.quick = {metric: read for metric, read in readers.items() if metric not in _SLOW}
        self.slow = {metric: read for metric, read in readers.items() if metric in _SLOW}
        self.clients, self.summed = clients, summed
        self.has_work = False


def _sums_in_place_of_sensors(sensors: Sensors, driver: str) -> dict[str, str]:
    """The metrics that only the processes can tell, each with its caveat."""
    if driver == "radeon" or (driver == "amdgpu" and "dec_util_pct" in sensors.readers):
        return {}
    sums = _FROM_AMD_CLIENTS if driver == "amdgpu" else _FROM_INTEL_CLIENTS
    return {metric: how for metric, how in sums.items() if metric not in sensors.readers}


def _read_all(readers: Mapping[str, Reader]) -> dict[str, float]:
    return {metric: value for metric, read in readers.items() if (value := read()) is not None}


def _is_possible(name: str, limit: float) -> bool:
    """Firmware says with an absurd figure that it has none."""
    return name not in _LIMITED or bool(DeviceCheck(None).in_range(_LIMITED[name], limit))


def find_cards(first_index: int, request: Request) -> list[Card]:
    """Cards by bus id, which a reboot does not change, and then integrated GPUs. None is woken."""
    found: list[tuple[bool, str, str, Path]] = []
    nodes: dict[str, str] = {}
    for folder in (sysfs() / "class/drm").glob("card*"):
        uevent = read_uevent(folder / "device") if re.fullmatch(r"card\d+", folder.name) else {}
        if bus_id := uevent.get("PCI_SLOT_NAME"):
            nodes |= {node.name: bus_id for node in (folder, *folder.glob("device/drm/*"))}
            if (driver := uevent.get("DRIVER", "")) in _DRIVERS:
                integrated = _DRIVERS[driver].is_integrated(folder, driver)
                found.append((integrated, bus_id, driver, folder))
    scanner, cards = FdScanner(), []
    for index, (_, bus_id, driver, folder) in enumerate(sorted(found), first_index):
        foreign = {node for node, owner in nodes.items() if owner != bus_id}
        cards.append(Card(folder, index, CardId(bus_id, driver, foreign), scanner, request))
    return cards
