"""The latest that one GPU has answered, and how old it is."""

import time

from gputui.model.processes import Usage
from gputui.model.samples import STATE, Readings
from gputui.model.system import State
from gputui.sources.protocol import GpuSource, SlowReading, Unavailable

_STALLED_AFTER_S = 2.0
_SLOW_KEEPS_S = 3.0
_NOTHING = SlowReading({}, ())


class Watch:
    """The `poll` methods run on worker threads; each ends in one assignment."""

    def __init__(self, source: GpuSource) -> None:
        self.source = source
        self.state = State.OK
        self.failures: dict[str, str] = {}
        """What the source raised that it should not have, once for each type of error."""
        self._quick: tuple[float, Readings | State] = 0.0, {}
        self._collected: tuple[float, Readings | State] = self._quick
        self._slow = 0.0, _NOTHING
        self._first_means: Readings = {}

    def poll(self) -> None:
        asked = time.monotonic()
        try:
            self._quick = asked, self.source.read()
        except Unavailable as error:
            self._quick = asked, error.state
        except Exception as error:
            self._note(error)
            self._quick = asked, State.LOST

    def poll_slow(self) -> None:
        asked = time.monotonic()
        try:
            self._slow = asked, self.source.read_slow()
        except Exception as error:
            if not isinstance(error, Unavailable):
                self._note(error)
            self._slow = asked, _NOTHING

    def skip_answer(self) -> None:
        """Only its means are kept, for the first sample, which has no interval of its own."""
        self._collected = _, answer = self._quick
        gpu = self.source.gpus[0]
        values = {} if isinstance(answer, State) else answer.get(gpu.key, {})
        self._first_means = {gpu.key: {m: v for m, v in values.items() if m in gpu.averaged}}

    def collect(self, tick_start: float, blocked_for: float) -> Readings:
        """This tick's readings, which also settles `state`.

        An answer counts once. One that just missed its tick counts for the next, so that a driver
        slower than the interval still gives readings.
        """
        earlier, self._collected = self._collected, self._quick
        asked, answer = self._collected
        quick: Readings = {}
        if self._collected is earlier or tick_start - asked >= _STALLED_AFTER_S:
            self.state = State.STALLED if blocked_for >= _STALLED_AFTER_S else self.state
        elif isinstance(answer, State):
            self.state = answer
        else:
            self.state, quick = State.OK, answer
        slow = self._slow_reading(tick_start).readings if quick else {}
        readings = {
            gpu.key: {STATE: self.state.value, **slow.get(gpu.key, {}), **quick.get(gpu.key, {})}
            for gpu in self.source.gpus
        }
        first_means, self._first_means = self._first_means, {}
        for key in first_means.keys() & quick.keys():
            readings[key].update(first_means[key])
        return readings

    def usages(self, tick_start: float) -> list[Usage]:
        return list(self._slow_reading(tick_start).usages)

    def _slow_reading(self, tick_start: float) -> SlowReading:
        asked, reading = self._slow
        return reading if tick_start - asked < _SLOW_KEEPS_S else _NOTHING

    def _note(self, error: Exception) -> None:
        """One odd driver answer must not end the recording of every other GPU."""
        kind = type(error).__name__
        self.failures = {kind: f"reading this GPU failed with {kind}: {error}", **self.failures}
