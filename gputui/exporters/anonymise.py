"""A copy of a timeline that does not say whose it is."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from gputui.model.annotations import HOST_DOWN
from gputui.model.blocks import Block, Times, Values
from gputui.model.kernels import MAX_NAME_LENGTH, Counters, Operation, Total
from gputui.model.kernels.log import Batch, KernelItem
from gputui.model.processes import Page, Process, Snapshot
from gputui.model.samples import Layout
from gputui.model.system import HOST, Gpu
from gputui.model.timeline import Timeline
from gputui.sources.secrets import masked_text, without_random_words

_REMOVED = "[removed]"
_UUID = r"(?:GPU-|MIG-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# "train/epoch" and "3/10" are names; a path is rooted, has an extension, or goes two deep.
_PATH = r"(?<![\w/])(?:~|\.{1,2}|[A-Za-z]:)?[/\\][^\s/\\]\S*|\S+[/\\]\S+(?:[/\\]|\.[A-Za-z])\S*"
_LONG_WORD = re.compile(r"(\S{1000})\S+")
"""Looking for a path takes time by the square of a word's length."""


def anonymised_hosts(hosts: Mapping[str, Timeline], wanted: Iterable[str]) -> dict[str, Timeline]:
    """The wanted ones, as host1, host2 and so on. A shared label may name any of the hosts."""
    private = {word for timeline in hosts.values() for word in _private_words(timeline)}
    stand_ins = {name: f"host{place}" for place, name in enumerate(hosts, 1)}
    return {
        stand_ins[name]: _anonymised(
            hosts[name], private, stand_ins[name] if len(hosts) > 1 else None
        )
        for name in wanted
    }


def _anonymised(timeline: Timeline, private: set[str], host_name: str | None) -> Timeline:
    snapshots = timeline.processes.between(*timeline.span)
    scrub = _scrubber(timeline, private)
    prose = partial(_prose, scrub)
    keys = {gpu.key: f"device{place}" for place, gpu in enumerate(timeline.system.gpus)}

    def key(old: str) -> str:
        return old if old == HOST else keys.setdefault(old, f"device{len(keys)}")

    @cache
    def layout(old: Layout) -> Layout:
        return Layout(tuple(g._replace(devices=tuple(map(key, g.devices))) for g in old.groups))

    def scrubbed(texts: Mapping[str, str]) -> dict[str, str]:
        return {masked_text(name): prose(text) for name, text in texts.items()}

    def gpu(old: Gpu) -> Gpu:
        facts: dict[str, Any] = {name: prose(text) for name, text in _facts(old).items()}
        return replace(
            old,
            key=key(old.key),
            name=masked_text(old.name),
            uuid=None,
            details=scrubbed(old.details),
            missing=scrubbed(old.missing),
            estimates=scrubbed(old.estimates),
            **facts,
        )

    def snapshot(old: Snapshot) -> Snapshot:
        usages = (
            usage._replace(process=_process(usage.process), gpu=key(usage.gpu))
            for usage in old.usages
        )
        return Snapshot(old.time, tuple(usages))

    @cache
    def operation(old: Operation) -> Operation:
        return old._replace(name=scrub(old.name), gpu=key(old.gpu))

    system = timeline.system
    details, problem = scrubbed(system.details), system.gpu_problem and prose(system.gpu_problem)
    gpus = tuple(map(gpu, system.gpus))
    copy = Timeline(
        replace(
            system,
            host_name=host_name,
            gpus=gpus,
            details=details,
            gpu_problem=problem,
            own_name=None,
        )
    )
    for block in timeline.blocks:
        copy.add(_Rekeyed(layout(block.layout), block.interval, block.times, block))
    for label in timeline.labels.values():
        id_ = hashlib.sha256(label.id.encode(errors="replace")).hexdigest()[:12]
        copy.add(replace(label, name=prose(label.name), id=id_))
    for event in timeline.events:
        # What ssh said may name an address or a jump host.
        text = "the host does not answer" if event.kind == HOST_DOWN else prose(event.text)
        copy.add(
            replace(
                event, kind=masked_text(event.kind), text=text, gpu=event.gpu and key(event.gpu)
            )
        )
    if kept := list(map(snapshot, snapshots)):
        copy.add(Page(kept[0].time, lambda: kept))
    for item in timeline.kernels.items:
        copy.add(_kernel_item(item, operation, scrub))
    copy.origin, copy.cut_short = timeline.origin, timeline.cut_short
    return copy


