"""The frames that go down the pipe, and what is left out while nobody reads it."""

import os
import select
import sys
import threading
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import suppress

from gputui.control.protocol import Notice, encode_notice
from gputui.gpd.encoder import Interleaver
from gputui.gpd.framing import SIGNATURE, Kind, frame
from gputui.model.annotations import Event, Label, LabelRemoval
from gputui.model.labels import OpenLabels
from gputui.model.processes import Snapshot
from gputui.model.records import Record
from gputui.model.samples import Sample
from gputui.text import count

SAMPLE_BACKLOG_BYTES = 8 << 20
"""Past this, samples are dropped. Labels and events are dropped past twice as much."""


class Pipe:
    """Never blocks, on any thread. While the reader is away, frames wait."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._waiting: deque[bytes] = deque([SIGNATURE])
        self._size = len(SIGNATURE)
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="pipe", daemon=True).start()

    @property
    def backlog(self) -> int:
        return self._size

    def send(self, data: bytes) -> None:
        with self._changed:
            if not self._size:  # Waking the thread costs more than the write.
                data = data[self._write_at_once(data) :]
            if data:
                self._waiting.append(data)
                self._size += len(data)
                self._changed.notify_all()

    def drain(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._size, timeout)

    def _write_at_once(self, data: bytes) -> int:
        """How much of it the pipe took without waiting. Windows cannot tell beforehand."""
        if sys.platform != "win32" and select.select([], [self._descriptor], [], 0)[1]:
            with suppress(OSError):
                return os.write(self._descriptor, data[: select.PIPE_BUF])
        return 0

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                data = b"".join(self._waiting)
                self._waiting.clear()
            rest = memoryview(data)
            with suppress(OSError):  # The reader has gone, which the end of stdin also says.
                while rest:
                    rest = rest[os.write(self._descriptor, rest) :]
            with self._changed:
                self._size -= len(data)
                self._changed.notify_all()


class OutputStream:
    def __init__(self, pipe: Pipe, *, streaming: bool) -> None:
        self.streaming = streaming
        """Whether samples and process lists are sent."""
        self._pipe, self._encoder = pipe, Interleaver()
        self._unsent_snapshots: dict[int, Snapshot] = {}
        self._dropped: Counter[int] = Counter()
        self._open_labels = OpenLabels()
        self._dropped_labels = 0

    @property
    def backed_up(self) -> bool:
        return self._pipe.backlog > SAMPLE_BACKLOG_BYTES

    def notify(self, notice: Notice) -> None:
        self._pipe.send(frame(Kind.NOTICE, encode_notice(notice)))

    def send(self, record: Record, host: int = 0) -> None:
        if isinstance(record, Snapshot):
            self._unsent_snapshots[host] = record  # Sent with its sample: one wake-up.
        elif isinstance(record, Sample):
            if self.streaming:
                self._send_sample(record, host)
        elif self._admits(record):
            self._encoder.add(record, host)
            self._pipe.send(self._encoder.flush())

    def send_labels(self, changes: Iterable[Label | LabelRemoval], now: float) -> None:
        """In one write. Those that find no room are counted, and told with the next that do."""
        for change in changes:
            if self._admits(change):
                self._encoder.add(change)
            elif isinstance(change, Label) and change.end is not None:
                self._dropped_labels += 1
        if self._dropped_labels and not self.backed_up:
            text = f"the stream was not being read; {count(self._dropped_labels, 'label')} left out"
            self._encoder.add(Event(now, "dropped", text))
            self._dropped_labels = 0
        self._pipe.send(self._encoder.flush())

    def _send_sample(self, sample: Sample, host: int) -> None:
        if self.backed_up:
            self._dropped[host] += 1
            return
        if dropped := self._dropped.pop(host, 0):
            text = f"the stream was not being read; {count(dropped, 'sample')} left out"
            self._encoder.add(Event(sample.time, "dropped", text), host)
        if snapshot := self._unsent_snapshots.pop(host, None):
            self._encoder.add(snapshot._replace(time=sample.time), host)
        self._encoder.add(sample, host)
        self._pipe.send(self._encoder.flush())

    def _admits(self, record: Record) -> bool:
        has_room = self._pipe.backlog <= 2 * SAMPLE_BACKLOG_BYTES
        if isinstance(record, Label | LabelRemoval):
            return self._open_labels.admit(record, has_room=has_room)
        return has_room or not isinstance(record, Event)
