"""Applies the rules of `plausibility` to blocks, a metric at a time and on first use."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputui.model.blocks import Block, DenseBlock, Values, all_columns
from gputui.model.metrics import METRICS
from gputui.model.plausibility import RULES, DeviceCheck, Rule, told
from gputui.model.system import Gpu
from gputui.model.timeline import Timeline

Mask = NDArray[np.bool_]
_RULES_OF = {metric: [rule for rule in RULES if metric in rule.metrics] for metric in METRICS}


class _ArrayCheck(DeviceCheck):
    def ever(self, holds: Any) -> bool:
        return bool(holds.any())

    def last_time(self, name: str, holds: Any) -> Any:
        before = self._last.get(name, -math.inf)
        if not holds.any():
            return before
        times = np.maximum.accumulate(np.where(holds, self.time, before))
        self._last[name] = float(times[-1])
        return times


class BlockChecker:
    """Of one machine's blocks, in order of time. It adds a warning for each GPU and metric."""

    def __init__(self, gpus: Callable[[], Sequence[Gpu]], warn: Callable[[str], None]) -> None:
        self._gpus, self._warn = gpus, warn
        self._blocks: list[Block] = []
        self._checks: dict[str, _ArrayCheck] = {}
        self._broken: dict[Rule, list[dict[str, Mask]]] = {rule: [] for rule in RULES}
        """For each block so far, the samples of each device that break the rule."""
        self._told: set[tuple[str, str]] = set()

    def checked(self, block: Block) -> Block:
        """The same block, with its impossible readings missing."""
        self._blocks.append(block)
        return _CheckedBlock(block, partial(self._columns, len(self._blocks) - 1))

    def _columns(self, number: int, first: int, stop: int) -> Values:
        block = self._blocks[number]
        values = block.columns(first, stop).copy()
        lowest, highest = np.fmin.reduce(values, 1).tolist(), np.fmax.reduce(values, 1).tolist()
        for lane, (device, metric) in enumerate(block.layout.columns[first:stop]):
            if metric not in METRICS or math.isnan(lowest[lane]):
                continue
            column, check = values[lane], self._check(device)
            for rule in _RULES_OF[metric]:
                if (broken := self._breaking(rule, number).get(device)) is not None:
                    column[broken] = np.nan
            if not (check.in_range(metric, lowest[lane]) and check.in_range(metric, highest[lane])):
                out = ~check.in_range(metric, column) & ~np.isnan(column)
                if out.any():
                    self._tell(device, metric, check.range_reason(metric, float(column[out][0])))
                    column[out] = np.nan
        return values

    def _breaking(self, rule: Rule, number: int) -> dict[str, Mask]:
        """Rules remember earlier samples, so the blocks before are checked first."""
        found = self._broken[rule]
        while len(found) <= number:
            found.append(self._apply(rule, self._blocks[len(found)]))
        return found[number]

    def _apply(self, rule: Rule, block: Block) -> dict[str, Mask]:
        places = block.layout.places
        nothing = np.full(len(block.times), np.nan, np.float32)

        @cache
        def columns(metric: str) -> dict[str, Values]:
            first, devices = places.get(metric, (0, ()))
            lanes = block.columns(first, first + len(devices)) if devices else ()
            return dict(zip(devices, lanes, strict=True))

        def read(device: str, rows: slice | int, metric: str) -> Any:
            return columns(metric).get(device, nothing)[rows]

        found = {}
        for device in columns(rule.metrics[0]):
            check = self._check(device)
            check.time, check.interval = block.times, block.interval
            broken = rule.is_broken(check, partial(read, device, slice(None)))
            if broken is not False and broken.any():
                found[device] = broken
                reason = rule.reason(partial(read, device, int(broken.argmax())))
                self._tell(device, rule.metrics[0], reason)
        return found

    def _check(self, device: str) -> _ArrayCheck:
        if device not in self._checks:
            self._checks[device] = _ArrayCheck(self._gpu(device))
        return self._checks[device]

    def _gpu(self, device: str) -> Gpu | None:
        return next((gpu for gpu in self._gpus() if gpu.key == device), None)

    def _tell(self, device: str, metric: str, reason: str) -> None:
        if (device, metric) not in self._told:
            self._told.add((device, metric))
            gpu = self._gpu(device)
            self._warn(told(f"GPU {gpu.tag}: {reason}" if gpu else reason))


class _CheckedBlock:
    def __init__(self, block: Block, columns: Callable[[int, int], Values]) -> None:
        self.layout, self.interval, self.times = block.layout, block.interval, block.times
        self._columns = columns

    def columns(self, first: int, stop: int) -> Values:
        return self._columns(first, stop)


def add_checked(timeline: Timeline, blocks: Sequence[Block]) -> None:
    """Add all of a timeline's samples, once its GPUs are described. Warnings give the reasons."""
    checker = BlockChecker(lambda: timeline.system.gpus, timeline.warnings.append)
    for block in blocks:
        values = all_columns(checker.checked(block))
        timeline.add(DenseBlock(block.layout, block.interval, block.times, values))
