"""What the service drives: the sampler of this machine, or that of other hosts."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from gputui.control.protocol import Plan
from gputui.model.annotations import Event
from gputui.model.records import Item
from gputui.sampling.clock import STEP_S, Clock
from gputui.units import format_duration


class BaseSampler(ABC):
    def __init__(self, clock: Clock, emit: Callable[[Item], None]) -> None:
        self._clock, self._emit = clock, emit

    @abstractmethod
    async def start(self) -> None:
        """Returns when a recording can begin."""

    @abstractmethod
    async def tick(self, interval: float) -> None: ...

    @abstractmethod
    def check(self, plan: Plan) -> None:
        """Raises if what the plan needs is not there."""

    @abstractmethod
    def in_force(self) -> list[Item]:
        """What a recording that begins now starts with."""

    def cancel_start(self) -> None:  # noqa: B027 (optional)
        """The end has been ordered, so `start` need not wait any longer."""

    async def close(self) -> None:  # noqa: B027 (optional)
        """End whatever would run on."""

    def follow_clock(self) -> None:
        if step := self._clock.follow_wall():
            self._emit(Event(self._clock.now(), "clock", _step_text(step)))

    def go_on_after(self, moment: float) -> None:
        """Keeps samples in order when a file is continued that was written by a faster clock."""
        if (shift := self._clock.not_before(moment + 0.001)) >= STEP_S:
            self._emit(Event(self._clock.now(), "clock", _step_text(-shift)))


def _step_text(step: float) -> str:
    if step > 0:
        return f"the machine slept, or its clock was set forward, by {format_duration(step)}"
    return f"the clock was set back by {format_duration(-step)}; times go on by the old clock"
