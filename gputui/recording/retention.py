"""What is kept while a disk or a pipe is stuck, and what is repeated when a file begins."""

from collections import Counter
from dataclasses import replace

from gputui.gpd.framing import Kind
from gputui.gpd.records import Hosted, Record, kind_of
from gputui.model.annotations import HOST_DOWN, RECOVERED, UNHEALTHY, Event, Label, LabelRemoval
from gputui.model.health import COUNTERS
from gputui.model.labels import OpenLabels
from gputui.model.samples import Points, Sample
from gputui.text import count


class Backpressure:
    """Routine records are dropped past `limit`, and labels and events only past `last_limit`."""

    def __init__(self, reason: str, limit: int, last_limit: int) -> None:
        self._reason, self._limit, self._last_limit = reason, limit, last_limit
        self._labels = OpenLabels()
        self._dropped: Counter[tuple[int, str]] = Counter()

    def admits(self, record: Record, host: int, backlog: int) -> bool:
        kind = kind_of(record)
        has_room = backlog < (self._limit if kind.is_routine else self._last_limit)
        if isinstance(record, Label | LabelRemoval):
            # One that was let begin must end, or it would last for ever.
            if has_room := has_room or record.id in self._labels:
                self._labels.put(record)
            elif isinstance(record, Label) and record.end is not None:
                self._dropped[0, "label"] += 1
        elif kind.repeated:  # All that follows would be misread without a rare one.
            return has_room or not kind.is_routine
        elif not has_room:
            self._dropped[host, "sample" if isinstance(record, Sample) else "record"] += 1
        return has_room

    def take_losses(self, moment: float) -> list[Hosted]:
        losses = [
            Hosted(Event(moment, "dropped", f"{self._reason}; {count(n, noun)} left out"), host)
            for (host, noun), n in self._dropped.items()
        ]
        self._dropped.clear()
        return losses


class InForce(dict[tuple[int, Kind], Record]):
    """By host and kind, the latest of the records that hold until they are replaced."""

    def __init__(self) -> None:
        super().__init__()
        self._unhealthy: dict[int, dict[str | None, Event]] = {}
        self._counters: dict[tuple[int, str, str], Points] = {}

    def put(self, record: Record, host: int) -> None:
        if (kind := kind_of(record)).repeated:
            self[host, kind.frame] = record
        elif isinstance(record, Event) and record.kind == UNHEALTHY:
            self._unhealthy.setdefault(host, {})[record.gpu] = record
        elif isinstance(record, Event) and record.kind == RECOVERED:
            self._unhealthy.get(host, {}).pop(record.gpu, None)
        elif isinstance(record, Event) and record.kind == HOST_DOWN:
            self._unhealthy.pop(host, None)
        elif isinstance(record, Points) and record.metric.id in COUNTERS:
            self._counters[host, record.device, record.metric.id] = record

    def at(self, moment: float, only_host: int | None = None) -> list[Hosted]:
        return (
            [
                Hosted(repeated(record, moment), host)
                for (host, _), record in self.items()
                if only_host in (None, host) and (repeated := kind_of(record).repeated)
            ]
            + [
                Hosted(replace(event, time=moment), host)
                for host, events in self._unhealthy.items()
                if only_host in (None, host)
                for event in events.values()
            ]
            + [
                Hosted(points._replace(times=[moment], values=points.values[-1:]), host)
                for (host, _, _), points in self._counters.items()
                if only_host in (None, host)
            ]
        )
