"""The list of many hosts' GPUs, and the way from it into one host and back."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from gputui.errors import GputuiError
from gputui.tui.controls.base import Controls, after
from gputui.tui.fleet_list import ORDERS, Entry, FleetList

if TYPE_CHECKING:
    from gputui.tui.documents.scraped import Scraped

T = TypeVar("T")
_REFRESH_S = 15.0
_FAR = 1 << 30
# These do on the list what they do anywhere.
_ANYWHERE = {"help", "palette", "repaint", "suspend", "quit", "dark", "theme"}
_ANYWHERE |= {"open", "new", "demo"}
_WITH_SAMPLES = {"pause", "record", "save", "export", "add_label", "labels", "undo", "go_to"}


class Fleet(Controls):
    _range = ("1h", "now")
    _tried_at = 0.0

    def instead_of(self, action: str) -> Callable[[], object] | None:
        """What the action means while the list is shown, if that is something else."""
        if not (fleet := self.bench.fleet) or not fleet.showing:
            return None
        page = max(1, self.app.size.height - 7)
        steps = {"gpu_previous": -1, "gpu_next": 1, "page_back": -page, "page_on": page}
        if step := (steps | {"go_start": -_FAR, "go_end": _FAR}).get(action):
            return partial(fleet.move, step)
        if action in ("enter", "hosts"):
            return self.open_entry
        if action == "back":
            return partial(self._filter, fleet, "")
        if action == "new" and self.bench.scraped and self.bench.live is self.bench.document:
            return partial(setattr, fleet, "showing", False)  # The monitor lies behind the list.
        if action in {"sort_hosts", "find_host"} | _ANYWHERE or (
            action in _WITH_SAMPLES and not self.bench.scraped
        ):
            return None
        return partial(
            self.app.say, f"That is for one host; {self.bench.keymap.name('enter')} opens one"
        )

    def hosts(self) -> None:
        self._list().showing = True

    def sort_hosts(self) -> None:
        if (fleet := self._list()).showing:
            fleet.order = after(list(ORDERS), fleet.order)
            fleet.arrange()

    async def find_host(self) -> None:
        from gputui.tui.dialogs.form import Field, Form

        fleet = self._list()
        form = Form("Find hosts", [Field("Name has", fleet.filter)], lambda v: v[0].strip(), "Find")
        if (word := await self.app.push_screen_wait(form)) is not None:
            self._filter(fleet, word)

    def open_entry(self) -> object:
        if not (entry := self._list().current):
            return None
        if scraped := self.bench.scraped:
            return self._open_history(scraped, entry)
        if not len(self.bench.document.hosts[entry.host]):
            raise GputuiError(
                f"{entry.host} has sent no samples: {entry.trouble or 'it is connecting'}"
            )
        self.bench.show_host(entry.host, entry.place[1])
        return None

    async def keep_fresh(self) -> None:
        scraped, fleet = self.bench.scraped, self.bench.fleet
        while scraped and fleet:
            await asyncio.sleep(1 if self._tried_at else 0.1)
            is_due = time.time() - max(scraped.read_at, self._tried_at) > _REFRESH_S
            if fleet.showing and (is_due or not self._tried_at):
                self._tried_at = time.time()
                try:
                    await _in_background(scraped.refresh)
                    scraped.problem = None
                except GputuiError as error:
                    scraped.problem = str(error)
                fleet.update(scraped.entries)
                self.app.redraw()

    async def _open_history(self, scraped: "Scraped", entry: Entry) -> None:
        from gputui.prometheus.fleet import parse_range
        from gputui.tui.dialogs.form import Field, Form

        fields = list(map(Field, ("From", "To"), self._range))
        note = "Such as 90m or 2d for so long ago, 14:05, or 2026-01-31 14:05."
        form = Form(entry.host, fields, lambda v: (parse_range(*v), v), "Open", note=note)
        if not (answer := await self.app.push_screen_wait(form)):
            return
        span, (start, end) = answer
        self._range = start, end
        self.app.say(f"Asking for {entry.host}…")
        history = await _in_background(partial(scraped.history, entry.host, span))
        self.app.hush()
        if await self.app.files.show(history):
            self.bench.selected = entry.place[1]

    def _filter(self, fleet: FleetList, word: str) -> None:
        fleet.filter, fleet.showing = word, True
        fleet.arrange()

    def _list(self) -> FleetList:
        if not self.bench.fleet:
            raise GputuiError("There is only one host; start with --host A,B or --prometheus URL")
        return self.bench.fleet


async def _in_background(work: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, it does not keep quitting waiting for a slow server."""
    result: Future[T] = Future()

    def run() -> None:
        result.set_running_or_notify_cancel()
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)
