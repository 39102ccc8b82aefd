"""The fleet view's actions and gestures, and the way from its list into one host and back."""

import time
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from gputui.errors import GputuiError
from gputui.tui.actions import Action
from gputui.tui.documents.file import File
from gputui.tui.documents.hosts import Entry, HostEntries
from gputui.tui.documents.live import Live
from gputui.tui.drawing.canvas import Rect
from gputui.tui.state import ScreenState, Viewport
from gputui.tui.ui import ANYWHERE, WHEEL_ROWS, Gestures, Handler, in_background
from gputui.tui.views.base import View
from gputui.tui.widgets.bars import Heading, document_badge
from gputui.tui.widgets.frame import Frame
from gputui.units import format_clock

if TYPE_CHECKING:
    from gputui.tui.controls import Controls
    from gputui.tui.documents.scraped import Scraped
    from gputui.tui.views.fleet.table import FleetList


_REFRESH_S = 15.0
_FAR = 1 << 30
# These do on the list what they do anywhere.
_ANYWHERE = {"help", "palette", "repaint", "suspend", "quit", "dark", "theme"}
_ANYWHERE |= {"open", "new", "demo"}
_WITH_SAMPLES = {
    "pause",
    "record",
    "save",
    "export",
    "add_label",
    "labels",
    "undo",
    "go_to",
    "past_jobs",
}


