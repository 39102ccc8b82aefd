"""The one table of record kinds: how each is encoded, decoded, kept, anonymised and relayed.

A new kind takes an entry here, a place in `Record`, and a log in the timeline that trims it.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from gputui.gpd.frames.allocations import decode_allocations, encode_allocations
from gputui.gpd.frames.descriptions import (
    decode_event,
    decode_labels,
    decode_system,
    encode_event,
    encode_labels,
    encode_system,
)
from gputui.gpd.frames.jobs import JobPacker
from gputui.gpd.frames.kernels import LaunchPacker, NotePacker
from gputui.gpd.frames.points import PointPacker, decode_points
from gputui.gpd.frames.processes import encode_page
from gputui.gpd.frames.samples import MAX_SPAN_S, SamplePacker
from gputui.gpd.frames.stacks import StackPacker
from gputui.gpd.framing import Kind
from gputui.model.allocations import Allocation, Allocations
from gputui.model.annotations import Event, Label, LabelRemoval
from gputui.model.exits import Exit
from gputui.model.jobs import Job, JobSnapshot
from gputui.model.kernels import Counters, Dropped, KernelNote, Launches, Operation, Total
from gputui.model.processes import Process, Snapshot
from gputui.model.samples import Points, Sample
from gputui.model.stacks import Frame, Inspection, StackRecord, StackSample
from gputui.model.system import System

Record = (
    System
    | Sample
    | Points
    | Snapshot
    | Allocations
    | JobSnapshot
    | Label
    | LabelRemoval
    | Event
    | Launches
    | KernelNote
    | StackRecord
)


class Hosted(NamedTuple):
    """A record of one among several hosts."""

    record: Record
    host: int


class Tick(NamedTuple):
    """Counts as the sample of all hosts, so that progress and rotation depend on none of them."""

    time: float
    interval: float


Item = Record | Hosted | Tick


def unwrapped(item: Item) -> tuple[Record | Tick, int]:
    return item if isinstance(item, Hosted) else (item, 0)


_MAX_PAGE_USAGES = 1024
_MAX_FRAME_LABELS = 256


class Packer(Protocol):
    """Gathers one host's records of one kind. Both methods return the frames that they complete."""

    def add(self, record: Any) -> bytes: ...

    def flush(self) -> bytes: ...


class Rewriter(Protocol):
    """Changes what a record tells: to anonymise it, or to bound what another host has sent."""

    def text(self, text: str) -> str: ...

    def name(self, name: str) -> str:
        """Of a kernel, a metric, a unit or a kind of event."""

    def device(self, key: str) -> str: ...

    def process(self, process: Process) -> Process: ...

    def job(self, job: Job) -> Job: ...

    def exit(self, exit_: Exit) -> Exit: ...

    def frames(self, frames: tuple[Frame, ...]) -> tuple[Frame, ...]: ...

    def system(self, system: System) -> System: ...


class RecordKind(NamedTuple):
    types: tuple[type, ...]
    frame: Kind
    packer: Callable[[int], Packer]
    """Takes the host's number."""
    rewrite: Callable[[Any, Rewriter], Any]
    decode: Callable[[dict[str, Any]], Iterable[Record]] | None = None
    """None for frames that stay packed until they are needed, which the decoder sees to."""
    repeated: Callable[[Any, float], Record] | None = None
    """For one that holds until the next of its kind: how it reads in a file that begins then."""
    is_routine: bool = False
    """More will follow, so it is the first to be left out while a disk or a pipe is stuck."""
    is_relayed: bool = False
    """It is taken from another host's stream."""


class _Unbatched:
    def __init__(self, encode: Callable[[Any, int], bytes], host: int) -> None:
        self._encode, self._host = encode, host

    def add(self, record: Record) -> bytes:
        return self._encode(record, self._host)

    def flush(self) -> bytes:
        return b""


class _LabelPacker:
    def __init__(self, _host: int) -> None:
        self._changes: dict[str, Label | LabelRemoval] = {}

    def add(self, change: Label | LabelRemoval) -> bytes:
        self._changes[change.id] = change
        return self.flush() if len(self._changes) == _MAX_FRAME_LABELS else b""

    def flush(self) -> bytes:
        changes, self._changes = self._changes, {}
        return encode_labels(changes.values()) if changes else b""


class _SnapshotPacker:
    def __init__(self, host: int) -> None:
        self._host, self._usages = host, 0
        self._held: list[Snapshot] = []

    def add(self, snapshot: Snapshot) -> bytes:
        is_full = self._held and (
            self._usages + len(snapshot.usages) > _MAX_PAGE_USAGES
            or not 0 <= snapshot.time - self._held[0].time <= MAX_SPAN_S
        )
        page = self.flush() if is_full else b""
        self._held.append(snapshot)
        self._usages += max(4, len(snapshot.usages))
        return page

    def flush(self) -> bytes:
        held, self._held, self._usages = self._held, [], 0
        return encode_page(held, self._host) if held else b""


def rewritten_operation(old: Operation, new: Rewriter) -> Operation:
    return old._replace(name=new.name(old.name), gpu=new.device(old.gpu))


def _sample(old: Sample, new: Rewriter) -> Sample:
    return old._replace(layout=old.layout.renamed(new.device, new.name))


def _label(old: Label | LabelRemoval, new: Rewriter) -> Label | LabelRemoval:
    return replace(old, name=new.text(old.name)) if isinstance(old, Label) else old


