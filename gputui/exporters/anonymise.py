"""A copy of a recording that does not say whose it is."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from gputui.gpd.frames.jobs import JobPacker, decode_job_page
from gputui.gpd.frames.stacks import StackPacker, decode_stack_page
from gputui.gpd.framing import Kind, whole_frames
from gputui.gpd.records import rewritten, rewritten_operation
from gputui.model import stacks
from gputui.model.annotations import HOST_DOWN, Event
from gputui.model.blocks import Block, Times, Values
from gputui.model.exits import Exit, Uncaught
from gputui.model.jobs import Job, JobSnapshot
from gputui.model.kernels import MAX_NAME_LENGTH
from gputui.model.kernels.log import Batch
from gputui.model.processes import Page, Process, Snapshot
from gputui.model.recording import Recording
from gputui.model.samples import Layout
from gputui.model.system import HOST, Gpu, System
from gputui.model.timeline import Shared, Span, Timeline
from gputui.sources.secrets import masked_text, without_random_words

_REMOVED = "[removed]"
_UUID = r"(?:GPU-|MIG-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# "train/epoch" and "3/10" are names; a path is rooted, has an extension, or goes two deep.
_PATH = r"(?<![\w/])(?:~|\.{1,2}|[A-Za-z]:)?[/\\][^\s/\\]\S*|\S+[/\\]\S+(?:[/\\]|\.[A-Za-z])\S*"
_LONG_WORD = re.compile(r"(\S{1000})\S+")
"""Looking for a path takes time by the square of a word's length."""
_GPU_TEXTS = "vendor", "driver", "cuda_version", "pci_id", "licence_warning"


def anonymised(recording: Recording) -> Recording:
    """Its hosts become host1, host2 and so on. A label may name one that is not chosen."""
    every = recording.all_hosts
    private = {word for timeline in every.values() for word in _private_words(timeline)}
    shared = Shared(origin=recording.timeline.origin)
    copies: dict[str, Timeline] = {}
    for name, timeline in recording.hosts.items():
        stand_in = f"host{list(every).index(name) + 1}"
        records = partial(_records, timeline, with_labels=not copies)
        rewriter = _Anonymiser(
            _scrubber(_texts_in(timeline, records()), private), stand_in if len(every) > 1 else None
        )
        copies[stand_in] = _copy(timeline, records(), rewriter, shared)
    return Recording(copies, recording.name)


class _Anonymiser:
    def __init__(self, scrub: Callable[[str], str], host_name: str | None = None) -> None:
        self._scrub, self._host_name = scrub, host_name
        self._keys = {HOST: HOST}
        self._jobs: dict[str, str] = {}
        self._files: dict[str, str] = {}
        self._frame = cache(self._new_frame)

    def text(self, text: str) -> str:
        return without_random_words(self._scrub(text))

    def name(self, name: str) -> str:
        """Mangled names read like tokens, so those are not looked for."""
        return self._scrub(name)

    def device(self, key: str) -> str:
        return self._keys.setdefault(key, f"device{len(self._keys) - 1}")

    def process(self, process: Process) -> Process:
        cores, ram = process.cores_allowed, process.ram_allowed_mib
        return Process(
            process.pid,
            own=process.own,
            cores_allowed=cores,
            ram_allowed_mib=ram,
            parent=process.parent,
        )

    def job(self, job: Job) -> Job:
        id_ = self._jobs.setdefault(job.id, f"job{len(self._jobs) + 1}")
        cores, ram = job.cores_allowed, job.ram_allowed_mib
        return Job(id_, pid=job.pid, cores_allowed=cores, ram_allowed_mib=ram, own=job.own)

    def exit(self, exit_: Exit) -> Exit:
        """An exception keeps its class's bare name. Its message and place may say anything."""
        if old := exit_.exception:
            old = Uncaught(self.name(old.type.rpartition(".")[2]), rank=old.rank, out_of=old.out_of)
        job = exit_.job and self.job(Job(exit_.job)).id
        return replace(exit_, name=None, user=None, started=None, exception=old, job=job)

    def system(self, system: System) -> System:
        return replace(
            system,
            host_name=self._host_name,
            own_name=None,
            gpus=tuple(map(self._gpu, system.gpus)),
            details=self._texts(system.details),
            gpu_problem=system.gpu_problem and self.text(system.gpu_problem),
        )

    def frames(self, frames: tuple[stacks.Frame, ...]) -> tuple[stacks.Frame, ...]:
        return tuple(map(self._frame, frames))

    def _new_frame(self, old: stacks.Frame) -> stacks.Frame:
        return stacks.Frame(self._file(old.file), old.line, self.name(old.function), old.own)

    def _file(self, file: str) -> str:
        """Which library a frame is in tells much about a job's speed, and nothing of its user."""
        if file not in self._files:
            path = stacks.installed_path(file) or f"file{len(self._files) + 1}.py"
            self._files[file] = "/".join(map(self.name, path.split("/")))
        return self._files[file]

    def _gpu(self, gpu: Gpu) -> Gpu:
        facts: dict[str, Any] = {
            it: self.text(text) for it in _GPU_TEXTS if (text := getattr(gpu, it))
        }
        return replace(
            gpu,
            key=self.device(gpu.key),
            name=masked_text(gpu.name),
            uuid=None,
            details=self._texts(gpu.details),
            missing=self._texts(gpu.missing),
            estimates=self._texts(gpu.estimates),
            **facts,
        )

    def _texts(self, texts: Mapping[str, str]) -> dict[str, str]:
        return {masked_text(name): self.text(text) for name, text in texts.items()}


