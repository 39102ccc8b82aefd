"""The NVML calls behind the health counters."""

import ctypes
from collections.abc import Collection, Mapping
from typing import Any

import pynvml as nvml

from gputui.model import health
from gputui.sources.nvidia.calls import Handle, attempt, field_values

# Older bindings lack the names of several, so these are the numbers of nvml.h.
_URGENT = {
    "ecc_uncorrected": (4,),
    "retirement_pending": (31,),
    "remap_pending": (144,),
    "remap_failed": (145,),
    "recovery_action": (230,),
}
_FIELDS = {
    **_URGENT,
    "ecc_corrected": (3,),
    "ecc_corrected_lifetime": (5,),
    "ecc_uncorrected_lifetime": (6,),
    "retired_pages": (29, 30),
    "temp_memory_c": (82,),
    "pcie_replays": (94,),
    "remapped_rows": (142, 143),
    "thermal_slowdown_s": (269,),
    "overheated_s": (270,),
    "power_brake_s": (271,),
}
"""Each counter is the sum of its fields."""
_LINK_STATE = 165
_LINK_FIELDS = {"nvlink_errors": (163, 208), "nvlink_recoveries": (162, 215)}
"""The field up to Hopper, and that from Blackwell on."""
_MOST_LINKS = 36
_NO_FABRIC, _FABRIC_JOINED = 0, 3
_FABRIC_SUMMARIES = {2: health.FABRIC_FAILED, 3: health.FABRIC_LIMITED}


class _FabricInfo(ctypes.Structure):
    """Version 3. Version 2 ends before `summary`, and is all that older bindings have."""

    _fields_ = (
        ("version", ctypes.c_uint),
        ("cluster", ctypes.c_ubyte * 16),
        ("status", ctypes.c_uint),
        ("clique", ctypes.c_uint),
        ("state", ctypes.c_ubyte),
        ("mask", ctypes.c_uint),
        ("summary", ctypes.c_ubyte),
    )


_FABRIC_VERSIONS = 0x03000028, 0x02000024


class HealthReader:
    def __init__(self, gpu: Handle, *, in_mig_mode: bool) -> None:
        self._gpu = gpu
        self._links: list[int] | None = [] if in_mig_mode else None  # MIG switches them off.

    def read(self, *, in_full: bool) -> dict[str, float]:
        """Otherwise only what says that the GPU is unfit for work."""
        values = self._sums(_FIELDS if in_full else _URGENT)
        if not values.get("temp_memory_c"):  # Some cards without the sensor answer 0.
            values.pop("temp_memory_c", None)
        values |= {id_: round(it / 1e9, 3) for id_, it in values.items() if id_.endswith("_s")}
        return values | self._read_links() | self._read_fabric() if in_full else values

    def _sums(self, wanted: Mapping[str, Collection[int]]) -> dict[str, float]:
        known = field_values(self._gpu, [(it, 0) for fields in wanted.values() for it in fields])
        return {
            id_: sum(known[it, 0] for it in fields)
            for id_, fields in wanted.items()
            if all((it, 0) in known for it in fields)
        }

    def _read_links(self) -> dict[str, float]:
        if self._links is None:
            self._links = [it for it in range(_MOST_LINKS) if self._state(it) is not None]
        if not (links := self._links):
            return {}
        asked = _LINK_STATE, *(field for fields in _LINK_FIELDS.values() for field in fields)
        known = field_values(self._gpu, [(field, link) for field in asked for link in links])
        # The field tells a link that sleeps from one that is down.
        states = [known.get((_LINK_STATE, it)) or self._state(it) for it in links]
        values: dict[str, float] = {} if None in states else {"nvlinks_up": sum(map(bool, states))}
        for id_, fields in _LINK_FIELDS.items():
            if counts := [count for (field, _), count in known.items() if field in fields]:
                values[id_] = sum(counts)
        return values

    def _state(self, link: int) -> Any:
        return attempt(nvml.nvmlDeviceGetNvLinkState, self._gpu, link)

    def _read_fabric(self) -> dict[str, float]:
        for version in _FABRIC_VERSIONS:
            info = _FabricInfo(version)
            if attempt(nvml.nvmlDeviceGetGpuFabricInfoV, self._gpu, ctypes.byref(info)) is None:
                continue
            if info.state == _NO_FABRIC or info.status == nvml.NVML_ERROR_NOT_SUPPORTED:
                break
            if info.state != _FABRIC_JOINED:
                return {"fabric_state": health.FABRIC_WAITING}
            summary = _FABRIC_SUMMARIES.get(info.summary, health.FABRIC_READY)
            return {"fabric_state": health.FABRIC_FAILED if info.status else summary}
        return {}
