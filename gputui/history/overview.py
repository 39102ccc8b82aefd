"""A long series to look at: real samples where the view is close, and summaries elsewhere."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

from gputui import progress
from gputui.errors import GputuiError
from gputui.gpd.framing import Frame, Kind
from gputui.gpd.reader import FileRecording
from gputui.gpd.skimming import description_of
from gputui.history.parts import Part, by_machine, needed_for, outlines, with_labels
from gputui.history.reduction import reduced
from gputui.history.series import Series
from gputui.importers.loading import files_of, load
from gputui.model.recording import Recording
from gputui.model.timeline import Span

_KIND = "overview-1"
_FRAMING = Kind.SYSTEM, Kind.LAYOUT, Kind.END


class Overview:
    def __init__(self, series: Series) -> None:
        self.series = series
        self._reduced: dict[Path, tuple[object, list[Frame]]] = {}

    def missing(self, span: Span | None = None) -> list[Part]:
        """The parts that have no summary yet, newest first."""
        parts = self.series.parts()
        opened = _always_opened(parts)
        lacking = [it for it in parts if it.path not in opened and not self._frames(it)]
        if span:
            lacking = [it for it in lacking if it.span and _overlap(it.span, span)]
        with self.series.index(_KIND, [part.path for part in parts]) as index:
            for part in lacking:
                if stored := index.get(part.path, part.stamp):
                    self._reduced[part.path] = part.stamp, [Frame(*it) for it in stored]
        lacking = [it for it in lacking if not self._frames(it)]
        return sorted(lacking, key=lambda it: it.span or (), reverse=True)

    def summarise(self, parts: Sequence[Part]) -> None:
        with self.series.index(_KIND, files_of(self.series.files)) as index:
            for part in progress.tracked(parts, "Summing up parts"):
                try:
                    frames = reduced(load(part.path))
                except GputuiError:  # As when `--keep` has just removed it.
                    frames = [Frame(Kind.END, 0, b"\x80")]
                else:
                    index.put(part.path, part.stamp, frames)
                self._reduced[part.path] = part.stamp, frames

    def open(self, detail: Sequence[Span]) -> Recording:
        """With the summaries that are at hand. The newest part of each machine is always read.

        It follows a part that grows, and after a rotation only says that it `is_outdated`.
        """
        recording = self.series.open_with(partial(self._stand_ins, detail))
        if isinstance(recording, FileRecording):
            recording.reloads = False
        return recording

    def _frames(self, part: Part) -> list[Frame] | None:
        stamp, frames = self._reduced.get(part.path, (None, None))
        return frames if stamp == part.stamp else None

    def _stand_ins(self, detail: Sequence[Span], parts: list[Part]) -> dict[Path, list[Frame]]:
        opened = needed_for(parts, detail) | _always_opened(parts)
        listed = {part.path for part in parts}
        self._reduced = {path: it for path, it in self._reduced.copy().items() if path in listed}
        found: dict[Path, list[Frame]] = {}
        for kind, run in groupby(parts, lambda it: it.path in opened or self._description(it)):
            if kind is None:
                found.update(outlines(run, all_labels=False))
            elif kind is not True:
                found.update(self._joined(list(run)))
        return found

    def _description(self, part: Part) -> list[bytes] | None:
        return description_of(frames) if (frames := self._frames(part)) else None

    def _joined(self, alike: list[Part]) -> Iterator[tuple[Path, list[Frame]]]:
        """As one recording, since describing the machine again takes longer than all else."""
        first, *others = (self._frames(part) or [] for part in alike)
        frames = [it for it in first if it.kind != Kind.END]
        frames += [it for other in others for it in other if it.kind not in _FRAMING]
        frames += [it for it in first if it.kind == Kind.END]
        yield alike[0].path, with_labels(frames, [it for part in alike for it in part.labels])
        yield from ((part.path, []) for part in alike[1:])


def _always_opened(parts: Sequence[Part]) -> set[Path]:
    newest = {group[-1][1].path for group in by_machine(parts)}
    return newest | {part.path for part in parts if part.is_growing} | needed_for(parts, ())


def _overlap(one: Span, other: Span) -> bool:
    return one.start <= other.end and other.start <= one.end
