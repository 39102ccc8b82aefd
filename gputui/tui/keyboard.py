"""Keeps typed keys in order. Over a slow link they come in bursts, faster than a dialog opens."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from textual import events
from textual.app import App
from textual.message_pump import MessagePump

Typed = events.Key | events.Paste
_PATIENCE_S = 0.5


class Keyboard:
    def __init__(self, app: App[None], handle: Callable[[Typed], Awaitable[bool]]) -> None:
        """`handle` says whether what it did may open, close or change a dialog."""
        self._app, self._handle = app, handle
        self.waiting: asyncio.Queue[Typed] = asyncio.Queue()

    async def run(self) -> None:
        while True:
            if await self._handle(await self.waiting.get()):
                await self.settle()
            self.waiting.task_done()

    async def settle(self) -> None:
        """Until messages have bubbled up, and what they led to has the focus."""
        seen = None
        while seen != (now := (self._app.screen, self._app.focused)):
            seen = now
            for _ in range(2):
                for node in (self._app.focused or self._app.screen).ancestors_with_self:
                    await _worked_off(node)


async def _worked_off(node: MessagePump) -> None:
    done = asyncio.Event()
    # A widget that is being removed drops its messages.
    if node.call_later(done.set):
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(done.wait(), _PATIENCE_S)