def _event(old: Event, new: Rewriter) -> Event:
    if old.exit:
        return Event.of_exit(old.time, new.exit(old.exit))
    gpu = old.gpu and new.device(old.gpu)
    return replace(old, kind=new.name(old.kind), text=new.text(old.text), gpu=gpu)


def _allocations(old: Allocations, new: Rewriter) -> Allocations:
    entries = (
        Allocation(new.job(job), tuple(map(new.device, gpus)), ended_as and new.name(ended_as))
        for job, gpus, ended_as in old.entries
    )
    return old._replace(entries=tuple(entries))


def _snapshot(old: Snapshot, new: Rewriter) -> Snapshot:
    usages = (
        it._replace(process=new.process(it.process), gpu=new.device(it.gpu)) for it in old.usages
    )
    return old._replace(usages=tuple(usages))


def _jobs(old: JobSnapshot, new: Rewriter) -> JobSnapshot:
    activities = (
        it._replace(role=new.name(it.role), state=it.state and new.name(it.state[:1]))
        for it in old.rewritten(new.process, new.job).activities
    )
    return old._replace(activities=tuple(activities))


def _stacks(old: StackRecord, new: Rewriter) -> StackRecord:
    started = new.process(Process(old.pid, started=old.started)).started
    if isinstance(old, StackSample):
        threads = (
            it._replace(name=it.name and new.text(it.name), frames=new.frames(it.frames))
            for it in old.threads
        )
        return old._replace(started=started, threads=tuple(threads))
    return old._replace(
        started=started,
        job=old.job and new.job(Job(old.job)).id,
        role=new.name(old.role),
        variables={new.name(name): new.text(value) for name, value in old.variables.items()},
        problem=old.problem and new.name(old.problem),
        explanation=old.explanation and new.text(old.explanation),
    )


def _points(old: Points, new: Rewriter) -> Points:
    known, device = old.metric, new.device(old.device)
    id_ = new.name(known.id)
    metric = replace(known, id=id_, name=id_, unit=new.name(known.unit))
    return old._replace(metric=metric, device=device)


def _launches(old: Launches, new: Rewriter) -> Launches:
    operations = [rewritten_operation(it, new) for it in old.operations]
    return Launches(operations, old.which, old.starts, old.ends, old.sizes)


def _note(old: Total | Counters | Dropped, new: Rewriter) -> Total | Counters | Dropped:
    if isinstance(old, Counters):
        values = {k: new.name(v) if isinstance(v, str) else v for k, v in old.values.items()}
        old = old._replace(values=values)
    if isinstance(old, Dropped):
        return old
    return old._replace(operation=rewritten_operation(old.operation, new))


KINDS = (
    RecordKind(
        (System,),
        Kind.SYSTEM,
        lambda host: _Unbatched(encode_system, host),
        lambda old, new: new.system(old),
        lambda fields: [decode_system(fields)],
        repeated=lambda system, _: system,
        is_relayed=True,
    ),
    RecordKind(
        (Event,),
        Kind.EVENT,
        lambda host: _Unbatched(encode_event, host),
        _event,
        lambda fields: [decode_event(fields)],
        is_relayed=True,
    ),
    RecordKind((Label, LabelRemoval), Kind.LABELS, _LabelPacker, _label, decode_labels),
    RecordKind(
        (Allocations,),
        Kind.ALLOCATIONS,
        lambda host: _Unbatched(encode_allocations, host),
        _allocations,
        lambda fields: [decode_allocations(fields)],
        repeated=lambda allocations, moment: allocations._replace(time=moment),
        is_relayed=True,
    ),
    RecordKind(
        (Snapshot,),
        Kind.PROCESSES,
        _SnapshotPacker,
        _snapshot,
        repeated=lambda snapshot, moment: snapshot._replace(time=moment),
        is_routine=True,
        is_relayed=True,
    ),
    RecordKind(
        (JobSnapshot,),
        Kind.JOBS,
        JobPacker,
        _jobs,
        repeated=lambda snapshot, moment: snapshot._replace(time=moment),
        is_routine=True,
        is_relayed=True,
    ),
    RecordKind(
        (StackSample, Inspection),
        Kind.STACKS,
        StackPacker,
        _stacks,
        is_routine=True,
        is_relayed=True,
    ),
    RecordKind((Launches,), Kind.LAUNCHES, LaunchPacker, _launches),
    RecordKind((Total, Counters, Dropped), Kind.KERNEL_NOTES, NotePacker, _note),
    RecordKind(
        (Points,),
        Kind.POINTS,
        PointPacker,
        _points,
        decode_points,
        is_routine=True,
        is_relayed=True,
    ),
    RecordKind((Sample,), Kind.SAMPLES, SamplePacker, _sample, is_routine=True, is_relayed=True),
)
"""In the order in which they are flushed. Samples come last, so that all else is there for them."""
BY_FRAME: dict[int, RecordKind] = {kind.frame: kind for kind in KINDS}
_BY_TYPE = {type_: kind for kind in KINDS for type_ in kind.types}


def kind_of(record: object) -> RecordKind:
    if (kind := _BY_TYPE.get(type(record))) is None:
        raise TypeError(f"{type(record).__name__} is no kind of record")
    return kind


def rewritten(record: Any, rewriter: Rewriter) -> Any:
    return kind_of(record).rewrite(record, rewriter)
