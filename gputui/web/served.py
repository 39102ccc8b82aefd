"""What the server shows: this machine or a recording, shared by all clients."""

import threading
import time
from collections.abc import Callable, Hashable

from gputui.control.protocol import Options
from gputui.errors import OUT_OF_MEMORY, GputuiError
from gputui.gpd.decoder import Decoder
from gputui.gpd.files import is_being_recorded
from gputui.gpd.framing import Frame
from gputui.importers.loading import Loaded
from gputui.model.timeline import Timeline
from gputui.sampling.client import SamplerProcess, Update

HISTORY_S = 3600.0
_OVERDUE_S = 10.0
_MOST_ANSWERS, _MOST_KEPT_BYTES = 256, 32 << 20
_FILE_POLL_S = 0.5


class Served:
    def __init__(self, name: str, timeline: Timeline) -> None:
        self.name, self.timeline = name, timeline
        self.growing = True
        self._lock = threading.Lock()
        self._answers: dict[Hashable, bytes] = {}
        self._edge, self._heard = timeline.span.end, time.monotonic()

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


class Machine(Served):
    """The sampler has a process of its own, so no number of clients can make it late."""

    def __init__(self, options: Options, warn: Callable[[str], None]) -> None:
        self._decoder, self._warn = Decoder(), warn
        super().__init__("", self._decoder.timeline)
        self._ready, self._ended = threading.Event(), threading.Event()
        self._failure = "the sampler was stopped"
        self._sampler = SamplerProcess(options, self._take_in)
        try:
            self._ready.wait()
            if self._ended.is_set():
                self.wait()
            self.timeline.system.require_working_driver()
            self.timeline.system.require_gpus(options.gpus or ())
        except BaseException:
            self.close()
            raise
        self.name = self.timeline.system.host_name or "This machine"

    def wait(self) -> None:
        self._ended.wait()
        raise GputuiError(self._failure)

    def close(self) -> None:
        self._sampler.close()

    def _take_in(self, update: Update) -> None:
        if update.frames:
            try:
                self._keep(update.frames)
            except MemoryError:
                update = Update(ended=True, error=OUT_OF_MEMORY)
        for warning in update.warnings:
            self._warn(warning)
        if update.ended:
            self._failure = update.error or self._failure
            self._ended.set()
        if update.ended or len(self.timeline):
            self._ready.set()

    def _keep(self, frames: list[Frame]) -> None:
        with self._lock:
            self._decoder.feed(frames)
            self._decoder.settle()
            self.timeline.trim(self.timeline.span.end - HISTORY_S)
            self._note_news()


class Recording(Served):
    """Follows a file that is still being recorded."""

    def __init__(self, loaded: Loaded, choose: Callable[[Loaded], Timeline]) -> None:
        super().__init__(loaded.name, choose(loaded))
        if not len(self.timeline):
            raise GputuiError("the recording holds no samples")
        self._loaded, self._choose, self._looked = loaded, choose, time.monotonic()
        self.growing = self._is_being_recorded()

    def _is_being_recorded(self) -> bool:
        reader = self._loaded.reader
        return bool(reader and is_being_recorded(reader.paths[-1]))

    def _catch_up(self) -> None:
        if time.monotonic() - self._looked < _FILE_POLL_S:
            return
        self._looked = time.monotonic()
        changed, growing = self._loaded.catch_up(), self._is_being_recorded()
        if changed or growing != self.growing:
            self.timeline, self.growing = self._choose(self._loaded), growing
            self._note_news()
