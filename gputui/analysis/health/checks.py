"""The checks of a GPU that answers, on its counters and its last samples."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gputui.analysis.health.problems import Problem
from gputui.analysis.occupancy import HELD, occupancy
from gputui.model import faults, health, throttle
from gputui.model.annotations import UNHEALTHY, Event
from gputui.model.catalogue import PROCESSES
from gputui.model.faults import Action, Blame, Judgement, Severity
from gputui.model.samples import Readings
from gputui.model.system import CONTAINER, DRIVER_MODEL, GUESTS, Gpu
from gputui.model.timeline import Span, Timeline
from gputui.text import count
from gputui.units import format_duration, format_mib

SLOW_READING = "pcie_link_gen"
"""It is read with the processes, so without it, an empty list of those may only be late."""
_LATELY_S = 60.0
_MANY_RETIRED_PAGES = 60
_ORPHANED_FROM_MIB, _FREED_WITHIN_S = 1024, 10.0
_DRAINING = 3, 5
"""The recovery actions that concern only traffic between GPUs."""
_WORTH_A_RESET = faults.WEARING._replace(action=Action.RESET_GPU)
_LEFT_BEHIND = Judgement(Severity.WARNING, Blame.PROGRAM, Action.RESET_GPU)


class Unchecked(Exception):
    """With why."""


class Subject(NamedTuple):
    timeline: Timeline
    gpu: Gpu
    row: int
    readings: Readings
    counters: Mapping[str, Mapping[str, float]]
    """Of all GPUs."""
    recent: Span

    @property
    def own(self) -> Mapping[str, float]:
        return self.counters[self.gpu.key]

    @property
    def values(self) -> Mapping[str, float]:
        return self.readings.get(self.gpu.key, {})

    def require(self, *ids: str) -> None:
        """Any one of those counters."""
        if self.own.keys().isdisjoint(ids):
            was_asked = health.READ in self.own
            raise Unchecked("this GPU or driver has none" if was_asked else "not recorded")

    def reading(self, metric: str) -> float:
        if metric not in self.values:
            raise Unchecked(self.gpu.missing.get(metric, "not recorded"))
        return self.values[metric]

    def lately(self, metric: str) -> "np.ndarray[tuple[int], np.dtype[np.float32]]":
        now = float(self.timeline.times[self.row])
        rows = self.timeline.rows(Span(now - _LATELY_S, now))
        return self.timeline.values(self.gpu.key, metric)[rows]

    def ailments(self, *kinds: str) -> Iterator[Problem]:
        for it in health.ailments(self.own):
            if it.kind in kinds:
                yield Problem.of(it.kind, it.text, Event(0, UNHEALTHY, "", code=it.need).judgement)


def _ecc(it: Subject) -> Iterator[Problem]:
    """The totals of a card's life are old news: bad memory is replaced at a reset."""
    it.require("ecc_uncorrected", "ecc_corrected")
    if errors := int(it.own.get("ecc_uncorrected", 0)):
        text = f"{count(errors, 'uncorrectable ECC error')} since the GPU was last reset"
        yield Problem.of("ecc", text, _WORTH_A_RESET)


def _spare_memory(it: Subject) -> Iterator[Problem]:
    it.require("remap_pending", "retirement_pending")
    yield from it.ailments("remap", "retirement")
    if it.gpu.is_nvidia and (pages := it.own.get("retired_pages", 0)) >= _MANY_RETIRED_PAGES:
        text = f"{pages:.0f} memory pages are retired, and hardly any more can be"
        yield Problem.of("retirement", text, faults.WEARING)


def _recovery(it: Subject) -> Iterator[Problem]:
    it.require("recovery_action")
    yield from it.ailments("recovery")
    if it.own["recovery_action"] in _DRAINING:
        text = "the driver asks that traffic between GPUs be stopped"
        yield Problem.of("recovery", text, faults.WEARING._replace(action=Action.RESTART_JOB))


def _pcie_link(it: Subject) -> Iterator[Problem]:
    """An idle GPU may lower its link, so the best of the last minute counts."""
    limits = it.gpu.limits
    it.reading("pcie_link_width")
    if "pcie_link_width_max" not in limits:
        raise Unchecked("its full width is not known")
    full = min(limits["pcie_link_width_max"], limits.get("pcie_slot_width", np.inf))
    width, generation = (np.fmax.reduce(it.lately(f"pcie_link_{id_}")) for id_ in ("width", "gen"))
    # A board one generation older than its card is common, and virtual machines hide which it is.
    is_slow = generation < limits.get("pcie_link_gen_max", 0) - 1
    if not (width < full or is_slow):
        return
    if not it.lately("gpu_util_pct")[-2:].min() >= throttle.LOADED_FROM:
        raise Unchecked("a GPU without load may lower its link")
    if width < full:
        text = f"the PCIe link has {width:.0f} of its {full:.0f} lanes"
    else:
        text = f"the PCIe link runs at gen {generation:.0f}, of {limits['pcie_link_gen_max']:.0f}"
    if "pcie_slot_width" in limits or "ecc_corrected" in it.own:
        yield Problem.of("pcie", text, faults.WEARING, advice=health.SEATING)
    else:  # A desktop's or a laptop's card.
        yield Problem.of("pcie", f"{text}, which may be all that its slot has", faults.PUT_RIGHT)


