"""Taking in what the sampler sends, and starting and stopping its recordings."""

from functools import partial
from pathlib import Path

from gputui.control.protocol import Options, Plan, Progress
from gputui.errors import GputuiError
from gputui.model.timeline import Span
from gputui.text import count
from gputui.tui.controls.files import Files, may_write
from gputui.tui.paths import output_path, suggested_name
from gputui.tui.state import ScreenState
from gputui.tui.ui import Ui
from gputui.units import format_duration, parse_duration, parse_interval


class Recorder:
    def __init__(self, ui: Ui, state: ScreenState, files: Files) -> None:
        self.ui, self.state, self._files = ui, state, files

    def receive(self) -> bool:
        """Whether the screen is out of date."""
        state = self.state
        if not (live := state.live):
            return False
        received = live.receive()
        for warning in received.warnings:
            self.ui.say(warning, "danger")
        if received.finished:
            self.ui.attempt(partial(self._show_result, received.finished))
        in_sight = state.document is live and state.viewport.following
        if in_sight:
            live.extend_past()
        return in_sight or bool(live.recording) or not received.sampled

    async def record(self) -> None:
        live = self.state.live
        if live and live.recording.progress:
            live.feed.sampler.stop_recording()
            return
        from gputui.exporters.saving import check_destination, format_for
        from gputui.tui.dialogs.basic import Field, Form

        if self.state.scraped and live is not self.state.document:
            raise GputuiError(
                f"Prometheus has it already; {self.state.keymap.name('save')} saves it"
            )
        preferences, typed = self.state.preferences, [suggested_name(".gpd")]
        typed += preferences.record_interval, preferences.record_duration
        if live and (chosen := live.feed.sampler.options.interval) != Options.interval:
            typed[1] = format_duration(chosen, exact=True)

        def accept(values: list[str]) -> tuple[Path, float, float | None]:
            typed[:] = name, interval, duration = [value.strip() for value in values]
            seconds = parse_duration(duration) if duration else None
            if format_for(path := output_path(name, ".gpd")) != "gpd":
                raise GputuiError("a recording is a .gpd file; export it afterwards")
            check_destination(path, self.state.files_read)
            return path, parse_interval(interval), seconds

        note = "Durations read like 250ms, 90 or 1h30m. With none, it records until you stop it."
        while True:
            fields = list(map(Field, ("File", "Interval", "Duration"), typed))
            form = Form("Record", fields, accept, "Start", note=note)
            if not (answer := await self.ui.ask(form)):
                return
            path, interval, duration = answer
            if await may_write(self.ui, path):
                break
        if not await self._files.show_live():
            return
        if not (live := self.state.live) or live.recording.failure:
            raise GputuiError("The sampler has stopped; start gputui again")
        _, preferences.record_interval, preferences.record_duration = typed
        live.record(
            Plan(str(path), interval, duration, if_exists="replace" if path.exists() else "refuse")
        )
        self.state.follow()

    async def _show_result(self, progress: Progress) -> None:
        if progress.error or not (progress.path and progress.start and progress.end):
            raise GputuiError(progress.error or "The recording stopped before its first sample")
        state, span = self.state, Span(progress.start, progress.end)
        text = f"Recorded {format_duration(progress.elapsed)} ({count(progress.samples, 'sample')})"
        text += f" to {progress.path}"
        if state.live is state.document:
            if span.start < state.document.recording.span.start:
                await self._files.show_file([Path(progress.path)])
            else:
                state.follow()
                state.fit(span)
                text += f"; {state.keymap.name('pause')} goes back to live"
        self.ui.say(text, "good")
