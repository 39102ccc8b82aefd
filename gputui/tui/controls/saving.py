"""Save and export, and the offer to save what would otherwise be lost."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from gputui.errors import GputuiError
from gputui.formats.anonymous import anonymised_hosts
from gputui.formats.host_choice import common_timeline
from gputui.formats.saving import format_for, write_file
from gputui.formats.several_hosts import encode_hosts
from gputui.model.timeline import Span, Timeline
from gputui.text import count
from gputui.tui.controls.base import Controls
from gputui.tui.controls.destination import may_write, output_path, suggested_name
from gputui.tui.documents.document import Document
from gputui.tui.documents.file import File
from gputui.tui.documents.live import Live
from gputui.units import format_clock, format_duration

_ANONYMIZES = "remove host, users, UUIDs, paths and commands"
_FORMATS = " The extension chooses: .csv, .jsonl, .json (Perfetto) or .gpd."


class Saving(Controls):
    async def save(self) -> None:
        self._require_content()
        await self._write("Save", self.bench.document, self.bench.visible)

    async def export(self) -> None:
        self._require_content()
        span = self.bench.viewport.selection or self.bench.visible
        await self._write("Export", self.bench.document, span)

    async def may_lose(self, document: Document) -> bool:
        if not (unsaved := document.unsaved_labels()) or not document.has_samples:
            return True
        where = "The live monitor" if isinstance(document, Live) else document.name
        text = f"{where} has {count(len(unsaved), 'label')} that no file holds."
        return await self.ask_to_lose(document, "Save first?", text, ["Save", "Discard", "Cancel"])

    async def ask_to_lose(
        self, document: Document, title: str, text: str, answers: Sequence[str]
    ) -> bool:
        """Whether the user has saved it, or agreed to discard it."""
        from gputui.tui.dialogs.choices import Question

        answer = await self.app.push_screen_wait(Question(title, text, answers))
        if answer == "Save" and document.has_samples:
            return await self._write("Save", document, None)
        return answer == "Discard"

    def _require_content(self) -> None:
        if not self.bench.timeline.kernels:
            self._require_samples()

    async def _write(self, verb: str, document: Document, span: Span | None) -> bool:
        """The range as it is now, though the view moves on while its name is typed."""
        hosts = {name: one.frozen() for name, one in document.hosts.items()}
        if span:  # A paused view may hold what the history has let go of.
            hosts[self.bench.host] = self.bench.timeline.frozen()
        timeline = common_timeline(hosts)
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
            chosen = anonymised_hosts(hosts, hosts) if anonymous else hosts
            write_file(path, encode_hosts(kind, chosen, [span]), overwrite=True)

        self.app.say(f"Writing {path.name}…")
        await asyncio.to_thread(write)
        if self.bench.live:
            self.bench.live.note_overwritten(path)
        if kind == "gpd":
            document.note_saved(timeline.labels_within(span))
        self.app.say(f"Saved {what} to {path}", "good")
        return True

    async def _ask_where(self, verb: str, note: str) -> tuple[Path, bool] | None:
        """The file, and whether to anonymise it."""
        from gputui.tui.dialogs.form import Field, Form

        suffix, note = (".csv", note + _FORMATS) if verb == "Export" else (".gpd", note)
        name, anonymous, shown = suggested_name(suffix), "", self.bench.document

        def accept(values: list[str]) -> tuple[Path, list[str]]:
            path = output_path(values[0], suffix)
            if isinstance(shown, File) and path.resolve() in map(Path.resolve, shown.paths):
                raise GputuiError(f"{path.name} is the file being read; choose another name")
            return path, values

        while True:
            fields = [Field("File", name), Field("Anonymize", anonymous, _ANONYMIZES)]
            form = Form(verb, fields, accept, verb, note=note)
            if not (answer := await self.app.push_screen_wait(form)):
                return None
            path, (name, anonymous) = answer
            if await may_write(self.app, path):
                return path, bool(anonymous)


def _describe_range(timeline: Timeline, span: Span) -> str:
    if not timeline.has_times:
        return "everything"
    if timeline.kernels and not timeline.system.dated:
        return format_duration(span.duration)
    return f"{format_duration(span.duration)} from {format_clock(span.start)}"