def _pcie_replays(it: Subject) -> Iterator[Problem]:
    """Only a rise matters, and that is an event."""
    it.require("pcie_replays")
    yield from ()


def _nvlink(it: Subject) -> Iterator[Problem]:
    """Links may be off by design, so only a twin with more of them shows that one is down."""
    it.require("nvlinks_up")
    twins = (gpu for gpu in it.timeline.system.gpus if gpu.name == it.gpu.name)
    most = max(it.counters.get(gpu.key, {}).get("nvlinks_up", 0) for gpu in twins)
    if 0 < (up := it.own["nvlinks_up"]) < most:
        text = f"{up:.0f} NVLinks are up, where other GPUs of this model have {most:.0f}"
        yield Problem.of("nvlink", text, _WORTH_A_RESET)


def _fabric(it: Subject) -> Iterator[Problem]:
    it.require("fabric_state")
    yield from it.ailments("fabric")
    if it.own["fabric_state"] == health.FABRIC_WAITING:
        waiting = Judgement(Severity.WARNING, Blame.DRIVER, Action.RESTART_MACHINE)
        text = "it has not joined the NVSwitch fabric, without which CUDA does not start"
        yield Problem.of("fabric", text, waiting, advice="See first whether Fabric Manager runs")
    elif it.own["fabric_state"] == health.FABRIC_LIMITED:
        yield Problem.of("fabric", "the NVSwitch fabric has lost bandwidth", faults.WEARING)


def _too_hot(part: str, celsius: float, limit: float | None) -> Iterator[Problem]:
    if limit is None:
        raise Unchecked("its limit is not known")
    if celsius >= limit:
        text = f"the {part} is at {celsius:.0f} °C, and slows down from {limit:.0f} °C"
        yield Problem.of("temperature", text, faults.WEARING, advice=health.COOLING)


def _temperature(it: Subject) -> Iterator[Problem]:
    _, limit = throttle.first_slowdown(it.gpu) or ("", None)
    yield from _too_hot("GPU", it.reading("temp_c"), limit)


def _memory_temperature(it: Subject) -> Iterator[Problem]:
    it.require("temp_memory_c")
    yield from _too_hot("memory", it.own["temp_memory_c"], it.gpu.limits.get("temp_memory_max_c"))


def _slowdowns(it: Subject) -> Iterator[Problem]:
    """The time that the hardware's own brakes took is told by events."""
    if "throttle" not in it.values:
        it.require("overheated_s")
    # Idle cards flag these for no reason.
    is_working = it.values.get("gpu_util_pct", 0) >= throttle.WORKING_FROM
    bits = int(it.values.get("throttle", 0)) * is_working
    if bits & throttle.HARDWARE_THERMAL:
        text = "it is overheating, and has cut its clocks"
        yield Problem.of("heat", text, faults.WEARING, advice=health.COOLING)
    if bits & throttle.POWER_BRAKE:
        text = "the power supply has had its clocks cut"
        yield Problem.of("power-brake", text, faults.WEARING, advice=health.POWER_SUPPLY)
    if (lost := it.timeline.health.rise(it.gpu.key, "thermal_slowdown_s", *it.recent)) >= 1:
        text = f"the driver lowered its clocks for {format_duration(lost)} to stay cool"
        yield Problem.of("heat", text, faults.PUT_RIGHT)


def _orphaned_memory(it: Subject) -> Iterator[Problem]:
    gpu, timeline, used = it.gpu, it.timeline, it.reading("mem_used_mib")
    now = float(timeline.times[it.row])
    listed = timeline.processes.at(now)
    if listed is None or PROCESSES in gpu.missing:
        raise Unchecked(gpu.missing.get(PROCESSES, "not recorded"))
    keys = timeline.system.keys_of(gpu)
    earlier = timeline.processes.at(now - _FREED_WITHIN_S) or ()
    if used < _ORPHANED_FROM_MIB or any(usage.gpu in keys for usage in (*listed, *earlier)):
        return
    it.reading(SLOW_READING)
    is_hidden = CONTAINER in timeline.system.details or gpu.details.keys() & {DRIVER_MODEL, GUESTS}
    is_idle = occupancy(timeline, gpu, it.row, it.readings).state == HELD
    if is_hidden or not (gpu.is_nvidia and is_idle):
        raise Unchecked(f"{format_mib(used)} may belong to processes that cannot be seen from here")
    text = f"{format_mib(used)} of memory is in use, and no process is listed"
    advice = "First end what `fuser -v /dev/nvidia*` finds"
    yield Problem.of("orphaned-memory", text, _LEFT_BEHIND, advice=advice)


CHECKS: dict[str, tuple[Callable[[Subject], Iterator[Problem]], tuple[str, ...]]] = {
    "ECC errors": (_ecc, ("ecc",)),
    "spare memory": (_spare_memory, ()),
    "recovery action": (_recovery, ()),
    "PCIe link": (_pcie_link, ()),
    "PCIe replays": (_pcie_replays, ("pcie",)),
    "NVLink": (_nvlink, ("nvlink",)),
    "fabric": (_fabric, ()),
    "temperature": (_temperature, ()),
    "memory temperature": (_memory_temperature, ()),
    "slowdowns": (_slowdowns, ("heat", "power-brake")),
    "orphaned memory": (_orphaned_memory, ()),
}
"""By name, each with the kinds of problem by which events also fail it."""