def _prose(scrub: Callable[[str], str], text: str) -> str:
    """Not for kernels, whose mangled names read like tokens."""
    return without_random_words(scrub(text))


def _facts(gpu: Gpu) -> dict[str, Any]:
    """Its fields that are free text."""
    names = "vendor", "driver", "cuda_version", "pci_id", "licence_warning"
    return {name: text for name in names if (text := getattr(gpu, name))}


def _process(old: Process) -> Process:
    return Process(
        old.pid, own=old.own, cores_allowed=old.cores_allowed, ram_allowed_mib=old.ram_allowed_mib
    )


def _kernel_item(
    item: KernelItem, operation: Callable[[Operation], Operation], scrub: Callable[[str], str]
) -> KernelItem:
    if isinstance(item, Batch):
        return item._replace(operations=list(map(operation, item.operations)))
    if isinstance(item, Counters):
        values = {k: scrub(v) if isinstance(v, str) else v for k, v in item.values.items()}
        return item._replace(operation=operation(item.operation), values=values)
    return item._replace(operation=operation(item.operation)) if isinstance(item, Total) else item


@dataclass(frozen=True, eq=False)
class _Rekeyed:
    layout: Layout
    interval: float
    times: Times
    original: Block

    def columns(self, first: int, stop: int) -> Values:
        return self.original.columns(first, stop)


def _private_words(timeline: Timeline) -> set[str]:
    system = timeline.system
    hosts = *(system.host_name or "").split("@"), system.own_name or ""
    snapshots = timeline.processes.between(*timeline.span)
    processes = {usage.process for snapshot in snapshots for usage in snapshot.usages}
    own = {
        text
        for process in processes
        for text in (process.user, process.command, process.group_name)
    }
    return {text for text in (*hosts, *(host.split(".")[0] for host in hosts), *own) if text}


def _scrubber(timeline: Timeline, private: set[str]) -> Callable[[str], str]:
    # Only those that occur go into the pattern: a week's commands may run to megabytes.
    masked = {text: masked_text(_bounded(text)) for text in _texts(timeline)}
    written = "\n".join(masked.values()).lower()
    found = (text for text in private if text.lower() in written)
    names = sorted(found, key=len, reverse=True)
    words = [rf"(?<![^\W_]){re.escape(name)}(?![^\W_])" for name in names]
    pattern = re.compile("|".join([_UUID, _PATH, *words]), re.IGNORECASE)
    return cache(lambda text: pattern.sub(_REMOVED, masked[text]))


def _bounded(text: str) -> str:
    return _LONG_WORD.sub(r"\1", text[:MAX_NAME_LENGTH])


def _texts(timeline: Timeline) -> set[str]:
    system = timeline.system
    described = (
        system.details,
        *(part for g in system.gpus for part in (g.details, g.missing, g.estimates, _facts(g))),
    )
    kernels = timeline.kernels
    return {
        *(operation.name for batch in kernels.batches for operation in batch.operations),
        *(total.operation.name for total in kernels.totals),
        *(counters.operation.name for counters in kernels.counters),
        *(v for it in kernels.counters for v in it.values.values() if isinstance(v, str)),
        system.gpu_problem or "",
        *(text for texts in described for text in texts.values()),
        *(label.name for label in timeline.labels.values()),
        *(event.text for event in timeline.events),
    }
