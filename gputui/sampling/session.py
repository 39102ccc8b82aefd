"""A recording with no screen: what `gputui record` and `gputui.record` share."""

import os
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gputui.control.client import enclosing_ids
from gputui.control.protocol import Options, Plan, Progress
from gputui.errors import GputuiError
from gputui.gpd.files import existing_parts
from gputui.model.system import System
from gputui.sampling.client import SamplerProcess, Update


class Session:
    def __init__(self, options: Options, plan: Plan) -> None:
        self._plan = plan = replace(plan, needs_gpus=options.gpus or ())
        self._is_new = not any(map(os.path.lexists, self.files()))
        self.progress = Progress(plan.path)
        self.system: System | None = None
        self.error: str | None = None
        self._started = threading.Event()
        self.in_place = threading.Event()
        """Set once the file has its name, or never will."""
        self.over = threading.Event()
        self.sampler = SamplerProcess(options, self._update, plan)

    @property
    def nesting(self) -> str:
        """The value of the variable that leads labels from a wrapped command here."""
        return ",".join([self.sampler.id, *enclosing_ids()])

    def files(self) -> list[Path]:
        if self._plan.path is None:
            return []
        base = Path(self._plan.path)
        return list(existing_parts(base).values()) if self._plan.rotate else [base]

    def check_start(self, interrupted: Callable[[], object] = lambda: False) -> None:
        """Wait for the first sample, and raise if there will be none."""
        while not self._started.wait(0.1):
            if self.sampler.options.hosts and interrupted():  # They can take long to time out.
                self.sampler.ask_to_close()
        if self.error or not self.progress.samples:
            self.abandon()
            raise GputuiError(self.error or "the recording was stopped before it began")

    def abandon(self) -> None:
        """Stop, and leave no file where there was none."""
        self.sampler.close()
        if self._is_new and self.progress.samples:
            for path in self.files():
                path.unlink(missing_ok=True)

    def observe(self, update: Update) -> None:
        """Called on the reader thread, after `progress` and `error` have taken the update in."""

    def _update(self, update: Update) -> None:
        self.system = update.system or self.system
        self.progress = update.progress[-1] if update.progress else self.progress
        self.error = self.error or self.progress.error or update.error
        if self.progress.samples:
            self._started.set()
            if not self.progress.replacing:
                self.in_place.set()
        self.observe(update)
        if self.progress.stopped or update.ended:
            self.over.set()
            self.in_place.set()
            self._started.set()
