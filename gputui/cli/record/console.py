"""A recording that tells its warnings and faults on stderr."""

import re
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from gputui.cli.output import say
from gputui.control.protocol import Options, Plan
from gputui.gpd.frames.descriptions import decode_event, decode_system
from gputui.gpd.framing import Kind
from gputui.model.annotations import HOST_DOWN, Event
from gputui.model.plausibility import IMPLAUSIBLE
from gputui.model.system import System
from gputui.sampling.client import Update
from gputui.sampling.session import Session

if TYPE_CHECKING:
    from gputui.alerts.alerter import Alerter

_ALSO_TOLD = IMPLAUSIBLE, "dropped"
_MOST_OF_A_SORT = 8
_AGAIN_AFTER_S = 3600.0


class Faults:
    """Words each event that is news. The file has them all.

    The limit holds for each GPU, kind and seriousness apart, so that no flood hides another.
    """

    def __init__(self) -> None:
        self.systems: dict[int, System] = {}
        self._told: dict[Hashable, dict[Hashable, float]] = {}

    def line(self, event: Event, host: int) -> str | None:
        # A host that is down is told with the state of its link.
        if event.kind == HOST_DOWN or not (event.is_fault or event.kind in _ALSO_TOLD):
            return None
        sort = host, event.gpu, event.kind, event.is_serious
        told = self._told.get(sort, {})
        if event.is_fault:  # A recorder may run for months.
            told = {key: at for key, at in told.items() if event.time - at < _AGAIN_AFTER_S}
        if event.kind == "dropped":  # Each has a count of its own.
            what: Hashable = event.time, event.text
        else:
            what = event.code, re.sub(r"[-\d.,]+", "", event.text)
        if what in told or len(told) > _MOST_OF_A_SORT:
            return None
        self._told[sort] = {**told, what: event.time}
        more = "; more like it are only in the recording" * (len(told) == _MOST_OF_A_SORT)
        return f"{self._where(event, host)}{event.text}{more}"

    def _where(self, event: Event, host: int) -> str:
        system = self.systems.get(host, System())
        tag = next((gpu.tag for gpu in system.gpus if gpu.key == event.gpu), event.gpu)
        return f"{system.host_name}: " * system.remote + f"GPU {tag}: " * (tag is not None)


class ConsoleSession(Session):
    def __init__(self, options: Options, plan: Plan, alerter: "Alerter | None" = None) -> None:
        self._down: set[str] = set()
        self._faults = Faults()
        self._events: list[tuple[Event, int]] = []
        """Those that wait for the GPUs to be described."""
        self._alerter = alerter
        super().__init__(alerter.open(options, plan.path, self.tell) if alerter else options, plan)

    def check_start(self, interrupted: Callable[[], object] = lambda: False) -> None:
        super().check_start(interrupted)
        if self._alerter:
            self._alerter.start(self.sampler)

    def observe(self, update: Update) -> None:
        if self._alerter:
            self._alerter.put(update)
        for warning in update.warnings:
            self.tell(warning)
        for name, link in update.links.items():
            if link.problem:
                self._down.add(name)
                self.tell(f"{name}: {link.problem}")
            elif link.state == "ok" and name in self._down:
                self._down.remove(name)
                self.tell(f"{name} answers again")
        for found in update.frames:
            if found.kind == Kind.SYSTEM:
                fields = found.fields()
                self._faults.systems[fields.get("host", 0)] = decode_system(fields)
            elif found.kind == Kind.EVENT:
                fields = found.fields()
                self._events.append((decode_event(fields), fields.get("host", 0)))
        if self._faults.systems or update.ended:
            for event, host in self._events:
                if line := self._faults.line(event, host):
                    self.tell(line)
            self._events.clear()

    def tell(self, text: str) -> None:
        say(f"gputui: {text}")

    def summarise(self, end: Event | None, *, with_use: bool = True) -> None:
        """Once the file is complete."""
        from gputui.cli.record.summary import run_summary

        for line in run_summary(self.files(), self.progress, end, with_use=with_use):
            self.tell(line)

    def say_if_no_gpu(self) -> None:
        if self.system and self.system.gpu_problem:
            self.tell(f"no GPU found, so only the host is recorded: {self.system.gpu_problem}")
