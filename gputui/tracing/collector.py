"""Empties the traced processes' rings into a recording."""

import os
import shutil
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gputui.model.annotations import MAX_LABEL_LENGTH, Event, Label
from gputui.model.kernels import LATEST_NS, Dropped, Launches, Operation, Work
from gputui.model.system import Gpu
from gputui.sources.pci import bus_id_in
from gputui.tracing.demangling import all_demangled
from gputui.tracing.rings import NO_STREAM, Count, Key, Note, NoteKind, Ring, Rows, Switch

_LABEL_BURST, _LABELS_A_SECOND = 20_000, 500
_MOST_OPEN_RANGES = 10_000
_SHORTEST_RANGE_S = 2e-6
"""Labels are stored in microseconds, and one with no length reads as an instant."""
_RECORDER = object()
"""Stands for the switch that all processes share."""
Found = Launches | Dropped | Label | Event
_COUNTS = {Work.KERNEL: Count.KERNELS, Work.COPY: Count.COPIES}
_MOST_WARNINGS = 8


class Devices:
    def __init__(self, gpus: Sequence[Gpu] = ()) -> None:
        self.gpus = gpus
        self._unsampled: dict[str, list[str]] = {}

    def key(self, description: str) -> str:
        """For a device that is not sampled, its name, with a number if others share it."""
        if not description:
            return "unknown device"
        uuid, bus_id, name = description.split("\t", 2)
        for gpu in self.gpus:
            if uuid and (gpu.uuid or "").replace("-", "").lower().endswith(uuid):
                return gpu.key
        for gpu in self.gpus:
            if bus_id_in(gpu.bus_id) == bus_id:
                return gpu.key
        namesakes = self._unsampled.setdefault(name, [])
        if (identity := uuid or bus_id) not in namesakes:
            namesakes.append(identity)
        return f"{name} #{place + 1}" if (place := namesakes.index(identity)) else name


class _RateLimit:
    """A label costs a hundred times what a kernel does, in the file and in every view."""

    def __init__(self) -> None:
        self._left, self._counted_at = float(_LABEL_BURST), time.monotonic()
        self.refused = 0

    def admit(self) -> bool:
        now = time.monotonic()
        self._left = min(_LABEL_BURST, self._left + (now - self._counted_at) * _LABELS_A_SECOND)
        self._counted_at = now
        if is_allowed := self._left >= 1:
            self._left -= 1
        else:
            self.refused += 1
        return is_allowed


class _Process:
    def __init__(self, path: Path, limit: _RateLimit) -> None:
        self.ring, self._label_limit = Ring(path), limit
        self.names: dict[int, str] = {}
        self.devices: dict[int, str] = {}
        self.memory: dict[str, Operation] = {}
        """The devices on which it has allocated."""
        self.open_ranges: dict[int, Label] = {}
        self.has_work = self.has_problem = False

    def learn_names(self, offsets: set[int]) -> None:
        """All at once, since demangling starts a program."""
        new = {at: self.ring.text(at) for at in offsets if at not in self.names}
        known = all_demangled(new.values())
        self.names |= {at: known.get(name, name) or "unnamed" for at, name in new.items()}

    def labels(self, note: Note, moment: float) -> Iterator[Label]:
        """Of an NVTX range or mark."""
        if note.kind == NoteKind.RANGE_END:
            if label := self.open_ranges.pop(note.id, None):
                yield _ended(label, moment)
        elif len(self.open_ranges) >= _MOST_OPEN_RANGES:
            self._label_limit.refused += 1
        elif self._label_limit.admit():
            name = note.text.strip()[:MAX_LABEL_LENGTH] or "unnamed"
            label = Label(name, moment, moment if note.kind == NoteKind.MARK else None)
            if label.end is None:
                self.open_ranges[note.id] = label
            yield label


def _ended(label: Label, moment: float) -> Label:
    return replace(label, end=max(moment, label.start + _SHORTEST_RANGE_S))


class _Coverage:
    """Says when nothing was being traced, so that those times are not taken for an idle GPU."""

    def __init__(self, limit: _RateLimit) -> None:
        self._label_limit = limit
        self._choices: dict[object, bool | None] = {}
        self._changes: list[tuple[int, object, bool | None]] = []
        self._is_on = True

    def add(self, time_ns: int, who: object, choice: bool | None) -> None:
        """With None, a process follows the recorder."""
        self._changes.append((time_ns, who, choice))

    def switches(self) -> Iterator[tuple[int, bool]]:
        """When tracing came on in any process, or went off in the last."""
        changes, self._changes = sorted(self._changes, key=lambda it: it[0]), []
        for time_ns, who, choice in changes:
            self._choices[who] = choice
            if choice is None:
                del self._choices[who]
            own = [choice for who, choice in self._choices.items() if who is not _RECORDER]
            is_on = any(own) if own else self._choices.get(_RECORDER) is not False
            if is_on != self._is_on and (is_on or self._label_limit.admit()):
                self._is_on = is_on
                yield time_ns, is_on


