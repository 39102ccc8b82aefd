"""All that the main screen shows. It knows nothing of Textual."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gputui.model.metrics import SERIES, Series
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.tui.documents.document import Document
from gputui.tui.documents.file import File
from gputui.tui.documents.live import Live
from gputui.tui.phase_log import PhaseLog
from gputui.tui.process_order import ProcessOrder
from gputui.tui.settings import Settings
from gputui.tui.viewport import Viewport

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


class Message(NamedTuple):
    text: str
    ink: str


class Workbench:
    def __init__(self, document: Document, settings: Settings) -> None:
        self.preferences, self.keymap = settings.preferences, settings.keymap
        self.live = document if isinstance(document, Live) else None
        """It goes on sampling, and recording, while a file is shown."""
        self.panels = Panels()
        self.message: Message | None = None
        self.open(document)

    def open(self, document: Document) -> None:
        self.document = document
        self._frozen: Timeline | None = None
        moves = not isinstance(document, File) or document.growing or document.playhead is not None
        self.viewport = Viewport(document.timeline, following=moves)
        self.viewport.width = document.window
        self.phases = PhaseLog()
        self._memo: tuple[object, dict[object, Any]] = None, {}
        self.excerpt: Timeline | None = None
        """Of a long file, the part around the cursor."""
        self.overlay: File | None = None
        self.hidden_gpus: set[str] = set()
        self.selected: str | None = None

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
        return Span(min(max(start, self.timeline.span.start), end), end)

    @property
    def row(self) -> int | None:
        """The sample at the cursor, or else the last in view."""
        if (cursor := self.viewport.cursor) is not None:
            return self.timeline.row_covering(cursor)
        rows = self.timeline.rows(visible := self.visible)
        return rows.stop - 1 if rows.stop > rows.start else self.timeline.row_covering(visible.end)

    @property
    def memo(self) -> dict[object, Any]:
        """For what depends only on the samples in view, so that moving the cursor is cheap."""
        timeline, viewport = self.timeline, self.viewport
        state = timeline, timeline.span, viewport.span, viewport.scrolls, self.overlay
        if state != self._memo[0] or len(self._memo[1]) > _MEMO_ENTRIES:
            self._memo = state, {}
        return self._memo[1]

    def pause(self) -> None:
        """Live data is copied, or the history would run out from under the view."""
        if not self.viewport.following or not len(self.timeline):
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
