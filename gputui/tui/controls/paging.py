"""Reads, behind the screen, the part of a long series that the view has moved to."""

import asyncio
from typing import TYPE_CHECKING

from gputui.tui.controls.files import Files
from gputui.tui.state import ScreenState
from gputui.tui.ui import Ui

if TYPE_CHECKING:
    from gputui.tui.documents.paging import Pager


class Paging:
    def __init__(self, ui: Ui, state: ScreenState, files: Files) -> None:
        self.ui, self.state, self._files = ui, state, files
        self._is_busy = False
        self._failed: object = None
        """The view for which it could not be read, and is not tried again."""

    def check(self) -> None:
        """Before each frame."""
        if pager := self.state.document.pager:
            self._files.wake()
            view = self.state.visible
            has_work = self._must_load(pager) or pager.lacks_summaries
            if has_work and not self._is_busy and view != self._failed:
                self._is_busy = True
                self.ui.attempt(lambda: self._work(pager))

    def _must_load(self, pager: "Pager") -> bool:
        return self.state.document.is_outdated or pager.must_load(self.state.visible)

    async def _work(self, pager: "Pager") -> None:
        """One step. The frame that follows it asks for the next."""
        document, view = self.state.document, self.state.visible
        self._failed = view
        try:
            if not self._must_load(pager):
                await asyncio.to_thread(pager.summarise_one, view)
            else:
                if document.is_outdated:
                    await asyncio.to_thread(pager.find_summaries)
                drawn = self.state.timeline.decoded_metrics
                recording = await asyncio.to_thread(pager.load, view, drawn)
                if document.pager is pager:
                    document.adopt(recording)
                    if self.state.document is document:
                        self.state.renew()
            self._failed = None
        finally:
            self._is_busy = False
