"""Open, new and quit: which document is shown. Nothing unsaved goes without a question."""

import asyncio
import os
import re
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from gputui.errors import GputuiError, cause
from gputui.folders import state_folder
from gputui.formats.hints import Hints
from gputui.formats.loading import load
from gputui.text import count
from gputui.tui.controls.base import Controls
from gputui.tui.controls.destination import typed_path
from gputui.tui.documents import rescue
from gputui.tui.documents.document import Document
from gputui.tui.documents.file import Demo, File
from gputui.tui.documents.live import Live
from gputui.tui.settings import VIEWS
from gputui.tui.workbench import Panels
from gputui.units import format_duration

if TYPE_CHECKING:
    from gputui.tui.app import GputuiApp

_LOOK_EVERY_S, _QUIET_S, _REST_S = 1.0, 0.3, 9.0


class Files(Controls):
    def __init__(self, app: "GputuiApp", start_live: Callable[[], Live], hints: Hints) -> None:
        super().__init__(app)
        self._start_live, self._hints = start_live, hints
        self._changed = asyncio.Event()
        self.discards = False
        """The user has agreed to lose what is unsaved."""

    async def begin(self) -> None:
        self.app.run_worker(self._keep_up())
        self._settle_in()
        self._mention_desktop()
        if self.bench.live and (rescued := rescue.to_offer()):
            await self._offer(rescued[0])

    async def open(self) -> None:
        if (path := await self._pick("Open")) and await self.show_file([path]):
            self._reset_view()

    async def open_dropped(self, text: str) -> None:
        await self.show_file(_dropped_paths(text))

    async def demo(self) -> None:
        await self.show(Demo())

    async def new(self) -> None:
        if not isinstance(live := self.bench.document, Live):
            if await self.show_live():
                self._reset_view()
            return
        text = f"This clears {format_duration(live.span.duration)} of history"
        text += f" and {count(n, 'unsaved label')}." if (n := len(live.unsaved_labels())) else "."
        if await self.app.saving.ask_to_lose(
            live, "Start over?", text, ["Cancel", "Save", "Discard"]
        ):
            live.start_over()
            self._show(live)
            self._reset_view()

    async def overlay(self) -> None:
        if self.bench.overlay:
            self.bench.overlay = None
        elif path := await self._pick("Overlay"):
            self.bench.overlay = File(await asyncio.to_thread(load, path, hints=self._hints))

    async def quit(self) -> None:
        live = self.bench.live
        if await self._may_leave() and (live is None or await self.app.saving.may_lose(live)):
            self.discards = True
            self.app.exit()

    async def show_live(self) -> bool:
        if not isinstance(self.bench.document, Live):
            if not await self._may_leave():
                return False
            self.bench.live = self.bench.live or self._start_live()
            self.app.recording.listen()
            self._show(self.bench.live)
        return True

    async def show_file(self, paths: Sequence[Path]) -> bool:
        self.app.say(f"Opening {paths[0].name}…")
        loaded = await asyncio.to_thread(load, *paths, hints=self._hints)
        self.app.hush()
        return await self.show(File(loaded, read_only=self.app.read_only))

    async def show(self, document: Document) -> bool:
        if leaves := await self._may_leave():
            self._show(document)
        return leaves

    def _show(self, document: Document) -> None:
        self.bench.open(document)
        self._changed.set()
        self._settle_in()

    def _settle_in(self) -> None:
        bench = self.bench
        self.app.navigation.keep_playing()
        if warnings := bench.timeline.warnings:
            text = f"{bench.document.name}: {warnings[0]}"
            if len(warnings) > 1:
                text += f" ({bench.keymap.name('info')} lists {len(warnings)} warnings)"
            self.app.say(text, "warning")

    def _reset_view(self) -> None:
        self.bench.panels, self.bench.preferences.view = Panels(), VIEWS[0]

    async def _keep_up(self) -> None:
        """Follows a file and, while no keys are pressed, finds a long timeline's phases."""
        while True:
            self._changed.clear()
            if isinstance(self.bench.document, Live):
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), _REST_S)
            await asyncio.sleep(_LOOK_EVERY_S)
            self._look_at_file()
            while time.monotonic() - self.app.key_time > _QUIET_S:
                if self.bench.is_listing or not self.bench.phases.work_off(self.bench.timeline):
                    break
                self.app.redraw()
                await asyncio.sleep(0.01)

    def _look_at_file(self) -> None:
        if not isinstance(file := self.bench.document, File):
            return
        try:
            if not file.catch_up():
                return
        except GputuiError as error:
            self.app.say(str(error), "danger")
        if not file.growing and file.playhead is None and self.bench.viewport.following:
            self.bench.fit(file.timeline.span)
        self.app.redraw()

    async def _pick(self, title: str) -> Path | None:
        from gputui.tui.dialogs.file_picker import FilePicker

        folder = Path()
        if isinstance(document := self.bench.document, File) and not isinstance(document, Demo):
            folder = document.paths[0].parent
        return await self.app.push_screen_wait(FilePicker(title, folder))

    async def _may_leave(self) -> bool:
        """The live monitor is never left: it runs on behind a file."""
        document = self.bench.document
        return isinstance(document, Live) or await self.app.saving.may_lose(document)

    async def _offer(self, path: Path) -> None:
        from gputui.tui.dialogs.choices import Question

        text = f"gputui ended with labels that were not saved. It kept them in {path}"
        answer = await self.app.push_screen_wait(
            Question("Open the rescued data?", text, ["Open", "Keep", "Delete"])
        )
        try:
            if answer == "Delete":
                path.unlink()
            else:
                rescue.note_offered(path)
        except OSError as error:
            raise GputuiError(f"cannot change {path}: {cause(error)}") from error
        if answer == "Open":
            await self.show_file([path])

    def _mention_desktop(self) -> None:
        is_local = "SSH_CONNECTION" not in os.environ
        on_desktop = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        if not (on_desktop and is_local) or self.bench.message:
            return
        try:
            state_folder().mkdir(0o700, parents=True, exist_ok=True)
            (state_folder() / "mentioned-register").touch(exist_ok=False)
        except OSError:
            return
        self.app.say("Run `gputui register` to open .gpd files from your file manager")


def _dropped_paths(text: str) -> list[Path]:
    """Terminals paste a dropped file as it is, quoted for a shell, or as a URL."""
    text = text.strip()[:4096]
    readings = [[text], text.splitlines()]
    try:
        readings.append(shlex.split(text))
    except ValueError:
        readings.append([text.strip("'\"")])
    for words in readings:
        paths = [_dropped_path(word) for word in words if word.strip()]
        if paths and all(map(os.path.exists, paths)):
            return paths
    hint = "; over SSH, copy it here first" * ("SSH_CONNECTION" in os.environ)
    raise GputuiError(f"What was pasted is not a file on this machine{hint}")


def _dropped_path(word: str) -> Path:
    url = re.match(r"file:(?://[^/]*)?(/.*)", word)
    return typed_path(unquote(url[1]) if url else word)
