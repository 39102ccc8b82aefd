"""What the server shows: this machine or a recording, shared by all clients."""

import math
import threading
import time
from collections.abc import Callable, Hashable, Sequence

from gputui.control.protocol import Options
from gputui.errors import GputuiError
from gputui.gpd.reader import FileRecording
from gputui.history.overview import Overview
from gputui.history.reduction import STEP_S
from gputui.history.series import Series
from gputui.live.feed import Feed
from gputui.live.recording import LiveRecording
from gputui.model.recording import Recording
from gputui.model.timeline import Span, Timeline

HISTORY_S = 3600.0
_OVERDUE_S = 10.0
_MOST_ANSWERS, _MOST_KEPT_BYTES = 256, 32 << 20
_FILE_POLL_S = 0.5
_SERIES_KEPT_S = 2 * HISTORY_S


class Served:
    def __init__(self, recording: Recording) -> None:
        self._recording, self.name = recording, recording.name
        self._lock = threading.Lock()
        self._answers: dict[Hashable, bytes] = {}
        self._edge, self._heard = recording.span.end, time.monotonic()

    @property
    def timeline(self) -> Timeline:
        return self._recording.timeline

    @property
    def growing(self) -> bool:
        return self._recording.growing

    @property
    def stalled(self) -> bool:
        """More samples should come, and are long overdue."""
        silence = time.monotonic() - self._heard
        return self.growing and silence > _OVERDUE_S + 2 * self.timeline.interval

    def answer(self, question: Hashable, work_out: Callable[[], bytes]) -> bytes:
        """Once for each sample, however many clients ask. The timeline stands still meanwhile."""
        with self._lock:
            self._catch_up()
            key = question, self.stalled
            if key not in self._answers:
                kept = sum(map(len, self._answers.values()))
                if len(self._answers) >= _MOST_ANSWERS or kept > _MOST_KEPT_BYTES:
                    self._answers.clear()
                self._answers[key] = work_out()
            return self._answers[key]

    def answer_within(
        self,
        question: Hashable,
        choose: Callable[[Timeline], Span],
        work_out: Callable[[Timeline], bytes],
        points: float = math.inf,
    ) -> bytes:
        """For one about any span of time, of which it tells no more than so many points."""
        return self.answer(question, lambda: work_out(self.timeline))

    def wait(self) -> None:
        """Until there is nothing more to serve."""
        threading.Event().wait()

    def close(self) -> None:
        pass

    def _catch_up(self) -> None:
        pass

    def _note_news(self) -> None:
        self._answers.clear()
        if self.timeline.span.end != self._edge:
            self._edge, self._heard = self.timeline.span.end, time.monotonic()


class ServedMachine(Served):
    """The sampler has a process of its own, so no number of clients can make it late."""

    def __init__(self, options: Options, warn: Callable[[str], None]) -> None:
        self._live, self._warn = LiveRecording(Feed(options)), warn
        try:
            for warning in self._live.receive_until(lambda: self._live.has_times):
                warn(warning)
            self._live.require_readings()
        except BaseException:
            self.close()
            raise
        super().__init__(self._live)
        self.name = self.timeline.system.host_name or "This machine"

    def wait(self) -> None:
        while not self._live.failure:
            self._live.feed.wait()
            with self._lock:
                received = self._live.receive()
                self._live.trim(self._live.span.end - HISTORY_S)
                if received.sampled:
                    self._note_news()
            for warning in received.warnings:
                self._warn(warning)
        raise GputuiError(self._live.failure)

    def close(self) -> None:
        self._live.feed.close()


class ServedFile(Served):
    """Follows a file that is still being recorded."""

    def __init__(self, recording: Recording) -> None:
        if not len(recording.only_host()):
            raise GputuiError("the recording holds no samples")
        super().__init__(recording)
        self._looked = time.monotonic()

    def _catch_up(self) -> None:
        if time.monotonic() - self._looked >= _FILE_POLL_S:
            self._looked = time.monotonic()
            if self._recording.catch_up():
                self._recording.only_host()
                self._note_news()


class ServedSeries(ServedFile):
    """Holds the latest hours of a rotated recording, and reads the rest for whoever asks.

    No reading is done under the lock, so that neither a rotation nor a wide range delays others.
    """

    def __init__(self, series: Series, hosts: Sequence[str], warn: Callable[[str], None]) -> None:
        self._series, self._hosts, self._warn = series, hosts, warn
        self._overview, self._reading = Overview(series), threading.Lock()
        self._last_read: tuple[Hashable, bytes] = None, b""
        self._problem: str | None = None
        self._since, recording = self._open_latest()
        super().__init__(recording)

    def answer_within(
        self,
        question: Hashable,
        choose: Callable[[Timeline], Span],
        work_out: Callable[[Timeline], bytes],
        points: float = math.inf,
    ) -> bytes:
        with self._lock:
            span, whole = choose(self.timeline), self.timeline.span
            is_held = max(span.start, whole.start) >= self._since
        if is_held:
            return super().answer_within(question, choose, work_out)
        with self._reading:
            if self._last_read[0] != (key := (question, span, whole.start)):
                if span.duration / points >= 2 * STEP_S:
                    self._overview.summarise(self._overview.missing(span))
                    recording = self._overview.open([]).choose(self._hosts)
                else:
                    recording = self._open([span])
                self._last_read = key, work_out(recording.only_host())
            return self._last_read[1]

    def wait(self) -> None:
        while True:
            time.sleep(_FILE_POLL_S)
            self.follow()

    def follow(self) -> None:
        """Take in what has been recorded, and after a rotation, the new part."""
        try:
            with self._lock:
                self._catch_up()
            if isinstance(self._recording, FileRecording) and self._recording.is_outdated:
                since, recording = self._open_latest()
                recording.only_host()
                with self._lock:
                    self._since, self._recording = since, recording
                    self._note_news()
            self._problem = None
        except GputuiError as error:
            if str(error) != self._problem:
                self._warn(str(error))
            self._problem = str(error)

    def _open_latest(self) -> tuple[float, Recording]:
        since = self._open([]).span.end - _SERIES_KEPT_S
        recording = self._open([Span(since, math.inf)])
        if isinstance(recording, FileRecording):
            recording.reloads = False
        return since, recording

    def _open(self, spans: Sequence[Span]) -> Recording:
        return self._series.open(spans).choose(self._hosts)
