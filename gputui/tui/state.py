"""What the views share: the document, the time in view, and the chosen host and GPU."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gputui.analysis.jobs import EVERY_JOB
from gputui.errors import GputuiError
from gputui.model.annotations import GPU_ERRORS, RECOVERED, Event
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.tui.documents.document import Document
from gputui.tui.documents.file import File
from gputui.tui.documents.hosts import latest_row
from gputui.tui.documents.live import Live
from gputui.tui.phases import PhaseLog
from gputui.tui.settings import Settings
from gputui.tui.strips import Strip
from gputui.units import format_duration

if TYPE_CHECKING:
    from gputui.tui.documents.scraped import Scraped

_FEWEST_SAMPLES = 5
_FOLLOWED_SAMPLES = (60, 120, 180, 240, 300)
"""A followed view widens through these as the samples come."""
_CLOSEST_S = 50e-6
"""A date in 64 bits is good to a quarter of a microsecond: a cell of a wide screen."""
EVERYTHING = math.inf
_MEMO_ENTRIES = 2000


def extent(timeline: Timeline) -> Span:
    """All of it, and never an instant."""
    start, end = timeline.extent
    return Span(
        min(start, end - (timeline.interval if len(timeline) or not end else _CLOSEST_S)), end
    )


def is_finer_than_samples(span: Span, timeline: Timeline) -> bool:
    """Only kernels let a view get that close."""
    return bool(timeline.kernels.extent) and (
        not len(timeline) or span.duration < _FEWEST_SAMPLES * timeline.interval
    )


def lies_in(span: Span, moment: float) -> bool:
    """Give or take the rounding of times."""
    leeway = min(0.001, span.duration / 200)
    return span.start - leeway <= moment <= span.end + leeway


def range_text(span: Span, *, is_selection: bool) -> str:
    return f"{format_duration(span.duration)} {'selected' if is_selection else 'in view'}"


def _narrowest(timeline: Timeline) -> float:
    return _CLOSEST_S if timeline.kernels.extent else _FEWEST_SAMPLES * timeline.interval


class Viewport:
    def __init__(self, timeline: Timeline, *, following: bool) -> None:
        self.following = following
        self.span = extent(timeline)
        self.width: float | None = None
        """Of a followed view, once the user has chosen one."""
        self.scrolls = False
        """Columns lie on a fixed grid of time, so that old ones keep their shape."""
        self.cursor: float | None = None
        self.anchor: float | None = None

    @property
    def selection(self) -> Span | None:
        if self.cursor is None or self.anchor in (None, self.cursor):
            return None
        return Span(*sorted((self.anchor or 0, self.cursor)))

    def track(self, timeline: Timeline, edge: float) -> None:
        if not self.following:
            return
        start, interval = extent(timeline).start, timeline.interval
        self.scrolls = self.width != EVERYTHING
        if self.scrolls:
            for samples in _FOLLOWED_SAMPLES:
                if samples * interval >= edge - start:
                    break
            self.span = Span(edge - (self.width or samples * interval), edge)
        else:
            self.span = Span(min(start, edge - interval), edge)

    def show(self, span: Span, timeline: Timeline) -> None:
        """As near to that span as the timeline allows."""
        whole = extent(timeline)
        width = min(max(span.duration, _narrowest(timeline)), whole.duration)
        start = min(max(whole.start, (span.start + span.end - width) / 2), whole.end - width)
        self.span, self.scrolls = Span(start, start + width), False
        if self.cursor is not None and not self.selection and not lies_in(self.span, self.cursor):
            self.cursor = self.anchor = None

    def zoom(self, factor: float, timeline: Timeline, around: float | None = None) -> None:
        width = max(self.span.duration * factor, _narrowest(timeline))
        if self.following:
            width = max(width, _FEWEST_SAMPLES * timeline.interval)
            widest = max(extent(timeline).duration, _FOLLOWED_SAMPLES[0] * timeline.interval)
            self.width = EVERYTHING if factor > 1 and width > widest else width
            return
        if around is None:
            held = self.cursor is not None and lies_in(self.span, self.cursor)
            around = self.cursor if held and self.cursor else (self.span.start + self.span.end) / 2
        start = around - (around - self.span.start) * width / self.span.duration
        self.show(Span(start, start + width), timeline)

    def centre(self, moment: float, timeline: Timeline) -> None:
        half = self.span.duration / 2
        self.show(Span(moment - half, moment + half), timeline)

    def pan(self, widths: float, timeline: Timeline) -> None:
        self.centre(self.span.start + self.span.duration * (0.5 + widths), timeline)

    def place_cursor(self, moment: float, timeline: Timeline, *, select: bool = False) -> None:
        """The view moves if it must, a little further than needed."""
        self.anchor = (self.anchor or self.cursor) if select else None
        self.cursor = moment
        if not lies_in(self.span, moment):
            lead = self.span.duration * (0.3 if moment < self.span.start else -0.3)
            self.centre(moment + lead, timeline)


class Message(NamedTuple):
    text: str
    ink: str


class ScreenState:
    def __init__(self, document: Document, settings: Settings, scraped: "Scraped | None" = None):
        self.preferences, self.keymap = settings.preferences, settings.keymap
        self.live = document if isinstance(document, Live) else None
        """It goes on sampling, and recording, while a file is shown."""
        self.message: Message | None = None
        self.only = EVERY_JOB
        """The jobs that `--user` and `--pid` ask for."""
        self.discards = False
        """The user is quitting, and has agreed to lose what is unsaved."""
        self._prometheus = scraped
        self.open(document)

    def open(self, document: Document) -> None:
        self.document = document
        self._frozen: Timeline | None = None
        moves = (
            not isinstance(document, File)
            or document.recording.growing
            or document.playhead is not None
        )
        self.viewport = Viewport(document.timeline, following=moves)
        self.viewport.width = document.window
        self.viewport.span = document.opens_at or self.viewport.span
        if isinstance(document, Live):
            document.leave_past()
        self._phases: dict[str, PhaseLog] = {}
        self.opened: str | None = None
        """The view that is shown in place of the default one."""
        self.home: str | None = None
        """The view that `back` leads to, once there is nothing else to close."""
        self._memo: tuple[object, dict[object, Any]] = None, {}
        self.strips: dict[object, Strip] = {}
        """Those of the last frame."""
        self.excerpt: Timeline | None = None
        """Of a long file, the part around the cursor."""
        self.overview: tuple[object, str] = None, ""
        """What the strip was last worked out for, and its text."""
        self.overlay: File | None = None
        self.hidden_gpus: set[str] = set()
        self.selected: str | None = None
        self.suggested: str | None = None
        """The GPU that stands in until one is selected."""
        self.dismissed_until: dict[str, float] = {}
        """By host, the time of the last error that the user has dismissed."""
        self._errors: dict[str, dict[object, Event]] = {}

    @property
    def scraped(self) -> "Scraped | None":
        """Where the list of hosts is read from, if that is a Prometheus."""
        return self._prometheus if not self.has_hosts else None

    @property
    def has_hosts(self) -> bool:
        document = self.document
        return len(document.recording.hosts) > 1 or (
            isinstance(document, Live) and document.recording.is_remote
        )

    @property
    def files_read(self) -> list[Path]:
        files = (it for it in (self.document, self.overlay) if isinstance(it, File))
        return [path for file in files for path in file.recording.paths]

    @property
    def host(self) -> str:
        return self.document.host or next(iter(self.document.recording.hosts))

    @property
    def phases(self) -> PhaseLog:
        return self.phases_of(self.host)

    def phases_of(self, host: str) -> PhaseLog:
        return self._phases.get(host) or self._phases.setdefault(host, PhaseLog())

    @property
    def moment(self) -> float:
        """What the list of hosts shows."""
        viewport = self.viewport
        at_end = self._frozen is None and viewport.span.end >= self.timeline.span.end
        return viewport.cursor or (
            self.document.edge if viewport.following or at_end else viewport.span.end
        )

    @property
    def dismissed(self) -> float:
        return self.dismissed_until.get(self.host, -math.inf)

    def errors(self, timeline: Timeline) -> list[Event]:
        """Its errors and recoveries, and the last of each kind that has since left the history."""
        found = [it for it in timeline.events if it.kind in (*GPU_ERRORS, RECOVERED)]
        kept = self._errors.setdefault(self.host, {})
        kept |= {(it.gpu, it.kind, it.code): it for it in found}
        return [*kept.values(), *found]

    def set_overlay(self, other: File | None) -> None:
        """Of several hosts, the one that has this one's name, or else the first."""
        self.overlay = other
        if other:
            other.host = self.timeline.system.host_name

    def show_host(self, host: str, gpu: str | None) -> None:
        """At the same time as the one before."""
        self.document.host, self.selected = host, gpu
        self.suggested = None
        self.hidden_gpus, self.excerpt, self.overview = set(), None, (None, "")
        if self._frozen is not None and not self.document.pager:
            self._frozen = self.document.timeline.frozen()
        self.opened = None
        self.set_overlay(self.overlay)

    @property
    def timeline(self) -> Timeline:
        return self.document.timeline if self._frozen is None else self._frozen

    @property
    def gpus(self) -> list[Gpu]:
        return [gpu for gpu in self.timeline.system.gpus if gpu.key not in self.hidden_gpus]

    @property
    def gpu(self) -> Gpu | None:
        """The one that the inspector, the histograms and an enlarged pane are about."""
        gpus, key = self.gpus, self.selected or self.suggested
        return next((gpu for gpu in gpus if gpu.key == key), gpus[0] if gpus else None)

    @property
    def visible(self) -> Span:
        """The part of the view that lies within the timeline."""
        self.viewport.track(timeline := self.timeline, self.document.edge)
        start, end = self.viewport.span
        return Span(min(max(start, timeline.extent.start), end), end)

    @property
    def row(self) -> int | None:
        return self.row_in(self.visible)

    def row_in(self, visible: Span) -> int | None:
        """The sample at the cursor, or else the last in view."""
        if (cursor := self.viewport.cursor) is not None:
            return self.timeline.row_covering(cursor)
        if is_finer_than_samples(visible, self.timeline):
            return self.timeline.row_covering(visible.end)
        return latest_row(self.timeline, visible.end)

    @property
    def memo(self) -> dict[object, Any]:
        """For what depends only on the samples in view, so that moving the cursor is cheap."""
        timeline, viewport = self.timeline, self.viewport
        state = timeline, timeline.extent, viewport.span, viewport.scrolls, self.overlay
        if state != self._memo[0] or len(self._memo[1]) > _MEMO_ENTRIES:
            self._memo = state, {}
        return self._memo[1]

    def require_samples(self) -> None:
        if not len(self.timeline):
            has_kernels = self.timeline.kernels
            raise GputuiError(
                "This file has only kernels" if has_kernels else "There are no samples yet"
            )

    def require_times(self) -> None:
        timeline = self.timeline
        if timeline.kernels and not timeline.has_times:
            raise GputuiError("This file does not say when its kernels ran")
        if not timeline.has_times:
            self.require_samples()

    def pause(self) -> None:
        """Live data is copied, or the history would run out from under the view."""
        if not self.viewport.following or not self.timeline.has_times:
            return
        self.viewport.track(self.timeline, self.document.edge)
        self.viewport.following = False
        if isinstance(self.document, Live) and not self.document.pager:
            self._frozen = self.document.timeline.frozen()

    def reach(self, span: Span) -> None:
        """Before the view moves there, since that may take the live monitor's history."""
        if isinstance(self.document, Live) and self.document.look_back(span):
            self.renew()

    def renew(self) -> None:
        """After the document has taken in another part of a long series."""
        if isinstance(self.document, Live):
            self._frozen = self.document.past
        self._phases, self.excerpt, self.overview = {}, None, (None, "")

    def follow(self) -> None:
        self._frozen = None
        if isinstance(live := self.document, Live) and live.pager:
            if (self.viewport.width or 0) <= live.timeline.span.duration:
                live.leave_past()
            live.extend_past()
            self.renew()
        self.viewport.following = True
        self.viewport.cursor = self.viewport.anchor = None

    def fit(self, span: Span) -> None:
        self.reach(span)
        self.pause()
        self.viewport.cursor = self.viewport.anchor = None
        self.viewport.show(span, self.timeline)

    def select(self, span: Span) -> None:
        self.pause()
        self.viewport.anchor, self.viewport.cursor = span

    def labels_changed(self) -> None:
        if self._frozen is not None and not self.document.pager:
            self._frozen.shared.labels = dict(self.document.timeline.labels)
