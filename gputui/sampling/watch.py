"""The latest that one GPU has answered, and how old it is."""

import time

from gputui.model.processes import Usage
from gputui.model.samples import STATE, Readings
from gputui.model.system import State
from gputui.sources.protocol import GpuSource, SlowReading, Unavailable

_STALLED_AFTER_S = 2.0
_SLOW_KEEPS_S = 3.0


class Watch:
    """The `poll` methods run on worker threads; each ends in one assignment."""

    def __init__(self, source: GpuSource) -> None:
        self.source = source
        self.state = State.OK
        self._quick: tuple[float, Readings | State] = 0.0, {}
        self._slow = 0.0, SlowReading({}, ())

    def poll(self) -> None:
        asked = time.monotonic()
        try:
            self._quick = asked, self.source.read()
        except Unavailable as error:
            self._quick = asked, error.state

    def poll_slow(self) -> None:
        asked = time.monotonic()
        try:
            self._slow = asked, self.source.read_slow()
        except Unavailable:
            self._slow = asked, SlowReading({}, ())

    def collect(self, tick_start: float, blocked_for: float) -> Readings:
        """This tick's readings, which also settles `state`. An old answer is no answer."""
        asked, answer = self._quick
        quick: Readings = {}
        if asked < tick_start:
            self.state = State.STALLED if blocked_for >= _STALLED_AFTER_S else self.state
        elif isinstance(answer, State):
            self.state = answer
        else:
            self.state, quick = State.OK, answer
        slow = self._slow_reading(tick_start).readings if quick else {}
        return {
            gpu.key: {STATE: self.state.value, **slow.get(gpu.key, {}), **quick.get(gpu.key, {})}
            for gpu in self.source.gpus
        }

    def usages(self, tick_start: float) -> list[Usage]:
        return list(self._slow_reading(tick_start).usages)

    def _slow_reading(self, tick_start: float) -> SlowReading:
        asked, reading = self._slow
        return reading if tick_start - asked < _SLOW_KEEPS_S else SlowReading({}, ())
