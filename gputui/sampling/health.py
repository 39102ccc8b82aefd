"""Reads each GPU's health counters now and then, and tells what has changed."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import Protocol, runtime_checkable

from gputui import debug
from gputui.model import annotations
from gputui.model.annotations import Event
from gputui.model.health import COUNTERS, DECLINES, READ, Ailment, ailments
from gputui.model.samples import Points
from gputui.model.throttle import LOADED_FROM, WORKING_FROM
from gputui.sources.protocol import GpuSource, Unavailable
from gputui.units import format_duration

EVERY_S = 60.0
_AFTER_A_FAULT_S = 2.0
_FULL_FROM_TICK, _FULL_AFTER_S = 3, 2.5
"""The first frame, and `gputui status`, need two ticks. They wait only for the urgent counters."""
_QUIET_S = 600.0
"""A counter that keeps rising is told, and a temperature stored, no more often than this."""
_WORKS_AGAIN_AFTER_S = 60.0
_NEEDS = {
    annotations.RESET: "a reset",
    annotations.RESTART: "a reboot",
    annotations.REPAIR: "repair",
}
_ECC = {"ecc_corrected": annotations.CORRECTED, "ecc_uncorrected": annotations.UNCORRECTABLE}
_RISING = {*DECLINES, *_ECC, "remapped_rows", "retired_pages", "thermal_slowdown_s"}


@runtime_checkable
class HealthSource(Protocol):
    """A source that has health counters."""

    def read_health(self, *, in_full: bool) -> Mapping[str, float]:
        """Or at least those that say that the GPU is unfit for work. Raises `Unavailable`."""


class HealthWatch:
    """Of one GPU. `poll` runs on a worker thread, and the rest on the sampler's."""

    def __init__(self, source: GpuSource, *, in_full: bool) -> None:
        """Without `in_full`, only what says that the GPU is unfit for work is ever read."""
        self._source, self._wants_all = source, in_full
        self._began, self._ticks = time.monotonic(), 0
        self._due = -math.inf
        self._in_full = False
        self._answer: tuple[bool, Mapping[str, float]] | None = None
        self._values: dict[str, float] = {}
        self._read_at = -math.inf
        self._told: dict[tuple[str, str], float] = {}
        """When, by counter and kind of event."""
        self._announced: set[int | None] = set()
        """The sorts of ECC error that the driver has told of itself since the last reading."""
        self._ailment: Ailment | None = None
        self._fault: Event | None = None
        self._has_rested = False

    def is_due(self, monotonic: float) -> bool:
        """Called once a tick."""
        self._ticks += 1
        is_settled = self._ticks >= _FULL_FROM_TICK or monotonic - self._began > _FULL_AFTER_S
        if self._wants_all and is_settled and not self._in_full:
            self._in_full, self._due = True, -math.inf
        return monotonic >= self._due

    def poll(self) -> None:
        source, in_full = self._source, self._in_full
        try:
            values = source.read_health(in_full=in_full) if isinstance(source, HealthSource) else {}
        except Unavailable:
            return
        except Exception:  # One odd answer must not end the recording.
            debug.log("reading a GPU's health failed", traceback=True)
            self._due = time.monotonic() + EVERY_S
        else:
            self._answer = in_full, values

    def hear(self, event: Event) -> None:
        """One of the driver's own. The counters will have more to say about a fault."""
        if event.gpu == self._source.gpus[0].key and event.kind in annotations.GPU_ERRORS:
            if event.kind == annotations.ECC:
                self._announced.add(event.code)
            if event.is_serious:
                self._fault, self._has_rested = event, False
            if event.code != annotations.CORRECTED:
                self._due = min(self._due, time.monotonic() + _AFTER_A_FAULT_S)

    def news(self, now: float, load: float | None) -> Iterator[Event | Points]:
        answer, self._answer = self._answer, None
        if answer:
            in_full, values = answer
            if in_full == self._in_full:  # The GPUs drift apart, so that no tick reads them all.
                self._due = time.monotonic() + EVERY_S + self._source.gpus[0].index % 16
            yield from self._take(now, {**values, READ: 1} if in_full else values)
        if self._fault and load is not None:
            # A GPU that a fault has wedged may read as busy for ever.
            self._has_rested |= load < WORKING_FROM
            is_later = now - self._fault.time >= _WORKS_AGAIN_AFTER_S
            if self._has_rested and is_later and load >= LOADED_FROM and not self._ailment:
                yield self._recovered(now, "works again after its fault")

    def _take(self, now: float, values: Mapping[str, float]) -> Iterator[Event | Points]:
        gpu, before = self._source.gpus[0], dict(self._values)
        for id_, value in values.items():
            if value == before.get(id_) or (id_ == "temp_memory_c" and self._may_wait(now, value)):
                continue
            self._values[id_] = value
            yield Points(COUNTERS[id_], gpu.key, [now], [value])
            if id_ in before and (event := self._change(now, id_, before[id_], value)):
                self._fault = event if event.is_serious else self._fault
                yield event
        is_first, self._read_at = not before, now
        self._announced.clear()
        ailment, earlier = next(iter(ailments(self._values)), None), self._ailment
        self._ailment = ailment
        if ailment and ailment != earlier:
            why = f"{' after an earlier fault' * is_first}: {ailment.text}"
            text = f"needs {_NEEDS[ailment.need]}{why}"
            yield Event(now, annotations.UNHEALTHY, text, gpu.key, ailment.need)
        elif not ailment:
            was_reset = values.get("ecc_uncorrected", math.inf) < before.get("ecc_uncorrected", 0)
            if earlier or (was_reset and self._fault):
                yield self._recovered(now, "has been put right")

    def _recovered(self, now: float, text: str) -> Event:
        self._fault = None
        return Event(now, annotations.RECOVERED, text, self._source.gpus[0].key)

    def _may_wait(self, now: float, celsius: float) -> bool:
        limit = self._source.gpus[0].limits.get("temp_memory_max_c", math.inf)
        crosses = (celsius >= limit) != (self._values.get("temp_memory_c", 0) >= limit)
        return not (self._may_tell("temp_memory_c", "", now) or crosses)

    def _may_tell(self, id_: str, kind: str, now: float) -> bool:
        if is_time := now - self._told.get((id_, kind), -math.inf) >= _QUIET_S:
            self._told[id_, kind] = now
        return is_time

    def _change(self, now: float, id_: str, before: float, value: float) -> Event | None:
        key, metric, seconds = self._source.gpus[0].key, COUNTERS[id_], now - self._read_at
        rise = before - value if id_ == "nvlinks_up" else value - before
        if id_ not in _RISING or rise <= 0:
            return None
        code: int | None
        if (decline := DECLINES.get(id_)) and rise > decline.beyond * max(1, seconds / 60):
            kind, code = annotations.DEGRADED, decline.code
        elif id_ in _ECC:
            kind, code = annotations.ECC, _ECC[id_]
            if code in self._announced:
                return None
        else:
            kind, code = annotations.COUNTER, None
        within = f"within {format_duration(max(1, round(seconds)))}"
        if id_ == "nvlinks_up":
            text = f"NVLink down: {value:.0f} of its {before:.0f} links are left"
        elif metric.unit:
            text = f"{metric.name}: {format_duration(rise)} {within}"
        else:
            text = f"{metric.name}: {rise:,.0f} more {within}, {value:,.0f} in all"
        event = Event(now, kind, text, key, code)
        return event if event.is_serious or self._may_tell(id_, kind, now) else None
