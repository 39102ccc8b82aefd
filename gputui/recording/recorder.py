"""Writes a recording on a thread of its own, so that a slow disk cannot delay a tick."""

import asyncio
import errno
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gputui import debug
from gputui.control.protocol import Plan, Progress
from gputui.errors import GputuiError, cause
from gputui.folders import rescue_folder
from gputui.gpd.framing import Kind
from gputui.gpd.records import Item, Tick, unwrapped
from gputui.model.annotations import SWITCHES, TRACING_OFF, Event, Label, LabelRemoval
from gputui.model.labels import ended
from gputui.model.samples import Sample
from gputui.model.system import System
from gputui.recording.retention import Backpressure, InForce
from gputui.recording.rotation import Replacement, first_writer, next_writer, remove_old_parts

if TYPE_CHECKING:
    from gputui.tracing.collector import Collector


_COLLECT_EVERY_S = 0.1
_FLUSH_EVERY_S = 0.9
_LATEST_FLUSH_S = 1.35
"""A flush comes with a sample where it can, so that little waits for the next."""
QUEUE_RECORDS = 20_000
_REMEDIES = {
    errno.ENOSPC: "free some space, or record to another disk",
    errno.EDQUOT: "free some space, or record to another disk",
    errno.ENOENT: "create its folder, or choose another",
    errno.EACCES: "choose a folder that you can write to",
    errno.EROFS: "choose a folder that you can write to",
}


class Recorder:
    def __init__(
        self, plan: Plan, report: Callable[[Progress], None], collector: "Collector | None" = None
    ) -> None:
        """Opens the file, and may block. `report` is called on the recorder's thread."""
        self._plan, self._report, self._collector = plan, report, collector
        self._collected_at = 0.0
        self._base = Path(plan.path or "")
        try:
            opened = first_writer(self._base, plan)
        except OSError as error:
            problem = f"cannot write {self._base}: {cause(error)}", _REMEDIES.get(error.errno or 0)
            raise GputuiError("; ".join(filter(None, problem))) from error
        self._replacement = opened if isinstance(opened, Replacement) else None
        self._writer = opened.writer if isinstance(opened, Replacement) else opened
        self._is_confirmed, self._settled = False, threading.Event()
        if not plan.tentative:
            self.settle(confirmed=True)
        self.follows = self._writer.earlier.end
        self._progress = Progress(plan.path, duration=plan.duration)
        self._queue: queue.SimpleQueue[Item | None] = queue.SimpleQueue()
        self._backpressure = Backpressure(
            "the disk did not keep up", QUEUE_RECORDS, 10 * QUEUE_RECORDS
        )
        self._part_start = self._writer.earlier.start
        self._in_force = InForce()
        self._switch: Event | None = None
        """The last that turned tracing on or off."""
        self._labels = self._writer.earlier.open_labels
        # A sampler that replaces a crashed one opens again the labels that still run.
        self._end_open_labels(self.follows)
        threading.Thread(target=self._run, name="recorder", daemon=True).start()

    def add(self, item: Item) -> None:
        record, host = unwrapped(item)
        backlog = self._queue.qsize()
        if isinstance(record, Sample | Tick) and backlog < QUEUE_RECORDS:
            self._note_dropped(record.time)
        if isinstance(record, Tick):
            if backlog < QUEUE_RECORDS:
                self._queue.put(item)
        elif self._backpressure.admits(record, host, backlog):
            self._queue.put(item)

    def _note_dropped(self, moment: float) -> None:
        for loss in self._backpressure.take_losses(moment):
            self._queue.put(loss)

    def settle(self, *, confirmed: bool) -> None:
        """Whether a tentative recording replaces the old one. The first word counts."""
        if not self._settled.is_set():
            self._is_confirmed = confirmed
            self._settled.set()

    def finish(self) -> None:
        """The last progress is reported when the file is complete."""
        self._note_dropped(self._progress.end or 0)
        self._queue.put(None)

    def _run(self) -> None:
        error = None
        try:
            self._write_until_told()
            self._collect()
            self._end_open_labels(self._progress.end or 0)
            if self._replacement:
                self._settled.wait()
            self._flush()
            self._writer.finish()
        except OSError as failure:
            path = self._base if self._replacement else failure.filename or self._writer.path
            error = f"cannot write {path}: {cause(failure)}; {self._what_is_left()}"
        except GputuiError as failure:
            error = str(failure)
        except Exception as failure:  # Whoever waits for the end must hear of it.
            debug.log("the recorder failed", traceback=True)
            error = f"the recorder failed with {failure!r}; {self._what_is_left()}"
        with suppress(OSError):
            self._writer.close()
            if self._replacement:
                self._replacement.abandon()
        if self._collector:
            self._collector.close()
        self._report(replace(self._progress_now(), stopped=True, error=error))

    def _progress_now(self) -> Progress:
        return self._progress.sized(self._writer.size, replacing=self._replacement is not None)

    def _write_until_told(self) -> None:
        flushed_at = time.monotonic()
        while True:
            wait = _LATEST_FLUSH_S
            with suppress(queue.Empty):
                left = max(0.0, flushed_at + wait - time.monotonic())
                if self._collector or self._replacement:
                    left = min(left, _COLLECT_EVERY_S)
                if (item := self._queue.get(timeout=left)) is None:
                    return
                self._write(item)
                if isinstance(item, Sample | Tick):
                    wait = _FLUSH_EVERY_S if self._progress.samples > 1 else 0.0
            if time.monotonic() - self._collected_at >= _COLLECT_EVERY_S:
                self._collect()
            if time.monotonic() - flushed_at >= wait or self._may_replace():
                flushed_at = time.monotonic()
                self._flush()

    def _collect(self) -> None:
        if self._collector and isinstance(system := self._in_force.get((0, Kind.SYSTEM)), System):
            for found in self._collector.collect(system.gpus):
                self._write(found)
        self._collected_at = time.monotonic()

    def _flush(self) -> None:
        self._writer.flush()
        if self._writer.deleted:
            raise OSError(errno.ENOENT, "it, or its folder, was deleted")
        if self._replacement and self._may_replace():
            self._replacement.complete()
            self._replacement = None
        self._report(self._progress_now())

    def _may_replace(self) -> bool:
        return bool(self._replacement and self._is_confirmed and self._progress.samples)

    def _write(self, item: Item) -> None:
        if isinstance(item, Sample | Tick):
            self._count(item)
        record, host = unwrapped(item)
        if isinstance(record, Tick):
            return
        if isinstance(record, Label | LabelRemoval):
            self._labels.put(record)
        elif isinstance(record, Event) and record.kind in SWITCHES:
            self._switch = record
        self._in_force.put(record, host)
        self._writer.add(record, host)

    def _count(self, sample: Sample | Tick) -> None:
        if self._part_start is None:
            self._part_start = sample.time
        age = sample.time - self._part_start + sample.interval / 2
        if self._plan.rotate and age > self._plan.rotate and not self._replacement:
            self._rotate(sample.time)
        self._progress = self._progress.including(sample.time)

    def _rotate(self, moment: float) -> None:
        """Each part opens alone, so it starts with all that is in force."""
        if keep := self._plan.keep:  # Room is made before it is needed.
            remove_old_parts(self._base, max(1, keep - 1))
        self._flush()
        self._writer.finish()
        self._writer, self._part_start = next_writer(self._base, keep), moment
        for record, host in self._in_force.at(moment):
            self._writer.add(record, host)
        for label in self._labels.values():
            self._writer.add(label)
        if self._switch and self._switch.kind == TRACING_OFF:
            self._writer.add(replace(self._switch, time=moment))

    def _end_open_labels(self, moment: float) -> None:
        for label in self._labels.values():
            self._writer.add(ended(label, moment))
        self._labels.clear()

    def _what_is_left(self) -> str:
        if self._replacement and not self._replacement.is_in_place:
            return "the old recording is kept"
        try:
            if self._writer.deleted:
                rescue_folder().mkdir(0o700, parents=True, exist_ok=True)
                copy = rescue_folder() / f"{time.strftime('%Y%m%d-%H%M%S')}-{self._base.name}"
                self._writer.copy_to(copy)
                return f"what was recorded is in {copy}"
        except (OSError, ValueError):
            if not self._writer.path.exists():
                return "the recording has stopped"
        return "what was written so far can be opened"


