"""A copy of a timeline that does not say whose it is."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from gputui.model.blocks import Block, Times, Values
from gputui.model.processes import Page, Process, Snapshot
from gputui.model.samples import Layout
from gputui.model.system import HOST, Gpu
from gputui.model.timeline import Timeline

_REMOVED = "[removed]"
_UUID = r"(?:GPU-|MIG-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# "train/epoch" and "3/10" are names; a path is rooted, has an extension, or goes two deep.
_PATH = r"(?<![\w/])(?:~|\.{1,2}|[A-Za-z]:)?[/\\][^\s/\\]\S*|\S+[/\\]\S+(?:[/\\]|\.[A-Za-z])\S*"


def anonymised(timeline: Timeline) -> Timeline:
    snapshots = list(timeline.processes.between(*timeline.span))
    scrub = _scrubber(timeline, snapshots)
    keys = {gpu.key: f"device{place}" for place, gpu in enumerate(timeline.system.gpus)}

    def key(old: str) -> str:
        return old if old == HOST else keys.setdefault(old, f"device{len(keys)}")

    @cache
    def layout(old: Layout) -> Layout:
        return Layout(tuple(g._replace(devices=tuple(map(key, g.devices))) for g in old.groups))

    def scrubbed(texts: Mapping[str, str]) -> dict[str, str]:
        return {name: scrub(text) for name, text in texts.items()}

    def gpu(old: Gpu) -> Gpu:
        details, missing = scrubbed(old.details), scrubbed(old.missing)
        return replace(old, key=key(old.key), uuid=None, details=details, missing=missing)

    def snapshot(old: Snapshot) -> Snapshot:
        usages = (
            usage._replace(
                process=Process(usage.process.pid, own=usage.process.own), gpu=key(usage.gpu)
            )
            for usage in old.usages
        )
        return Snapshot(old.time, tuple(usages))

    system = timeline.system
    details, problem = scrubbed(system.details), system.gpu_problem and scrub(system.gpu_problem)
    gpus = tuple(map(gpu, system.gpus))
    copy = Timeline(
        replace(system, host_name=None, gpus=gpus, details=details, gpu_problem=problem)
    )
    for block in timeline.blocks:
        copy.add(_Rekeyed(layout(block.layout), block.interval, block.times, block))
    for label in timeline.labels.values():
        copy.add(replace(label, name=scrub(label.name)))
    for event in timeline.events:
        copy.add(replace(event, text=scrub(event.text), gpu=event.gpu and key(event.gpu)))
    if kept := list(map(snapshot, snapshots)):
        copy.add(Page(kept[0].time, lambda: kept))
    copy.origin = timeline.origin
    return copy


@dataclass(frozen=True, eq=False)
class _Rekeyed:
    layout: Layout
    interval: float
    times: Times
    original: Block

    def columns(self, first: int, stop: int) -> Values:
        return self.original.columns(first, stop)


def _scrubber(timeline: Timeline, snapshots: Sequence[Snapshot]) -> Callable[[str], str]:
    host = timeline.system.host_name or ""
    processes = {usage.process for snapshot in snapshots for usage in snapshot.usages}
    own = {text for process in processes for text in (process.user, process.command, process.group)}
    # Only those that occur go into the pattern: a week's commands may run to megabytes.
    written = "\n".join(_texts(timeline)).lower()
    found = (text for text in {host, host.split(".")[0], *own} if text and text.lower() in written)
    names = sorted(found, key=len, reverse=True)
    words = [rf"(?<![^\W_]){re.escape(name)}(?![^\W_])" for name in names]
    pattern = re.compile("|".join([_UUID, _PATH, *words]), re.IGNORECASE)
    return lambda text: pattern.sub(_REMOVED, text[:1000])


def _texts(timeline: Timeline) -> set[str]:
    system = timeline.system
    described = (system.details, *(part for g in system.gpus for part in (g.details, g.missing)))
    return {
        system.gpu_problem or "",
        *(text for texts in described for text in texts.values()),
        *(label.name for label in timeline.labels.values()),
        *(event.text for event in timeline.events),
    }
