"""A fleet that a Prometheus scrapes, and one host's history from it."""

import time
from collections.abc import Collection

from gputui.errors import GputuiError
from gputui.model.recording import Recording
from gputui.model.throttle import throttled_by
from gputui.model.timeline import Span, Timeline
from gputui.prometheus.fleet import Fleet, FleetGpu
from gputui.tui.documents.file import File
from gputui.tui.documents.hosts import Entry


class History(File):
    is_history = True

    def __init__(self, host: str, timeline: Timeline) -> None:
        super().__init__(Recording.of(timeline, host))

    @classmethod
    def empty(cls) -> "History":
        """What lies behind the list until a host is opened."""
        return cls("", Timeline())


class Scraped:
    """Its calls block until Prometheus has answered."""

    def __init__(self, url: str, hosts: Collection[str], gpus: Collection[int]) -> None:
        self._fleet, self._hosts, self._gpus = Fleet(url), hosts, gpus
        self.url = self._fleet.url
        self.entries: list[Entry] = []
        self.read_at = 0.0
        self.problem: str | None = None
        """Why the entries are out of date."""

    def refresh(self) -> None:
        """The first is brief, so that the list opens sooner."""
        brief = not self.entries
        entries = [
            _entry(it)
            for it in self._fleet.overview(brief=brief)
            if (not self._hosts or it.host in self._hosts)
            and (not self._gpus or it.gpu.index in self._gpus)
        ]
        if not entries:
            raise GputuiError(f"{self.url} has no GPU that --host and --gpus allow")
        self.entries, self.read_at = entries, time.time()

    def history(self, host: str, span: Span) -> History:
        return History(host, self._fleet.timeline(host, span))


def _entry(it: FleetGpu) -> Entry:
    reasons = throttled_by(it.values, it.gpu)
    facts = it.host, it.gpu, it.values, it.trouble, it.verdict, reasons
    return Entry(*facts, is_harmless=not it.is_failing, xid=it.xid)
