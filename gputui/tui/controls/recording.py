"""Taking in what the sampler sends, and starting and stopping its recordings."""

from functools import partial
from pathlib import Path

from gputui.errors import GputuiError
from gputui.formats.saving import format_for
from gputui.model.timeline import Span
from gputui.sampling.messages import Options, Plan, Progress
from gputui.text import count
from gputui.tui.controls.base import Controls
from gputui.tui.controls.destination import may_write, output_path, suggested_name
from gputui.units import format_duration, parse_duration, parse_interval


class Recording(Controls):
    def listen(self) -> None:
        if self.bench.live:
            self.bench.live.feed.wake = self.app.stir
            self.app.stir()

    def take_in(self) -> bool:
        """Whether the screen is out of date."""
        bench = self.bench
        if not (live := bench.live):
            return False
        news = live.take_in()
        for warning in news.warnings:
            self.app.say(warning, "danger")
        if news.finished:
            self.app.attempt(partial(self._show_result, news.finished))
        in_sight = bench.document is live and bench.viewport.following
        return in_sight or bool(live.recording) or not news.sampled

    async def record(self) -> None:
        live = self.bench.live
        if live and live.recording:
            live.feed.sampler.stop_recording()
            return
        from gputui.tui.dialogs.form import Field, Form

        if self.bench.scraped and live is not self.bench.document:
            raise GputuiError(
                f"Prometheus has it already; {self.bench.keymap.name('save')} saves it"
            )
        preferences, typed = self.bench.preferences, [suggested_name(".gpd")]
        typed += preferences.record_interval, preferences.record_duration
        if live and (chosen := live.feed.sampler.options.interval) != Options.interval:
            typed[1] = format_duration(chosen, exact=True)

        def accept(values: list[str]) -> tuple[Path, float, float | None]:
            typed[:] = name, interval, duration = [value.strip() for value in values]
            seconds = parse_duration(duration) if duration else None
            if format_for(path := output_path(name, ".gpd")) != "gpd":
                raise GputuiError("a recording is a .gpd file; export it afterwards")
            return path, parse_interval(interval), seconds

        note = "Durations read like 250ms, 90 or 1h30m. With none, it records until you stop it."
        while True:
            fields = list(map(Field, ("File", "Interval", "Duration"), typed))
            form = Form("Record", fields, accept, "Start", note=note)
            if not (answer := await self.app.push_screen_wait(form)):
                return
            path, interval, duration = answer
            if await may_write(self.app, path):
                break
        if not await self.app.files.show_live():
            return
        if not (live := self.bench.live) or live.failure:
            raise GputuiError("The sampler has stopped; start gputui again")
        _, preferences.record_interval, preferences.record_duration = typed
        live.record(
            Plan(str(path), interval, duration, if_exists="replace" if path.exists() else "refuse")
        )
        self.bench.follow()

    async def _show_result(self, progress: Progress) -> None:
        if progress.error or not (progress.path and progress.start and progress.end):
            raise GputuiError(progress.error or "The recording stopped before its first sample")
        bench, span = self.bench, Span(progress.start, progress.end)
        text = f"Recorded {format_duration(progress.elapsed)} ({count(progress.samples, 'sample')})"
        text += f" to {progress.path}"
        if bench.live is bench.document:
            if span.start < bench.document.span.start:
                await self.app.files.show_file([Path(progress.path)])
            else:
                bench.follow()
                bench.fit(span)
                text += f"; {bench.keymap.name('pause')} goes back to live"
        self.app.say(text, "good")