class Collector:
    """It runs on the recorder's thread, so a slow disk fills the rings and nothing else."""

    def __init__(
        self, folder: Path, clock_offset: Callable[[], float], warn: Callable[[str], None]
    ) -> None:
        self._folder, self._clock_offset, self._warn = folder, clock_offset, warn
        self.switch = Switch(folder)
        self._devices, self._label_limit = Devices(), _RateLimit()
        self._processes: dict[Path, _Process] = {}
        self._coverage, self._was_on = _Coverage(_RateLimit()), True
        self._offset_ns = self._warnings = 0
        self._began_ns = time.monotonic_ns()

    def collect(self, gpus: Sequence[Gpu]) -> Iterator[Found]:
        self._devices.gpus = gpus
        self._offset_ns = round(self._clock_offset() * 1e9)
        yield from self._find_processes()
        for path, process in list(self._processes.items()):
            has_ended = process.ring.has_ended()  # Asked first, so that nothing comes after.
            yield from self._drain(process)
            if has_ended:
                yield from self._finish(process)
                self._processes.pop(path).ring.close()
                path.unlink(missing_ok=True)
        yield from self._switch_events()
        if refused := self._label_limit.refused:
            if not self.switch[Count.LABELS_DROPPED]:
                yield self._event("dropped", "NVTX ranges come too fast; some are left out")
            self.switch[Count.LABELS_DROPPED] += refused
            self._label_limit.refused = 0

    def close(self) -> None:
        self.switch.end()
        while self._processes:
            self._processes.popitem()[1].ring.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _switch_events(self) -> Iterator[Event]:
        if (is_on := self.switch.on) != self._was_on:
            self._was_on = is_on
            self._coverage.add(max(self._began_ns, self.switch.switched_at_ns), _RECORDER, is_on)
        for time_ns, is_on in self._coverage.switches():
            state = "on" if is_on else "off"
            yield Event((time_ns + self._offset_ns) / 1e9, f"tracing-{state}", f"tracing {state}")

    def _find_processes(self) -> Iterator[Event]:
        with suppress(OSError):  # Such as too many open files. The rings wait, and count drops.
            for path in sorted(self._folder.iterdir()):
                if path.suffix == ".ring" and path not in self._processes:
                    self._processes[path] = _Process(path, self._label_limit)
                elif path.suffix == ".failed":
                    path.unlink()
                    why = os.strerror(int(path.suffixes[0][1:])).lower()
                    yield self._problem(
                        path.name.partition("-")[0],
                        f"it cannot be traced: {why} in {self._folder.parent}; "
                        "set GPUTUI_RUNTIME_DIR to a local folder with room",
                    )

    def _drain(self, process: _Process) -> Iterator[Found]:
        ring = process.ring
        for note in ring.read_notes():
            if note.kind == NoteKind.PROBLEM:
                process.has_problem = True
                yield self._problem(ring.pid, note.text)
            elif note.kind == NoteKind.CHOICE:
                self._coverage.add(note.time_ns, process, {0: False, 1: True}.get(note.id))
            else:
                yield from process.labels(note, (note.time_ns + self._offset_ns) / 1e9)
        dropped, notes_dropped = ring.read_losses()
        self._label_limit.refused += notes_dropped
        for rows in ring.read_work():
            launches = self._launches(process, rows)
            dropped += len(rows.which) - len(launches)
            self._count(process, launches)
            yield launches
        if dropped:
            self.switch[Count.DROPPED] += dropped
            yield Dropped(self._now_ns(), dropped)

    def _launches(self, process: _Process, rows: Rows) -> Launches:
        if max(rows.ends) + self._offset_ns >= LATEST_NS:  # One such time would spoil a frame.
            kept = [row for row, end in enumerate(rows.ends) if end + self._offset_ns < LATEST_NS]
            rows = Rows(rows.keys, *(array("q", map(it.__getitem__, kept)) for it in rows[1:]))
        process.learn_names({key.name for key in rows.keys})
        operations = [self._operation(process, key) for key in rows.keys]
        starts, ends = (array("q", map(self._offset_ns.__add__, it)) for it in rows[2:4])
        return Launches(operations, rows.which, starts, ends, rows.sizes)

    def _operation(self, process: _Process, key: Key) -> Operation:
        ring, name = process.ring, process.names[key.name]
        if (gpu := process.devices.get(key.device)) is None:
            gpu = self._devices.key(description := ring.device(key.device))
            if description:
                process.devices[key.device] = gpu
        stream = None if key.stream == NO_STREAM else key.stream
        grid, block = (shape if any(shape) else None for shape in (key.grid, key.block))
        return Operation(name, gpu, Work(key.work), stream, ring.pid, grid, block)

    def _count(self, process: _Process, launches: Launches) -> None:
        self.switch[Count.PROCESSES] += not process.has_work
        process.has_work = True
        for place, count in Counter(launches.which).items():
            operation = launches.operations[place]
            if tally := _COUNTS.get(operation.work):
                self.switch[tally] += count
            elif operation.work is Work.MEMORY:
                process.memory[operation.gpu] = operation

    def _finish(self, process: _Process) -> Iterator[Found]:
        now, freed = self._now_ns(), Launches()
        for operation in process.memory.values():
            freed.add(operation._replace(name="Exit"), now, now, 0)
        yield freed
        self._coverage.add(now - self._offset_ns, process, None)
        yield from (_ended(label, now / 1e9) for label in process.open_ranges.values())
        if process.ring.is_incomplete and not process.has_problem:
            text = "its last kernels may be missing: it ended abruptly, or ran another profiler"
            yield self._problem(process.ring.pid, text)

    def _problem(self, pid: int | str, text: str) -> Event:
        event = self._event("tracer", f"process {pid}: {text}")
        self._warnings += 1
        if self._warnings <= _MOST_WARNINGS:
            self._warn(event.text)
        return event

    def _event(self, kind: str, text: str) -> Event:
        return Event(round(self._now_ns() / 1e9, 3), kind, text)

    def _now_ns(self) -> int:
        return time.monotonic_ns() + self._offset_ns
