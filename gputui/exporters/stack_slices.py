"""Sampled stacks as nested slices of time, which a trace viewer draws as a flame chart."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from gputui.model.stacks import TORN, Frame, StackSample, Thread

_HOLDS_INTERVALS = 3
"""A sample stands until the next of its process, unless that comes later than this."""


class Slice(NamedTuple):
    pid: int
    started: float | None
    thread: Thread
    frame: Frame
    start: float
    end: float


@dataclass
class _Process:
    last: StackSample
    open: dict[int, list[Slice]] = field(default_factory=dict)
    """By thread, the outermost first."""

    def close(self, thread: int, kept: int, moment: float) -> list[Slice]:
        slices = self.open.setdefault(thread, [])
        ended, slices[kept:] = slices[kept:], []
        return [it._replace(end=moment) for it in ended if moment > it.start]

    def finish(self, latest: float) -> Iterator[Slice]:
        for thread in self.open:
            yield from self.close(thread, 0, min(latest, self.last.time + self.last.interval))


def stack_slices(samples: Iterable[StackSample], end: float) -> Iterator[Slice]:
    """Of those that end together, the outer comes first."""
    processes: dict[tuple[int, float | None], _Process] = {}
    for sample in samples:
        moment, pid, started = sample[:3]
        process = processes.setdefault((pid, started), _Process(sample))
        if moment - process.last.time > _HOLDS_INTERVALS * process.last.interval:
            yield from process.finish(moment)
        process.last = sample
        if any(thread.frames == (TORN,) for thread in sample.threads):
            continue  # It says nothing of where the threads stood.
        for gone in process.open.keys() - {thread.id for thread in sample.threads}:
            yield from process.close(gone, 0, moment)
            del process.open[gone]
        for thread in sample.threads:
            pairs = zip(process.open.get(thread.id, ()), thread.frames, strict=False)
            kept = len(list(takewhile(lambda pair: pair[0].frame == pair[1], pairs)))
            yield from process.close(thread.id, kept, moment)
            process.open[thread.id] += (
                Slice(pid, started, thread, frame, moment, moment) for frame in thread.frames[kept:]
            )
    for process in processes.values():
        yield from process.finish(end)