class FleetView(View):
    name = "hosts"
    keys: ClassVar = {
        "Several hosts": (
            Action("hosts", "H", "The list of all hosts' GPUs", "hosts"),
            Action(
                "sort_hosts", "tab", "Sort it by host, free, idle, throttled or failing", "sort"
            ),
            Action("find_host", "/", "Filter it by host name", "find"),
        )
    }

    def __init__(self) -> None:
        self._fleet: FleetList | None = None
        """The list that this document has, or came from."""
        self._scraped_list: FleetList | None = None
        self._range, self._entries = ("1h", "now"), HostEntries()

    def open(self, state: ScreenState) -> None:
        super().open(state)
        self._fleet, self._entries = None, HostEntries()
        if not (state.has_hosts or state.scraped):
            return
        from gputui.tui.views.fleet.table import FleetList

        self._fleet, state.home = (state.scraped and self._scraped_list) or FleetList(), self.name
        if self._fleet is not self._scraped_list:
            state.opened = self.name
            if state.scraped:
                self._scraped_list = self._fleet
                self._fleet.update(state.scraped.entries)

    def start(self, controls: "Controls") -> None:
        super().start(controls)
        if self.state.scraped:
            self.ui.attempt(partial(self._poll, self.state.scraped, self._list))

    def update(self) -> None:
        """The document rests on a host that has samples, for labels and saving."""
        state, document = self.state, self.state.document
        if state.scraped:
            return
        if not len(document.timeline) and document.recording.has_times:
            document.host = next(name for name, one in document.recording.hosts.items() if len(one))
            state.viewport = Viewport(document.timeline, following=state.viewport.following)
        self._list.update(self._entries.at(document, state.moment, state.dismissed_until))

    def heading(self, frame: Frame) -> Heading:
        document, moment = self.state.document, self.state.moment
        name = document.recording.name if isinstance(document, File) else "through SSH"
        badge, fact = document_badge(self.state), (name, "text.bold")
        if scraped := self.state.scraped:
            badge = ("STALE", "danger") if scraped.problem else ("● FLEET", "good")
            fact, moment = (scraped.problem or scraped.url, "text"), scraped.read_at
        counts = self._list.counts()
        facts = [*counts, fact] if scraped and not scraped.problem else [fact, *counts]
        clock = [(f"{format_clock(moment)} ", "text.bold")] if moment else []
        return Heading(badge, lambda _: facts, lambda _: clock)

    def hints(self, frame: Frame) -> dict[str, str]:
        document, following = self.state.document, self.state.viewport.following
        own = {"gpu_previous": "choose", "enter": "open", "sort_hosts": "", "find_host": ""}
        if self.state.scraped or not isinstance(document, Live):
            return own | {"open": "open a file", "dark": ""}
        record, pause = "stop" if document.recording.progress else "", "" if following else "follow"
        return own | {"record": record, "add_label": "", "save": "", "pause": pause, "labels": ""}

    def draw(self, frame: Frame, rect: Rect) -> None:
        from gputui.tui.views.fleet.table import draw_fleet

        draw_fleet(frame, rect, self._list)

    def actions(self) -> dict[str, Handler]:
        own: dict[str, Handler] = {"sort_hosts": self._sort, "find_host": self._find}
        state = self.state
        if not self._is_shown:
            return own | {"hosts": self._show}
        allowed = _ANYWHERE if state.scraped else _ANYWHERE | _WITH_SAMPLES
        refusal = partial(
            self.ui.say, f"That is for one host; {state.keymap.name('enter')} opens one"
        )
        page = self._list.page
        steps = {"gpu_previous": -1, "gpu_next": 1, "page_back": -page, "page_on": page}
        steps |= {"go_start": -_FAR, "go_end": _FAR}
        own |= {id_: partial(self._list.move, step) for id_, step in steps.items()}
        own |= {"enter": self._open_entry, "hosts": self._open_entry}
        own["back"] = partial(self._filter, "")
        if state.scraped and state.live is state.document:  # The monitor lies behind the list.
            own["new"] = partial(setattr, state, "opened", None)
        return dict.fromkeys(state.keymap.actions.keys() - allowed, refusal) | own

    def gestures(self) -> dict[str, Gestures]:
        if not self._is_shown:
            return {}
        fleet = self._list
        return {
            ANYWHERE: Gestures(wheel=lambda pointer: fleet.move(WHEEL_ROWS * pointer.steps)),
            "order": Gestures(lambda pointer: fleet.sort(pointer.target.id or "host")),
            "entry": Gestures(
                lambda pointer: fleet.move(int(pointer.target.id or 0) - fleet.position),
                lambda _: self._open_entry(),
            ),
        }

    @property
    def _is_shown(self) -> bool:
        return self.state.opened == self.name

    @property
    def _list(self) -> "FleetList":
        if not self._fleet:
            raise GputuiError("There is only one host; start with --host A,B or --prometheus URL")
        return self._fleet

    def _show(self) -> None:
        if self._list:
            self.state.opened = self.name

    def _sort(self) -> None:
        if self._list and self._is_shown:
            self._list.next_order()

    async def _find(self) -> None:
        from gputui.tui.dialogs.basic import Field, Form

        fields = [Field("Name has", self._list.filter)]
        word = await self.ui.ask(Form("Find hosts", fields, lambda v: v[0].strip(), "Find"))
        if word is not None:
            self._filter(word)

    def _filter(self, word: str) -> None:
        self._list.filter = word
        self._list.arrange()
        self._show()

    def _open_entry(self) -> object:
        if not (entry := self._list.current):
            return None
        if scraped := self.state.scraped:
            return self._open_history(scraped, entry)
        if not len(self.state.document.recording.hosts[entry.host]):
            why = entry.trouble or "it is connecting"
            raise GputuiError(f"{entry.host} has sent no samples: {why}")
        self.state.show_host(entry.host, entry.place[1])
        return None

    async def _poll(self, scraped: "Scraped", fleet: "FleetList") -> None:
        import asyncio

        tried_at = 0.0
        while True:
            await asyncio.sleep(1 if tried_at else 0.1)
            is_due = time.time() - max(scraped.read_at, tried_at) > _REFRESH_S
            if self._is_shown and self._fleet is fleet and (is_due or not tried_at):
                tried_at = time.time()
                try:
                    await in_background(scraped.refresh)
                    scraped.problem = None
                except GputuiError as error:
                    scraped.problem = str(error)
                fleet.update(scraped.entries)
                self.ui.redraw()

    async def _open_history(self, scraped: "Scraped", entry: Entry) -> None:
        from gputui.prometheus.fleet import parse_range
        from gputui.tui.dialogs.basic import Field, Form

        fields = list(map(Field, ("From", "To"), self._range))
        note = "Such as 90m or 2d for so long ago, 14:05, or 2026-01-31 14:05."
        form = Form(entry.host, fields, lambda v: (parse_range(*v), v), "Open", note=note)
        if not (answer := await self.ui.ask(form)):
            return
        span, (start, end) = answer
        self._range = start, end
        self.ui.say(f"Asking for {entry.host}…")
        history = await in_background(partial(scraped.history, entry.host, span))
        self.ui.clear_message()
        if await self.controls.files.show(history):
            self.state.selected = entry.place[1]
