"""Open, save, export, new and quit. Nothing unsaved goes without a question."""

import asyncio
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from gputui.errors import GputuiError, cause
from gputui.folders import state_folder
from gputui.importers.hints import Hints
from gputui.importers.loading import load
from gputui.model.timeline import Span, Timeline
from gputui.text import count
from gputui.tui.controls.navigation import Navigation
from gputui.tui.documents.document import Document, note_offered, to_offer
from gputui.tui.documents.file import Demo, File
from gputui.tui.documents.live import Live
from gputui.tui.paths import dropped_paths, output_path, suggested_name
from gputui.tui.state import ScreenState
from gputui.tui.ui import Handler, Ui
from gputui.units import format_clock, format_duration

_ANONYMIZES = "remove host, users, UUIDs, paths and commands"
_FORMATS = " The extension chooses: .csv, .xlsx, .jsonl, .json (Perfetto) or .gpd."
_POLL_S, _QUIET_S, _REST_S = 1.0, 0.3, 9.0


class Saving:
    def __init__(self, ui: Ui, state: ScreenState) -> None:
        self.ui, self.state = ui, state

    async def save(self) -> None:
        self._require_content()
        await self._write("Save", self.state.document, self.state.visible)

    async def export(self) -> None:
        self._require_content()
        span = self.state.viewport.selection or self.state.visible
        await self._write("Export", self.state.document, span)

    async def may_lose(self, document: Document) -> bool:
        if not (unsaved := document.unsaved_labels()) or not document.recording.has_times:
            return True
        where = "The live monitor" if isinstance(document, Live) else document.recording.name
        text = f"{where} has {count(len(unsaved), 'label')} that no file holds."
        return await self.ask_to_lose(document, "Save first?", text, ["Save", "Discard", "Cancel"])

    async def ask_to_lose(
        self, document: Document, title: str, text: str, answers: Sequence[str]
    ) -> bool:
        """Whether the user has saved it, or agreed to discard it."""
        from gputui.tui.dialogs.basic import Question

        answer = await self.ui.ask(Question(title, text, answers))
        if answer == "Save" and document.recording.has_times:
            return await self._write("Save", document, None)
        return answer == "Discard"

    def _require_content(self) -> None:
        if not self.state.timeline.kernels:
            self.state.require_samples()

    async def _write(self, verb: str, document: Document, span: Span | None) -> bool:
        """The range as it is now, though the view moves on while its name is typed."""
        # Not above: they take megabytes, and most monitors never save.
        from gputui.exporters.anonymise import anonymised
        from gputui.exporters.saving import encode, format_for, write_file

        if document.pager:
            self.ui.say("Reading the range…")
            recording = await asyncio.to_thread(document.exact, span or document.recording.span)
            self.ui.clear_message()
        else:
            # A paused view may hold what the monitor has let go of.
            paused = {self.state.host: self.state.timeline} if span else {}
            recording = document.recording.frozen(paused)
        hosts, timeline = recording.hosts, recording.common_timeline()
        span = span or timeline.span
        if not (samples := len(timeline.times[timeline.rows(span)])) and not timeline.kernels:
            raise GputuiError("There are no samples in this range")
        what = _describe_range(timeline, span)
        if not timeline.kernels:
            size = count(len(hosts), "host") if len(hosts) > 1 else count(samples, "sample")
            note = f"{what}, {size}."
        elif samples:
            note = f"{what}, with {count(samples, 'sample')} and the kernels."
        else:
            note = f"The kernels of {what}."
        if not (answer := await self._ask_where(verb, note)):
            return False
        path, anonymous = answer
        kind = format_for(path)
        kind = "kernels" if kind == "csv" and not samples else kind
        if span.end >= timeline.span.end:  # A label may be newer than the last sample.
            span = Span(span.start, max([span.end, *(it.start for it in timeline.labels.values())]))

        def write() -> None:
            chosen = anonymised(recording) if anonymous else recording
            write_file(path, encode(kind, chosen, [span]), overwrite=True)

        self.ui.say(f"Writing {path.name}…")
        await asyncio.to_thread(write)
        if self.state.live:
            self.state.live.note_overwritten(path)
        if kind == "gpd":
            document.note_saved(timeline.labels_within(span))
        self.ui.say(f"Saved {what} to {path}", "good")
        return True

    async def _ask_where(self, verb: str, note: str) -> tuple[Path, bool] | None:
        """The file, and whether to anonymise it."""
        from gputui.exporters.saving import check_destination
        from gputui.tui.dialogs.basic import Field, Form

        suffix, note = (".csv", note + _FORMATS) if verb == "Export" else (".gpd", note)
        name, anonymous = suggested_name(suffix), ""

        def accept(values: list[str]) -> tuple[Path, list[str]]:
            check_destination(path := output_path(values[0], suffix), self.state.files_read)
            return path, values

        while True:
            fields = [Field("File", name), Field("Anonymize", anonymous, _ANONYMIZES)]
            form = Form(verb, fields, accept, verb, note=note)
            if not (answer := await self.ui.ask(form)):
                return None
            path, (name, anonymous) = answer
            if await may_write(self.ui, path):
                return path, bool(anonymous)


async def may_write(ui: Ui, path: Path) -> bool:
    from gputui.tui.dialogs.basic import Question

    if not path.exists():
        return True
    question = Question("Replace the file?", f"{path} exists.", ["No", "Yes"])
    return await ui.ask(question) == "Yes"


def _describe_range(timeline: Timeline, span: Span) -> str:
    if not timeline.has_times:
        return "everything"
    if timeline.kernels and not timeline.system.dated:
        return format_duration(span.duration)
    return f"{format_duration(span.duration)} from {format_clock(span.start)}"


