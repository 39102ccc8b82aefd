"""The health counters, and what their values and their rises mean.

They are sparse series, stored when they change, and no part of the catalogue: a mean or a graph of
one says nothing. A GPU that lacks one has no series.
"""

from collections.abc import Mapping
from typing import NamedTuple

from gputui.model.annotations import REPAIR, RESET, RESTART
from gputui.model.catalogue import HEALTH, Metric

READ = "health_read"
"""Tells a GPU that has no counters from one that was never asked for them."""
FABRIC_READY, FABRIC_WAITING, FABRIC_FAILED, FABRIC_LIMITED = range(4)

# fmt: off
_COUNTERS = (
    (READ, "Health read", "", "1 once all of the GPU's health counters have been asked for"),
    ("ecc_corrected", "Corrected ECC errors", "", "Corrected ECC errors since the last reset"),
    ("ecc_uncorrected", "Uncorrectable ECC errors", "",
     "Uncorrectable ECC errors since the last reset"),
    ("ecc_corrected_lifetime", "Corrected ECC errors ever", "",
     "Corrected ECC errors in the card's life"),
    ("ecc_uncorrected_lifetime", "Uncorrectable ECC errors ever", "",
     "Uncorrectable ECC errors in the card's life"),
    ("remapped_rows", "Remapped rows", "", "Memory rows that were replaced by spare ones"),
    ("remap_pending", "Remap pending", "", "1 while a memory row waits for a reset to be remapped"),
    ("remap_failed", "Remap failed", "", "1 if a memory row could ever not be remapped"),
    ("retired_pages", "Retired pages", "", "Memory pages that were taken out of use"),
    ("retirement_pending", "Retirement pending", "", "1 while a memory page waits to be retired"),
    ("retirement_failed", "Retirement failed", "", "1 if a bad memory page is still in use"),
    ("recovery_action", "Recovery action", "", "What the driver asks for, by NVML's number"),
    ("pcie_replays", "PCIe replays", "", "PCIe packets that had to be sent again"),
    ("nvlinks_up", "NVLinks up", "", "NVLinks that are active or asleep"),
    ("nvlink_errors", "NVLink errors", "", "Damaged packets, over all NVLinks"),
    ("nvlink_recoveries", "NVLink recoveries", "", "Times that an NVLink had to be trained again"),
    ("fabric_state", "Fabric", "", "The NVSwitch fabric: 0 ready, 1 waiting, 2 failed, 3 limited"),
    ("temp_memory_c", "Memory temperature", "°C", "Temperature of the GPU's memory"),
    ("thermal_slowdown_s", "Time slowed by the driver for heat", "s",
     "Time for which the driver lowered the clocks to stay cool"),
    ("overheated_s", "Time slowed by overheating", "s",
     "Time for which the hardware cut the clocks because of heat"),
    ("power_brake_s", "Time slowed by the power brake", "s",
     "Time for which the power supply had the clocks cut"),
)
# fmt: on
COUNTERS = {
    id_: Metric(id_, HEALTH, name, unit, 0, description, is_counter=True)
    for id_, name, unit, description in _COUNTERS
}
LEVELS = {READ, "recovery_action", "nvlinks_up", "fabric_state", "temp_memory_c"}
LEVELS |= {id_ for id_ in COUNTERS if id_.endswith(("_pending", "_failed"))}
"""Those that are states. The others are totals."""


class Ailment(NamedTuple):
    """A state that leaves a GPU unfit for work until something is done."""

    kind: str
    counter: str
    values: tuple[int, ...]
    need: int
    """The code of its `unhealthy` event."""
    text: str


_AILMENTS = (
    Ailment("remap", "remap_failed", (1,), REPAIR, "a bad memory row could not be remapped"),
    Ailment("retirement", "retirement_failed", (1,), REPAIR, "a bad memory page is still in use"),
    Ailment("recovery", "recovery_action", (2, 7), RESTART, "the driver asks for a reboot"),
    Ailment("remap", "remap_pending", (1,), RESET, "a memory row waits to be remapped"),
    Ailment("retirement", "retirement_pending", (1,), RESET, "a memory page waits to be retired"),
    Ailment("recovery", "recovery_action", (1, 4, 6), RESET, "the driver asks for a reset"),
    Ailment("fabric", "fabric_state", (FABRIC_FAILED,), RESET, "it could not join the fabric"),
)


def ailments(values: Mapping[str, float]) -> list[Ailment]:
    """The worst first."""
    return [it for it in _AILMENTS if values.get(it.counter) in it.values]


class Decline(NamedTuple):
    """A change in a counter that speaks of failing hardware."""

    code: int
    """That of its `degraded` event."""
    kind: str
    beyond: float
    """The rise a minute that is harmless."""
    advice: str


COOLING = "Check the fans and the airflow first"
POWER_SUPPLY = "Check the power supply and its cables first"
SEATING = "Reseat the card first"
DECLINES = {
    "pcie_replays": Decline(1, "pcie", 8, SEATING),
    "nvlink_errors": Decline(2, "nvlink", 6000, ""),
    "nvlink_recoveries": Decline(3, "nvlink", 0, ""),
    "nvlinks_up": Decline(4, "nvlink", 0, "Try a reset first"),
    "overheated_s": Decline(5, "heat", 0, COOLING),
    "power_brake_s": Decline(6, "power-brake", 0, POWER_SUPPLY),
    "ecc_corrected": Decline(7, "ecc", 1000, ""),
}