def _records(timeline: Timeline, *, with_labels: bool) -> Iterator[Any]:
    for label in timeline.labels.values() if with_labels else ():
        yield replace(label, id=hashlib.sha256(label.id.encode(errors="replace")).hexdigest()[:12])
    for record in timeline.records_within(timeline.span, Span(-math.inf, math.inf)):
        if isinstance(record, Event) and record.kind == HOST_DOWN:
            record = replace(record, text="the host does not answer")  # ssh may name an address.
        yield record
    yield from timeline.kernels.items


def _copy(
    timeline: Timeline, records: Iterable[Any], new: _Anonymiser, shared: Shared | None = None
) -> Timeline:
    """Samples and launches stay packed."""
    copy = Timeline(new.system(timeline.system), shared)
    layout = cache(lambda old: old.renamed(new.device, new.name))
    for block in timeline.blocks:
        copy.add(_Renamed(layout(block.layout), block.interval, block.times, block))
    operation, snapshots = cache(lambda old: rewritten_operation(old, new)), []
    jobs, sampled = JobPacker(), StackPacker()
    packed = bytearray()  # A week of them would not fit in memory as objects.
    for record in records:
        if isinstance(record, Batch):
            copy.add(record._replace(operations=list(map(operation, record.operations))))
        elif isinstance(record, Snapshot):
            snapshots.append(rewritten(record, new))
        elif isinstance(record, JobSnapshot):
            packed += jobs.add(rewritten(record, new))
        elif isinstance(record, stacks.StackRecord):
            packed += sampled.add(rewritten(record, new))
        else:
            copy.add(rewritten(record, new))
    if snapshots:
        copy.add(Page(snapshots[0].time, lambda: snapshots))
    for found in whole_frames(bytes(packed) + jobs.flush() + sampled.flush()):
        decode = decode_job_page if found.kind == Kind.JOBS else decode_stack_page
        copy.add(decode(found.fields(), lambda: None))
    copy.cut_short = timeline.cut_short
    return copy


@dataclass(frozen=True, eq=False)
class _Renamed:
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
    processes |= {
        it.process for shot in timeline.jobs.between(-math.inf, math.inf) for it in shot.activities
    }
    own = {
        text
        for process in processes
        for text in (process.user, process.command, process.group_name)
    }
    own |= {it.job.user for record in timeline.allocations.records for it in record.entries}
    return {text for text in (*hosts, *(host.split(".")[0] for host in hosts), *own) if text}


def _texts_in(timeline: Timeline, records: Iterable[Any]) -> set[str]:
    """Found by a trial run, so that none is missed."""
    texts: set[str] = set()

    def note(text: str) -> str:
        texts.add(text)
        return text

    _copy(timeline, records, _Anonymiser(note))
    return texts


def _scrubber(texts: Iterable[str], private: set[str]) -> Callable[[str], str]:
    """A week's commands may run to megabytes, so only those that occur are looked for."""
    masked = {text: masked_text(_LONG_WORD.sub(r"\1", text[:MAX_NAME_LENGTH])) for text in texts}
    written = "\n".join(masked.values()).lower()
    names = sorted((text for text in private if text.lower() in written), key=len, reverse=True)
    words = [rf"(?<![^\W_]){re.escape(name)}(?![^\W_])" for name in names]
    pattern = re.compile("|".join([_UUID, _PATH, *words]), re.IGNORECASE)
    return cache(lambda text: pattern.sub(_REMOVED, masked[text]))
