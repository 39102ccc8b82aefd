"""One recording, as the sampler's event loop sees it."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gputui.control.protocol import Plan, Progress
from gputui.errors import GputuiError, cause
from gputui.gpd.records import Item, Tick
from gputui.model.annotations import Label
from gputui.model.samples import Sample
from gputui.recording.recorder import Recorder

if TYPE_CHECKING:
    from gputui.tracing.collector import Collector


class RecordingTask:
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
        """`check` may refuse the plan, before the file is touched."""

        def from_thread(progress: Progress) -> None:
            if progress.stopped:
                self._loop.call_soon_threadsafe(self._update, progress)
            else:
                self._report(progress)

        try:
            check(self.plan)
            if self.plan.trace:
                self._collector = self._open_trace(Path(self.plan.trace), clock_offset, warn)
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

    def _open_trace(
        self, folder: Path, clock_offset: Callable[[], float], warn: Callable[[str], None]
    ) -> "Collector":
        from gputui.tracing.collector import Collector

        def from_thread(warning: str) -> None:
            self._loop.call_soon_threadsafe(warn, warning)

        try:
            return Collector(folder, clock_offset, from_thread)
        except OSError as error:
            raise GputuiError(f"cannot read the trace in {folder}: {cause(error)}") from error

    def _update(self, progress: Progress) -> None:
        self._progress = progress
        if progress.stopped:
            self.outcome.set_result(progress)
        self._report(progress)
