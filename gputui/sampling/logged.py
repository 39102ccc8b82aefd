"""Turns the calls of `gputui.log`, from any number of ranks, into few enough points."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from gputui.model.annotations import Event
from gputui.model.catalogue import Metric
from gputui.model.logged import NOT_FINITE, STEP_NUMBERS, is_in_step, logged_metric
from gputui.model.samples import Points
from gputui.model.system import HOST

MAX_NAMES = 512
BURST_POINTS, POINTS_A_SECOND = 50_000, 8
"""Of all names together. A month at that rate is within what a file may hold."""
_CUT_POINTS = 200
"""What may be overdrawn to keep work on its own side of a label's edge."""
_QUIET_S, _SKEW_S, _TOLD_S = 0.25, 60.0, 60.0
_ACTIVE_S = 60.0
_LARGEST = 1e100
"""Sums of such values stay finite."""


@dataclass(eq=False)
class _Series:
    """A point stands for a round of calls: one from each rank or, short of points, several."""

    metric: Metric
    round: dict[object, float] = field(default_factory=dict)
    """By sender, its latest value, or the sum of its counts."""
    moments: dict[object, float] = field(default_factory=dict)
    """By sender, when it last added to the round."""
    is_folded: bool = False
    heard_at: float = 0.0
    stored_at: float = 0.0
    told_at: float = -math.inf
    points: list[tuple[float, float]] = field(default_factory=list)
    reached: dict[object, float] = field(default_factory=dict)
    """Of steps: how far each sender has come. The furthest counts."""
    total: float = 0.0
    start: tuple[float, float] = (0.0, 0.0)
    """When the first of those senders came, and the total then."""

    def add(self, sender: object, moment: float, value: float) -> None:
        self.is_folded |= sender in self.round
        self.heard_at, self.moments[sender] = max(self.heard_at, moment), moment
        self.round[sender] = value + self.round.get(sender, 0) * self.metric.is_count
        if self.metric.is_count and is_in_step(self.metric):
            if not self.reached:
                self.start = moment, self.total
            since, total = self.start
            before = total if moment - since < _SKEW_S else self.total
            self.reached[sender] = self.reached.get(sender, before) + value

    def close_round(self) -> None:
        value = math.fsum(self.round.values())
        if not self.metric.is_count:
            value /= len(self.round)
        elif self.reached:
            value = max(0, max(self.reached.values()) - self.total)
            self.total += value
        # The first rank's time, since the last may come after another has ended the label. Of two
        # points for one moment, only the later would count.
        self.stored_at = max(min(self.moments.values()), self.stored_at + 2e-6)
        self.points.append((self.stored_at, value))
        self.round, self.moments, self.is_folded = {}, {}, False


class LogMerger:
    def __init__(self) -> None:
        self._series: dict[str, _Series] = {}
        self._active: dict[str, _Series] = {}
        self._events: list[Event] = []
        self._steps: dict[object, float | None] = {}
        """By sender, its last step number. None if it counts its steps itself."""
        self._spare, self._filled_at = float(BURST_POINTS), 0.0
        self._is_full = False

    def add(self, sender: object, moment: float, values: Mapping[str, object]) -> None:
        self._refill(moment)
        numbers = {name: it for name, it in values.items() if isinstance(it, int | float)}
        for name, value in (numbers | self._steps_in(sender, numbers)).items():
            if not (series := self._named(name, moment)):
                continue
            if not abs(value) < _LARGEST or (value < 0 and series.metric.is_count):
                self._refuse(series, moment, value)
                continue
            if sender in series.round and self._may_store(series):
                self._close(series)
            series.add(sender, moment, value)

    def cut(self) -> None:
        """At a label's edge."""
        if self._spare > -_CUT_POINTS:
            for series in self._active.values():
                if series.is_folded:
                    self._close(series)

    def forget(self, sender: object) -> None:
        self._steps.pop(sender, None)
        for series in self._series.values():
            if sender in series.reached:
                if sender in series.round:
                    self._close(series)
                del series.reached[sender]

    def take(self, now: float, *, is_last: bool = False) -> Iterator[Points | Event]:
        """A round stays open while other ranks may still join it."""
        self._refill(now)
        for series in list(self._active.values()):
            is_over = now - series.heard_at > _QUIET_S and self._may_store(series, now)
            if series.round and (is_last or is_over):
                self._close(series)
            if series.points:
                points, series.points = series.points, []
                times, values = zip(*points, strict=True)
                yield Points(series.metric, HOST, times, values)
            elif not series.round and now - series.heard_at > _ACTIVE_S:
                del self._active[series.metric.id]
        events, self._events = self._events, []
        yield from events

    def _named(self, name: str, moment: float) -> _Series | None:
        metric = logged_metric(name)
        if metric.id not in self._series and len(self._series) >= MAX_NAMES:
            if not self._is_full:
                text = f"{metric.id} and later names are left out: a recorder takes {MAX_NAMES}"
                self._events.append(Event(moment, "dropped", text))
            self._is_full = True
            return None
        series = self._series.get(metric.id) or self._series.setdefault(metric.id, _Series(metric))
        self._active[metric.id] = series
        return series

    def _steps_in(self, sender: object, numbers: Mapping[str, float]) -> dict[str, float]:
        if "steps" in numbers:
            self._steps[sender] = None
        number = next((numbers[name] for name in STEP_NUMBERS if name in numbers), math.nan)
        if not abs(number) < _LARGEST or (before := self._steps.get(sender, math.inf)) is None:
            return {}
        self._steps[sender] = number
        # It starts again with each epoch, and a resumed job's begins anywhere.
        return {} if number == before else {"steps": number - before if number > before else 1}

    def _refuse(self, series: _Series, moment: float, value: float) -> None:
        """Told when it begins, and not for each step that follows."""
        if moment - series.told_at > _TOLD_S:
            id_ = series.metric.id
            if abs(value) < _LARGEST:
                event = Event(moment, "dropped", f"{id_} is a count, so {value:g} is left out")
            else:
                shown = value if isinstance(value, float) else "too large"
                event = Event(moment, NOT_FINITE, f"{id_} = {shown}")
            self._events.append(event)
        series.told_at = moment

    def _may_store(self, series: _Series, now: float = 0.0) -> bool:
        """With no points to spare, the names share half of what comes in."""
        gap = 2 * len(self._active) / POINTS_A_SECOND
        return self._spare > 0 or max(now, series.heard_at) - series.stored_at >= gap

    def _close(self, series: _Series) -> None:
        self._spare -= 1
        series.close_round()

    def _refill(self, moment: float) -> None:
        if moment > self._filled_at:
            more = (moment - self._filled_at) * POINTS_A_SECOND
            self._spare, self._filled_at = min(BURST_POINTS, self._spare + more), moment
