"""One recording, as the sampler's event loop sees it."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from gputui.errors import GputuiError
from gputui.gpd.encoder import Record
from gputui.model.samples import Sample
from gputui.model.system import System
from gputui.sampling.messages import Plan, Progress
from gputui.sampling.recorder import Recorder


class Take:
    def __init__(self, plan: Plan, report: Callable[[Progress], None]) -> None:
        self.plan, self._report = plan, report
        self._loop = asyncio.get_running_loop()
        self._recorder: Recorder | None = None
        self._progress = Progress(plan.path, duration=plan.duration)
        self.ready = asyncio.Event()
        """Set once it takes samples, or has failed to."""
        self.outcome: asyncio.Future[Progress] = self._loop.create_future()

    @property
    def follows(self) -> float:
        return self._recorder.follows if self._recorder else 0.0

    async def open(self, system: System) -> None:
        def from_thread(progress: Progress) -> None:
            self._loop.call_soon_threadsafe(self._update, progress)

        try:
            if self.plan.needs_driver:
                system.require_working_driver()
            if not system.driver_broken:
                system.require_gpus(self.plan.needs_gpus)
            if self.plan.path:
                self._recorder = await asyncio.to_thread(Recorder, self.plan, from_thread)
            self._update(self._progress)
        except GputuiError as error:
            self._update(replace(self._progress, stopped=True, error=str(error)))

    def add(self, record: Record) -> None:
        if self._recorder:
            self._recorder.add(record)
        elif isinstance(record, Sample):
            self._update(self._progress.including(record.time))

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
