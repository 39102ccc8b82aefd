"""Applies the rules of `plausibility` to blocks, a metric at a time and on first use."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.model.annotations import Event
from gputui.model.blocks import HALF_TICK, Block, Values, all_columns, joined
from gputui.model.catalogue import BUILT_IN
from gputui.model.plausibility import (
    ACTIVITY,
    DISTRUST_S,
    IMPLAUSIBLE,
    RULES,
    STUCK,
    DeviceCheck,
    Memory,
    Rule,
    told,
)
from gputui.model.sample_log import SMALL_BLOCK_ROWS
from gputui.model.system import Gpu
from gputui.model.timeline import Timeline

Devices = tuple[str, ...]
_JOIN_BLOCKS = 128
_RULES_OF = {metric: [rule for rule in RULES if metric in rule.metrics] for metric in BUILT_IN}


class _ArrayCheck(DeviceCheck):
    """Of devices that are judged alike. A value is an array with a row for each."""

    def ever(self, holds: Any) -> bool:
        return bool(holds.any())

    def age(self) -> Any:
        return self.time - self.memory.setdefault("began", self.time[0])

    def last_time(self, name: str, holds: Any) -> Any:
        before = self.memory.get(name, -math.inf)
        times = np.maximum.accumulate(np.where(holds, self.time, before), axis=1)
        self.memory[name] = times[:, -1:].copy()
        return times


class _Outcome(NamedTuple):
    """Of one rule in one block."""

    broken: dict[str, NDArray[np.bool_]]
    memories: dict[Devices, Memory]


class BlockChecker:
    """Of one machine's blocks, in order of time. It warns once for each GPU and metric."""

    def __init__(self, gpus: Callable[[], Sequence[Gpu]], warn: Callable[[str], None]) -> None:
        self._gpus, self._warn = gpus, warn
        self._blocks: list[Block] = []
        self._outcomes: dict[tuple[Rule, int], _Outcome] = {}
        self._told: dict[tuple[str | None, str, int | None], Event] = {}
        self._stored: Callable[[int, int, int], Values]
        self._stored = lru_cache(maxsize=8)(lambda n, *place: self._blocks[n].columns(*place))
        self._alike = lru_cache(maxsize=64)(self._find_alike)

    def checked(self, blocks: Sequence[Block]) -> list[Block]:
        """The same samples, with the impossible readings missing."""
        first = len(self._blocks)
        self._blocks += _small_ones_joined(blocks)
        numbered = enumerate(self._blocks[first:], first)
        return [_CheckedBlock(block, partial(self._columns, number)) for number, block in numbered]

    def proofs(self) -> list[Event]:
        """Of broken counters, in the blocks that have been read."""
        return [event for event in self._told.values() if event.code]

    def _find_alike(self, devices: Devices) -> list[tuple[DeviceCheck, Devices]]:
        kinds: dict[object, tuple[DeviceCheck, list[str]]] = {}
        for device in devices:
            check = DeviceCheck(self._gpu(device))
            kinds.setdefault((check.averaged, id(check.ranges)), (check, []))[1].append(device)
        return [(check, tuple(members)) for check, members in kinds.values()]

    def _columns(self, number: int, first: int, stop: int) -> Values:
        values = self._stored(number, first, stop).copy()
        for metric, (start, devices) in self._blocks[number].layout.places.items():
            if start < stop and first < start + len(devices) and metric in BUILT_IN:
                devices = devices[max(0, first - start) : stop - start]
                lanes = values[max(0, start - first) :][: len(devices)]
                for rule in _RULES_OF[metric]:
                    for device, broken in self._outcome(rule, number).broken.items():
                        if device in devices:
                            lanes[devices.index(device), broken] = np.nan
                self._keep_in_range(metric, devices, lanes)
        return values

    def _keep_in_range(self, metric: str, devices: Devices, lanes: Values) -> None:
        ends = float(np.fmin.reduce(lanes, None)), float(np.fmax.reduce(lanes, None))
        for check, members in self._alike(devices):
            if math.isnan(ends[0]) or all(check.in_range(metric, end) for end in ends):
                continue
            for device in members:
                lane = lanes[devices.index(device)]
                if (out := ~check.in_range(metric, lane) & ~np.isnan(lane)).any():
                    reason = check.range_reason(metric, float(lane[out][0]))
                    self._tell(metric, Event(0, IMPLAUSIBLE, reason, device))
                    lane[out] = np.nan

    def _outcome(self, rule: Rule, number: int) -> _Outcome:
        """Rules remember earlier samples. Read out of order, one block of those has to do."""
        if (outcome := self._outcomes.get((rule, number))) is None:
            before = self._outcomes.get((rule, number - 1))
            if before is None and number:
                before = self._apply(rule, number - 1, {})
            outcome = self._apply(rule, number, before.memories if before else {})
            self._outcomes[rule, number] = outcome
            for device, broken in outcome.broken.items():
                row = int(broken.argmax())
                reason = rule.reason(partial(self._one, number, device, row))
                time = float(self._blocks[number].times[row])
                self._tell(rule.metrics[0], Event(time, IMPLAUSIBLE, reason, device, rule.code))
        return outcome

    def _apply(self, rule: Rule, number: int, memories: dict[Devices, Memory]) -> _Outcome:
        block, outcome = self._blocks[number], _Outcome({}, {})
        for _, devices in self._alike(block.layout.places.get(rule.metrics[0], (0, ()))[1]):
            check = _ArrayCheck(self._gpu(devices[0]))
            check.time, check.interval = block.times, block.interval
            check.memory.update(memories.get(devices, {}))
            broken = rule.is_broken(check, partial(self._read, number, devices))
            outcome.memories[devices] = check.memory
            if np.any(broken):
                lanes = zip(devices, broken, strict=True)
                outcome.broken.update((device, lane) for device, lane in lanes if lane.any())
        return outcome

    def _read(self, number: int, devices: Devices, metric: str) -> Values:
        block = self._blocks[number]
        first, holders = block.layout.places.get(metric, (0, ()))
        if holders == devices:
            return self._stored(number, first, first + len(holders))
        values = np.full((len(devices), len(block.times)), np.nan, np.float32)
        for lane, device in enumerate(devices):
            if device in holders:
                values[lane] = self._read(number, holders, metric)[holders.index(device)]
        return values

    def _one(self, number: int, device: str, row: int, metric: str) -> float:
        return float(self._read(number, (device,), metric)[0, row])

    def _gpu(self, device: str | None) -> Gpu | None:
        return next((gpu for gpu in self._gpus() if gpu.key == device), None)

    def _tell(self, metric: str, event: Event) -> None:
        if self._told.setdefault((event.gpu, metric, event.code), event) is event:
            gpu = self._gpu(event.gpu)
            self._warn(told(f"GPU {gpu.tag}: {event.text}" if gpu else event.text))


