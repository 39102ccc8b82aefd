"""The GPUs that an existing Prometheus scrapes."""

from difflib import get_close_matches

from gputui.errors import GputuiError
from gputui.model.timeline import Span, Timeline
from gputui.prometheus import promql
from gputui.prometheus.client import Client
from gputui.prometheus.dialects import DIALECTS
from gputui.prometheus.history import read_history
from gputui.prometheus.overview import REMEMBERED_S, FleetGpu, read_overview
from gputui.prometheus.times import parse_range
from gputui.prometheus.tracks import find_tracks
from gputui.text import some_of
from gputui.units import format_clock

__all__ = ["Fleet", "FleetGpu", "parse_range"]


class Fleet:
    """Each call blocks until Prometheus has answered, and may be made on any thread."""

    def __init__(self, url: str) -> None:
        self._client = Client(url)
        self.url = self._client.url

    def overview(self, *, brief: bool = False) -> list[FleetGpu]:
        """By host and index. Besides the load, only what a table shows is among the values."""
        if not (gpus := read_overview(self._client, brief=brief)):
            raise GputuiError(
                f"{self.url} has no GPU metrics from the last hour; "
                "have it scrape `gputui serve` or dcgm-exporter"
            )
        return gpus

    def timeline(self, host: str, span: Span) -> Timeline:
        client = Client(self.url)  # Its warnings are then about this range alone.
        tracks = find_tracks(client, host, span) if host else None
        if not tracks or not len(timeline := read_history(host, tracks)):
            raise GputuiError(self._why_empty(host, span))
        timeline.warnings += [f"Prometheus says: {warning}" for warning in client.warnings]
        return timeline

    def hosts(self, span: Span) -> list[str]:
        """Those that were reported in the last hour of the span."""
        return sorted(
            {
                dialect.host_of(one.labels)
                for dialect in DIALECTS
                for one in self._client.instant(promql.roster(dialect, REMEMBERED_S), span.end)
            }
        )

    def _why_empty(self, host: str, span: Span) -> str:
        start, end = (format_clock(moment, date=True) for moment in span)
        nothing = f"{self.url} has no GPU metrics of {host[:80]!r} from {start} to {end}"
        others = self.hosts(span)
        if host in others or not others:
            return f"{nothing}; choose another range with --from and --to"
        return f"{nothing}; it has {some_of(get_close_matches(host, others) or others)}"