class Files:
    def __init__(
        self,
        ui: Ui,
        state: ScreenState,
        saving: Saving,
        navigation: Navigation,
        start_live: Callable[[], Live],
        hints: Hints,
    ) -> None:
        self.ui, self.state, self._saving, self._navigation = ui, state, saving, navigation
        self._start_live, self._hints = start_live, hints
        self._changed = asyncio.Event()

    def actions(self) -> dict[str, Handler]:
        return {
            "open": self.open,
            "new": self.new,
            "overlay": self.overlay,
            "demo": self.demo,
            "quit": self.quit,
        }

    async def start(self) -> None:
        self.ui.attempt(self._poll)
        self._play_and_warn()
        self._mention_desktop()
        if self.state.live and (rescued := to_offer()):
            await self._offer(rescued[0])

    def wake(self) -> None:
        """The live monitor has gone into its history, where there are phases to find."""
        self._changed.set()

    async def open(self) -> None:
        if (path := await self._pick("Open")) and await self.show_file([path]):
            self.ui.reset_views()

    async def open_dropped(self, text: str) -> None:
        await self.show_file(dropped_paths(text))

    async def demo(self) -> None:
        await self.show(Demo())

    async def new(self) -> None:
        if not isinstance(live := self.state.document, Live):
            if await self.show_live():
                self.ui.reset_views()
            return
        text = f"This clears {format_duration(live.recording.span.duration)} of history"
        text += f" and {count(n, 'unsaved label')}." if (n := len(live.unsaved_labels())) else "."
        if await self._saving.ask_to_lose(live, "Start over?", text, ["Cancel", "Save", "Discard"]):
            live.start_over()
            self._show(live)
            self.ui.reset_views()

    async def overlay(self) -> None:
        if self.state.overlay:
            self.state.overlay = None
        elif path := await self._pick("Overlay"):
            self.state.set_overlay(File(await asyncio.to_thread(load, path, hints=self._hints)))

    async def quit(self) -> None:
        live = self.state.live
        if await self._may_leave() and (live is None or await self._saving.may_lose(live)):
            self.state.discards = True
            self.ui.exit()

    async def show_live(self) -> bool:
        if not isinstance(self.state.document, Live):
            if not await self._may_leave():
                return False
            self.state.live = self.state.live or self._start_live()
            self.ui.listen()
            self._show(self.state.live)
        return True

    async def show_file(self, paths: Sequence[Path]) -> bool:
        self.ui.say(f"Opening {paths[0].name}…")
        file = await asyncio.to_thread(File.open, paths, self._hints, read_only=self.ui.read_only)
        self.ui.clear_message()
        return await self.show(file)

    async def show(self, document: Document) -> bool:
        if leaves := await self._may_leave():
            self._show(document)
        return leaves

    def _show(self, document: Document) -> None:
        self.ui.open_document(document)
        self._changed.set()
        self._play_and_warn()

    def _play_and_warn(self) -> None:
        state = self.state
        self._navigation.keep_playing()
        if warnings := state.timeline.warnings:
            text = f"{state.document.recording.name}: {warnings[0]}"
            if len(warnings) > 1:
                text += f" ({state.keymap.name('info')} lists {len(warnings)} warnings)"
            self.ui.say(text, "warning")

    async def _poll(self) -> None:
        """Follows a file and, while no keys are pressed, finds a long timeline's phases."""
        while True:
            self._changed.clear()
            if isinstance(live := self.state.document, Live) and not live.pager:
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), _REST_S)
            await asyncio.sleep(_POLL_S)
            self._reload_file()
            while time.monotonic() - self.ui.key_time > _QUIET_S:
                if self.state.opened or not self.state.phases.search_backlog(self.state.timeline):
                    break
                self.ui.redraw()
                await asyncio.sleep(0.01)

    def _reload_file(self) -> None:
        if not isinstance(file := self.state.document, File):
            return
        try:
            if not file.catch_up():
                return
        except GputuiError as error:
            self.ui.say(str(error), "danger")
        if not file.recording.growing and file.playhead is None and self.state.viewport.following:
            self.state.fit(file.timeline.span)
        self.ui.redraw()

    async def _pick(self, title: str) -> Path | None:
        from gputui.tui.dialogs.pickers import FilePicker

        folder = Path()
        if isinstance(document := self.state.document, File) and not isinstance(document, Demo):
            folder = document.recording.paths[0].parent
        return await self.ui.ask(FilePicker(title, folder))

    async def _may_leave(self) -> bool:
        """The live monitor is never left: it runs on behind a file."""
        document = self.state.document
        return isinstance(document, Live) or await self._saving.may_lose(document)

    async def _offer(self, path: Path) -> None:
        from gputui.tui.dialogs.basic import Question

        text = f"gputui ended with labels that were not saved. It kept them in {path}"
        answer = await self.ui.ask(
            Question("Open the rescued data?", text, ["Open", "Keep", "Delete"])
        )
        try:
            if answer == "Delete":
                path.unlink()
            else:
                note_offered(path)
        except OSError as error:
            raise GputuiError(f"cannot change {path}: {cause(error)}") from error
        if answer == "Open":
            await self.show_file([path])

    def _mention_desktop(self) -> None:
        is_local = "SSH_CONNECTION" not in os.environ
        on_desktop = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        if not (on_desktop and is_local) or self.state.message:
            return
        try:
            state_folder().mkdir(0o700, parents=True, exist_ok=True)
            (state_folder() / "mentioned-register").touch(exist_ok=False)
        except OSError:
            return
        self.ui.say("Run `gputui register` to open .gpd files from your file manager")
