"""All that the main screen shows. It knows nothing of Textual."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from gputui.model.metrics import SERIES, Series
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.tui.documents.document import Document
from gputui.tui.documents.file import File
from gputui.tui.documents.hosts import entries_at, latest_row
from gputui.tui.documents.live import Live
from gputui.tui.fleet_list import FleetList
from gputui.tui.kernel_list import KernelList, Mode
from gputui.tui.phase_log import PhaseLog
from gputui.tui.process_order import ProcessOrder
from gputui.tui.settings import Settings
from gputui.tui.viewport import Viewport, is_finer_than_samples

if TYPE_CHECKING:
    from gputui.tui.documents.scraped import Scraped

_MEMO_ENTRIES = 2000


@dataclass
class Panels:
    """What is open. Unlike the preferences, it is not remembered."""

    histograms: bool = False
    inspector: bool = False
    enlarged: bool = False
    table: bool | None = None
    """None leaves it to the room that there is."""
    processes: ProcessOrder = field(default_factory=ProcessOrder)
    kernels: KernelList = field(default_factory=KernelList)


class Message(NamedTuple):
    text: str
    ink: str


class Workbench:
    def __init__(self, document: Document, settings: Settings, scraped: "Scraped | None" = None):
        self.preferences, self.keymap = settings.preferences, settings.keymap
        self.live = document if isinstance(document, Live) else None
        """It goes on sampling, and recording, while a file is shown."""
        self.panels = Panels()
        self.message: Message | None = None
        self._prometheus, self._scraped_list = scraped, FleetList()
        self.open(document)
        if scraped:
            self._scraped_list.showing = True
            self._scraped_list.update(scraped.entries)

    def open(self, document: Document) -> None:
        self.document = document
        self._frozen: Timeline | None = None
        self.panels.kernels = KernelList()
        moves = not isinstance(document, File) or document.growing or document.playhead is not None
        self.viewport = Viewport(document.timeline, following=moves)
        self.viewport.width = document.window
        self._phases: dict[str, PhaseLog] = {}
        self.fleet: FleetList | None = None
        """The list of hosts that this document has, or came from."""
        if len(document.hosts) > 1 or (isinstance(document, Live) and document.is_remote):
            self.fleet = FleetList()
        elif self._prometheus:
            self.fleet, self._scraped_list.showing = self._scraped_list, False
        self._memo: tuple[object, dict[object, Any]] = None, {}
        self.excerpt: Timeline | None = None
        """Of a long file, the part around the cursor."""
        self.overview: tuple[object, str] = None, ""
        """What the strip was last worked out for, and its text."""
        self.overlay: File | None = None
        self.hidden_gpus: set[str] = set()
        self.selected: str | None = None

    @property
    def scraped(self) -> "Scraped | None":
        """Where the list of hosts is read from, if that is a Prometheus."""
        return self._prometheus if self.fleet is self._scraped_list else None

    @property
    def is_listing(self) -> bool:
        return bool(self.fleet and self.fleet.showing)

    @property
    def host(self) -> str:
        return self.document.host or next(iter(self.document.hosts))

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

    def list_hosts(self) -> None:
        """Bring the list up to date. It rests on a host that has samples, for labels and saving."""
        document = self.document
        if not self.is_listing or not self.fleet or self.scraped:
            return
        if not len(document.timeline) and document.has_samples:
            document.host = next(name for name, one in document.hosts.items() if len(one))
            self.viewport = Viewport(document.timeline, following=self.viewport.following)
        self.fleet.update(list(entries_at(document, self.moment)))

    def show_host(self, host: str, gpu: str | None) -> None:
        """At the same time as the one before."""
        self.document.host, self.selected = host, gpu
        self.hidden_gpus, self.excerpt, self.overview = set(), None, (None, "")
        if self._frozen is not None:
            self._frozen = self.document.timeline.frozen()
        if self.fleet:
            self.fleet.showing = False

    @property
    def timeline(self) -> Timeline:
        return self.document.timeline if self._frozen is None else self._frozen

    @property
    def gpus(self) -> list[Gpu]:
        return [gpu for gpu in self.timeline.system.gpus if gpu.key not in self.hidden_gpus]

    @property
    def gpu(self) -> Gpu | None:
        """The one that the inspector, the histograms and an enlarged pane are about."""
        gpus = self.gpus
        return next((gpu for gpu in gpus if gpu.key == self.selected), gpus[0] if gpus else None)

    @property
    def shown_series(self) -> list[Series]:
        return [SERIES[id_] for id_, state in self.preferences.series.items() if state != "hidden"]

    @property
    def visible(self) -> Span:
        """The part of the view that lies within the timeline."""
        self.viewport.keep_up(self.timeline, self.document.edge)
        start, end = self.viewport.span
        return Span(min(max(start, self.timeline.extent.start), end), end)

    @property
    def row(self) -> int | None:
        """The sample at the cursor, or else the last in view."""
        if (cursor := self.viewport.cursor) is not None:
            return self.timeline.row_covering(cursor)
        if is_finer_than_samples(self.visible, self.timeline):
            return self.timeline.row_covering(self.visible.end)
        return latest_row(self.timeline, self.visible.end)

    @property
    def kernel_modes(self) -> list[Mode]:
        """Those that this timeline has anything for. It opens in the first."""
        log, is_sampled = self.timeline.kernels, bool(len(self.timeline))
        offered: dict[Mode, object] = {
            "below": is_sampled and (log.batches or log.totals or log.dropped),
            "alone": log.batches or log.totals or (log.dropped and not is_sampled),
            "counters": log.counters,
            "hidden": is_sampled or not log,
        }
        modes = [mode for mode, is_offered in offered.items() if is_offered]
        return modes if "alone" in modes or not log.counters else [*modes[:1], "alone", *modes[1:]]

    @property
    def kernel_mode(self) -> Mode:
        mode = self.panels.kernels.mode
        return mode if mode in (modes := self.kernel_modes) else modes[0]

    @property
    def memo(self) -> dict[object, Any]:
        """For what depends only on the samples in view, so that moving the cursor is cheap."""
        timeline, viewport = self.timeline, self.viewport
        state = timeline, timeline.extent, viewport.span, viewport.scrolls, self.overlay
        if state != self._memo[0] or len(self._memo[1]) > _MEMO_ENTRIES:
            self._memo = state, {}
        return self._memo[1]

    def pause(self) -> None:
        """Live data is copied, or the history would run out from under the view."""
        if not self.viewport.following or not self.timeline.has_times:
            return
        self.viewport.keep_up(self.timeline, self.document.edge)
        self.viewport.following = False
        if isinstance(self.document, Live):
            self._frozen = self.document.timeline.frozen()

    def follow(self) -> None:
        self._frozen = None
        self.viewport.following = True
        self.viewport.cursor = self.viewport.anchor = None

    def fit(self, span: Span) -> None:
        self.pause()
        self.viewport.cursor = self.viewport.anchor = None
        self.viewport.show(span, self.timeline)

    def select(self, span: Span) -> None:
        self.pause()
        self.viewport.anchor, self.viewport.cursor = span

    def labels_changed(self) -> None:
        if self._frozen is not None:
            self._frozen.labels = dict(self.document.timeline.labels)
