"""Makes one message of a trouble that lasts, and one more when it is over."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gputui.alerts.messages import CLEARED, Alert
from gputui.units import format_duration


class Trouble(NamedTuple):
    """Something that holds at one look."""

    key: Hashable
    """The same for as long as it is the same incident."""
    alert: Alert
    over: str
    """What is said when it no longer holds."""
    wait: float = 0.0
    """How long it must hold before it is told."""
    calm: float = 10.0
    """How long it must be gone before it is over."""
    level: int = 0
    """It is told again if this rises."""
    may_pass: bool = False
    """Unless it has held for all of `wait`, it is not told even at the last look."""


@dataclass
class _Incident:
    trouble: Trouble
    began: float
    seen: float
    told: int | None = None


class Incidents:
    """Of one host."""

    def __init__(self) -> None:
        self._open: dict[Hashable, _Incident] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._open

    def told(self, key: Hashable) -> Trouble | None:
        found = self._open.get(key)
        return found.trouble if found and found.told is not None else None

    def troubles(self) -> list[Trouble]:
        return [it.trouble for it in self._open.values()]

    def forget_job(self, job_id: str | None) -> None:
        """The news of its end closes them. None is any job."""
        for key, it in list(self._open.items()):
            if (job := it.trouble.alert.job) and job_id in (None, job.id):
                del self._open[key]

    def update(self, troubles: Iterable[Trouble], now: float, *, at_once: bool) -> Iterator[Alert]:
        """With `at_once`, nothing waits for a later look."""
        present = {it.key: it for it in troubles}
        for key, trouble in present.items():
            it = self._open.setdefault(key, _Incident(trouble, now, now))
            it.trouble, it.seen = trouble, now
            is_news = it.told is None or trouble.level > it.told
            if is_news and ((at_once and not trouble.may_pass) or now - it.began >= trouble.wait):
                it.told = trouble.level
                yield trouble.alert._replace(incident=(key, trouble.level))
        for key in self._open.keys() - present.keys():
            it = self._open[key]
            if it.told is None:
                del self._open[key]
            elif at_once or now - it.seen >= it.trouble.calm:
                del self._open[key]
                yield _cleared(it)


def _cleared(it: _Incident) -> Alert:
    alert = it.trouble.alert
    since = min(it.began, alert.since or it.began)
    was = f"It lasted for {format_duration(max(1, round(it.seen - since)))}: {alert.what}"
    return alert._replace(
        kind=CLEARED,
        clears=alert.kind,
        incident=it.trouble.key,
        time=it.seen,
        since=since,
        what=it.trouble.over,
        details=[was],
    )
