"""Open, new, save, export and quit. Nothing unsaved goes without a question."""

import asyncio
import os
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from gputui.errors import GputuiError, cause
from gputui.folders import state_folder
from gputui.formats.anonymous import anonymised_hosts
from gputui.formats.hints import Hints
from gputui.formats.loading import load
from gputui.formats.saving import format_for, write_file
from gputui.formats.several_hosts import common_timeline, encode_hosts
from gputui.model.timeline import Span
from gputui.text import count
from gputui.tui.controls.base import Controls
from gputui.tui.controls.destination import may_write, output_path, suggested_name, typed_path
from gputui.tui.documents import rescue
from gputui.tui.documents.document import Document
from gputui.tui.documents.file import Demo, File
from gputui.tui.documents.live import Live
from gputui.tui.settings import VIEWS
from gputui.tui.workbench import Panels
from gputui.units import format_clock, format_duration

if TYPE_CHECKING:
    from gputui.tui.app import GputuiApp

_ANONYMIZES = "remove host, users, UUIDs, paths and commands"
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
        if (paths := await self._pick("Open")) and await self.show_file(paths):
            self._reset_view()

    async def open_dropped(self, text: str) -> None:
        await self.show_file(_dropped_paths(text))

    async def demo(self) -> None:
        await self.show(Demo())

    async def new(self) -> None:
        from gputui.tui.dialogs.choices import Question

        if not isinstance(live := self.bench.document, Live):
            if await self.show_live():
                self._reset_view()
            return
        text = f"This clears {format_duration(live.span.duration)} of history"
        text += f" and {count(n, 'unsaved label')}." if (n := len(live.unsaved_labels())) else "."
        question = Question("Start over?", text, ["Cancel", "Save", "Discard"])
        if await self._settled(await self.app.push_screen_wait(question), live):
            live.start_over()
            self._show(live)
            self._reset_view()

    async def overlay(self) -> None:
        if self.bench.overlay:
            self.bench.overlay = None
        elif paths := await self._pick("Overlay"):
            self.bench.overlay = File(await asyncio.to_thread(load, *paths, hints=self._hints))

    async def save(self) -> None:
        self._require_content()
        await self._write("Save", self.bench.document, self.bench.visible, ".gpd")

    async def export(self) -> None:
        self._require_content()
        span = self.bench.viewport.selection or self.bench.visible
        await self._write("Export", self.bench.document, span, ".csv")

    async def quit(self) -> None:
        live = self.bench.live
        if await self._may_leave() and (live is None or await self._may_lose(live)):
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

    def _require_content(self) -> None:
        if not self.bench.timeline.kernels:
            self._require_samples()

    def _show(self, document: Document) -> None:
        self.bench.open(document)
        self._changed.set()
        self._settle_in()

    def _settle_in(self) -> None:
        bench = self.bench
        self.app.navigation.keep_playing()
        if warnings := bench.timeline.warnings:
            more = f" ({bench.keymap.name('info')} lists {len(warnings)} warnings)"
            self.app.say(
                f"{bench.document.name}: {warnings[0]}" + more * bool(warnings[1:]), "warning"
            )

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

    async def _pick(self, title: str) -> list[Path]:
        from gputui.tui.dialogs.file_picker import FilePicker

        document = self.bench.document
        is_own = isinstance(document, File) and not isinstance(document, Demo)
        folder = document.paths[0].parent if is_own and isinstance(document, File) else Path()
        path = await self.app.push_screen_wait(FilePicker(title, folder))
        return [path] if path else []

    async def _may_leave(self) -> bool:
        """The live monitor is never left: it runs on behind a file."""
        return isinstance(self.bench.document, Live) or await self._may_lose(self.bench.document)

    async def _may_lose(self, document: Document) -> bool:
        if not (unsaved := document.unsaved_labels()) or not document.has_samples:
            return True
        from gputui.tui.dialogs.choices import Question

        where = "The live monitor" if isinstance(document, Live) else document.name
        text = f"{where} has {count(len(unsaved), 'label')} that no file holds."
        question = Question("Save first?", text, ["Save", "Discard", "Cancel"])
        return await self._settled(await self.app.push_screen_wait(question), document)

    async def _settled(self, answer: str | None, document: Document) -> bool:
        if answer == "Save" and document.has_samples:
            return await self._write("Save", document, None, ".gpd")
        return answer == "Discard"

    async def _write(self, verb: str, document: Document, span: Span | None, suffix: str) -> bool:
        """The range as it is now, though the view moves on while its name is typed."""
        from gputui.tui.dialogs.form import Field, Form

        hosts = {name: one.frozen() for name, one in document.hosts.items()}
        if span:  # A paused view may hold what the history has let go of.
            hosts[self.bench.host] = self.bench.timeline.frozen()
        timeline = common_timeline(hosts)
        span = span or timeline.span
        if not (samples := len(timeline.times[timeline.rows(span)])) and not timeline.kernels:
            raise GputuiError("There are no samples in this range")
        what = f"{format_duration(span.duration)} from {format_clock(span.start)}"
        if timeline.kernels and not (timeline.has_times and timeline.system.dated):
            what = format_duration(span.duration) if timeline.has_times else "everything"
        if span.end >= timeline.span.end:  # A label may be newer than the last sample.
            span = span._replace(
                end=max([span.end, *(it.start for it in timeline.labels.values())])
            )
        name, anonymous = suggested_name(suffix), ""
        note = (
            f"{what}, {count(*((len(hosts), 'host') if len(hosts) > 1 else (samples, 'sample')))}."
        )
        if timeline.kernels:
            note = (
                f"{what}, with {count(samples, 'sample')} and the kernels."
                if samples
                else f"The kernels of {what}."
            )
        note += " The extension chooses: .csv, .jsonl, .json (Perfetto) or .gpd." * (
            verb == "Export"
        )
        while True:
            fields = [Field("File", name), Field("Anonymize", anonymous, _ANONYMIZES)]
            form = Form(verb, fields, lambda v: (output_path(v[0], suffix), v), verb, note=note)
            if not (answer := await self.app.push_screen_wait(form)):
                return False
            path, (name, anonymous) = answer
            self._refuse_open_file(path)
            if await may_write(self.app, path):
                break
        kind = format_for(path)
        kind = "kernels" if kind == "csv" and not samples else kind
        self.app.say(f"Writing {path.name}…")

        def write() -> None:
            content = encode_hosts(
                kind, anonymised_hosts(hosts, hosts) if anonymous else hosts, [span]
            )
            write_file(path, content, overwrite=True)

        await asyncio.to_thread(write)
        if self.bench.live:
            self.bench.live.note_overwritten(path)
        if kind == "gpd":
            document.note_saved(timeline.labels_within(span))
        self.app.say(f"Saved {what} to {path}", "good")
        return True

    def _refuse_open_file(self, path: Path) -> None:
        document = self.bench.document
        if isinstance(document, File) and path.resolve() in map(Path.resolve, document.paths):
            raise GputuiError(f"{path.name} is the file being read; choose another name")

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
        names = [unquote(urlsplit(w).path) if w.startswith("file:/") else w for w in words]
        if names and all(os.path.exists(path) for path in map(typed_path, names)):  # noqa: PTH110
            return list(map(typed_path, names))
    hint = "; over SSH, copy it here first" * ("SSH_CONNECTION" in os.environ)
    raise GputuiError(f"What was pasted is not a file on this machine{hint}")
