"""One recording, as the sampler's event loop sees it."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from gputui.errors import GputuiError
from gputui.model.samples import Sample
from gputui.sampling.items import Item, Tick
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

    async def open(self, check: Callable[[Plan], None]) -> None:
        """`check` may refuse the plan, before the file is touched."""

        def from_thread(progress: Progress) -> None:
            self._loop.call_soon_threadsafe(self._update, progress)

        try:
            check(self.plan)
            if self.plan.path:
                self._recorder = await asyncio.to_thread(Recorder, self.plan, from_thread)
            self._update(self._progress)
        except GputuiError as error:
            self._update(replace(self._progress, stopped=True, error=str(error)))

    def add(self, item: Item) -> None:
        if self._recorder:
            self._recorder.add(item)
        elif isinstance(item, Sample | Tick):
            self._update(self._progress.including(item.time))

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
