"""Of a long series, what the screen holds: samples around the view, and summaries of the rest."""

import math
import time
from collections.abc import Sequence

from gputui.history.overview import Overview
from gputui.history.parts import Part
from gputui.history.series import Series
from gputui.model.recording import Recording
from gputui.model.system import HOST
from gputui.model.timeline import Span
from gputui.text import count

CLOSE_SAMPLES = 40_000
"""A view of no more than this shows real samples."""
AHEAD_SAMPLES = 1800
_SHOW_SUMMARIES_EVERY_S = 8.0


class Pager:
    """`load` and `summarise_one` block, and may run on another thread, one at a time."""

    def __init__(self, series: Series) -> None:
        self.series, self._overview = series, Overview(series)
        self._interval = series.outline.timeline.interval
        self._detail: Span | None = None
        self._missing: list[Part] | None = None
        """Without a summary. None until the index has been asked."""
        self._has_news, self._loaded_at = False, 0.0

    def is_close(self, view: Span) -> bool:
        return view.duration <= CLOSE_SAMPLES * self._interval

    def has_samples_of(self, view: Span) -> bool:
        return bool(
            self._detail and self._detail.start <= view.start <= view.end <= self._detail.end
        )

    def must_load(self, view: Span) -> bool:
        waited = time.monotonic() - self._loaded_at
        if self._has_news and (not self._missing or waited > _SHOW_SUMMARIES_EVERY_S):
            return True
        return self.is_close(view) and not self.has_samples_of(view)

    @property
    def lacks_summaries(self) -> bool:
        return self._missing is None or bool(self._missing)

    def note(self, view: Span) -> str | None:
        """What the view shows, unless that is every sample."""
        if self._missing:
            return f"summing up: {count(len(self._missing), 'part')} to go"
        if self.has_samples_of(view):
            return None
        return "reading…" if self.is_close(view) or self._missing is None else "summary"

    def load(self, view: Span, drawn: Sequence[str] = ()) -> Recording:
        """The `drawn` metrics are decoded too, so that the next frame need not wait for them."""
        if self.is_close(view):
            ahead = max(view.duration / 2, AHEAD_SAMPLES * self._interval)
            end = view.end + ahead
            detail: Span | None = Span(view.start - ahead, math.inf if end > time.time() else end)
        else:
            detail = self._detail
        recording = self._overview.open([detail] if detail else [])
        for timeline in recording.hosts.values():
            for device in (HOST, *(gpu.key for gpu in timeline.system.gpus)):
                for metric in drawn:
                    timeline.values(device, metric)
        self._detail, self._has_news, self._loaded_at = detail, False, time.monotonic()
        return recording

    def find_summaries(self) -> None:
        """In the index. A part that has been finished since then has none."""
        self._missing, self._has_news = self._overview.missing(), True

    def summarise_one(self, view: Span) -> None:
        """One in view before any other."""
        if not self._missing:
            self.find_summaries()
            return
        in_view = (it for it in self._missing if it.span and it.span.start <= view.end)
        self._overview.summarise([part := next(in_view, self._missing[0])])
        self._missing, self._has_news = [it for it in self._missing if it is not part], True