class RecordingTask:
    """One recording, as the sampler's event loop sees it."""

    def __init__(self, plan: Plan, report: Callable[[Progress], None]) -> None:
        """Until the recording has stopped, `report` may be called on any thread."""
        self.plan, self._report = plan, report
        self._loop = asyncio.get_running_loop()
        self._recorder: Recorder | None = None
        self._collector: Collector | None = None
        replacing = plan.if_exists == "replace" and plan.path is not None
        self._progress = Progress(plan.path, duration=plan.duration, replacing=replacing)
        self.ready = asyncio.Event()
        """Set once it takes samples, or has failed to."""
        self.outcome: asyncio.Future[Progress] = self._loop.create_future()

    @property
    def follows(self) -> float:
        return self._recorder.follows if self._recorder else 0.0

    async def open(
        self,
        check: Callable[[Plan], None],
        clock_offset: Callable[[], float],
        warn: Callable[[str], None],
    ) -> None:
        """`check` may refuse the plan, before the file is touched. Any thread may `warn`."""

        def from_thread(progress: Progress) -> None:
            if progress.stopped:
                self._loop.call_soon_threadsafe(self._update, progress)
            else:
                self._report(progress)

        try:
            check(self.plan)
            if self.plan.trace:
                self._collector = _open_trace(Path(self.plan.trace), clock_offset, warn)
            if self.plan.path:
                self._recorder = await asyncio.to_thread(
                    Recorder, self.plan, from_thread, self._collector
                )
            self._update(self._progress)
        except GputuiError as error:
            self._update(replace(self._progress, stopped=True, error=str(error)))

    def add(self, item: Item) -> None:
        if self._recorder:
            self._recorder.add(item)
        elif isinstance(item, Sample | Tick):
            self._update(self._progress.including(item.time))

    def switch_tracing(self, on: bool | None) -> bool:
        """Returns whether it is on. None changes nothing."""
        if not self._collector:
            raise GputuiError("this recording traces no kernels; start it with --kernels")
        if on is not None:
            self._collector.switch.on = on
        return self._collector.switch.on

    def follow_phase(self, before: set[Label], after: set[Label]) -> None:
        """Takes the labels that run before and after a phase begins or ends."""
        if self._collector:
            switch = self._collector.switch
            if changed := [it for it in before ^ after if it.name == switch.label]:
                switch.on = any(label in after for label in changed)

    def settle(self, *, confirmed: bool) -> None:
        if self._recorder:
            self._recorder.settle(confirmed=confirmed)

    def finish(self) -> None:
        if self._recorder:
            self._recorder.finish()
        else:
            self._update(replace(self._progress, stopped=True))

    def _update(self, progress: Progress) -> None:
        self._progress = progress
        if progress.stopped:
            self.outcome.set_result(progress)
        self._report(progress)


def _open_trace(
    folder: Path, clock_offset: Callable[[], float], warn: Callable[[str], None]
) -> "Collector":
    from gputui.tracing.collector import Collector

    try:
        return Collector(folder, clock_offset, warn)
    except OSError as error:
        raise GputuiError(f"cannot read the trace in {folder}: {cause(error)}") from error