class _CheckedBlock:
    def __init__(self, block: Block, columns: Callable[..., Values]) -> None:
        self.layout, self.interval, self.times = block.layout, block.interval, block.times
        self.columns = columns


def _small_ones_joined(blocks: Sequence[Block]) -> list[Block]:
    """Checking a few rows takes as long as checking a thousand."""
    runs: list[list[Block]] = []
    for block in blocks:
        last = runs[-1][-1] if runs and len(runs[-1]) < _JOIN_BLOCKS else None
        if (
            last
            and max(len(last.times), len(block.times)) < SMALL_BLOCK_ROWS
            and (last.layout, last.interval) == (block.layout, block.interval)
            and last.times[-1] < block.times[0]
        ):
            runs[-1].append(block)
        else:
            runs.append([block])
    return [joined(run) if len(run) > 1 else run[0] for run in runs]


def check_now(blocks: Iterable[Block]) -> None:
    """So that the warnings are complete."""
    for block in blocks:
        if isinstance(block, _CheckedBlock):
            all_columns(block)


def add_checked(timeline: Timeline, blocks: Sequence[Block]) -> None:
    """Add all of a timeline's samples, once its GPUs are described. Warnings give the reasons."""
    checker = BlockChecker(lambda: timeline.system.gpus, timeline.warnings.append)
    check_now(checked := checker.checked(blocks))
    for block in checked:
        timeline.add(block)
    for proof in checker.proofs():
        retract(timeline, proof)


def retract(timeline: Timeline, proof: Event) -> None:
    """Take out what broken counters read before the proof came, or before they stuck again."""
    times, active = timeline.times, timeline.values(proof.gpu or "", "sm_active_pct")
    since = times >= proof.time - 2 * HALF_TICK
    if proof.code == STUCK:
        runs = np.cumsum(active > 0)
        wrong = (active == 0) & np.isin(runs, runs[since & np.isnan(active)])
    else:  # Back to the last gap: what precedes that may be another recorder's.
        runs = np.cumsum(np.diff(times, prepend=times[:1]) > timeline.weights)
        is_near = abs(times - proof.time) < DISTRUST_S
        wrong = (active >= 0) & is_near & np.isin(runs, runs[since][:1])

    def columns(block: Block, first: int, stop: int) -> Values:
        lanes = [
            key == proof.gpu and it in ACTIVITY for key, it in block.layout.columns[first:stop]
        ]
        rows = wrong[times.searchsorted(block.times)]
        return np.where(np.outer(lanes, rows), np.nan, block.columns(first, stop))

    def without(block: Block) -> Block:
        touched = wrong[times.searchsorted(block.times)].any()
        return _CheckedBlock(block, partial(columns, block)) if touched else block

    if wrong.any():
        timeline.rewrite(without)
