"""Recordings in many parts, of which only those are opened that a range touches."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gputui import progress
from gputui.analysis.ranges import shared_parts
from gputui.gpd.framing import Frame
from gputui.gpd.reader import FileRecording
from gputui.history.parts import OUTLINES, Part, by_machine, outlined_except, read_parts
from gputui.history.places import Place, folder_of, require_history
from gputui.importers.hints import NO_HINTS, Hints
from gputui.importers.loading import FEW_PARTS, files_of, load
from gputui.model.blocks import HALF_TICK
from gputui.model.recording import Recording
from gputui.model.timeline import Span, Timeline

if TYPE_CHECKING:
    from gputui.history.index import Index

EVERYTHING = Span(-math.inf, math.inf)


class Summary(NamedTuple):
    name: str
    """Says what `make` returns, so it changes with that."""
    make: Callable[[Timeline, Span], Any]
    """Plain data about the time after the span's start, up to its end."""


class Summarised(NamedTuple):
    host: str
    span: Span
    data: Any


class _Tile(NamedTuple):
    """The time that a part adds to those before it."""

    span: Span
    part: Part
    sources: list[Part]
    """With those that overlap it, and the one that has the sample before it."""


class Series:
    """Anything that `load` opens. With no files, the history."""

    def __init__(
        self, files: Sequence[Path] = (), hints: Hints = NO_HINTS, history: Place | None = None
    ) -> None:
        self.history = history or (None if files else require_history())
        self.files = [self.history.base] if self.history else files
        self.warnings: list[str] = []
        """Of the parts that were summarised."""
        self._hints, self._lock = hints, threading.Lock()
        self._known: dict[Path, Part] = {}

    @property
    def is_long(self) -> bool:
        return isinstance(self.outline, FileRecording) and len(self.outline.paths) > FEW_PARTS

    @cached_property
    def outline(self) -> Recording:
        """With the true span, hosts and events, and of a long series, hardly any samples."""
        return self.open([])

    @property
    def span(self) -> Span:
        return self.outline.span

    def parts(self, paths: Sequence[Path] | None = None) -> list[Part]:
        paths = files_of(self.files) if paths is None else paths
        with self._lock, self.index(OUTLINES, paths) as index:
            parts = read_parts(paths, self._known, index)
            self._known = {part.path: part for part in parts}
        return parts

    def index(self, kind: str, paths: Sequence[Path]) -> "Index":
        from gputui.history.index import Index  # A single file needs no SQLite.

        return Index(kind, folder_of(paths[0]), is_kept=len(paths) > FEW_PARTS)

    def open(self, spans: Sequence[Span], *, all_labels: bool = False) -> Recording:
        """Within the spans, it is the same as all of the series as that is now."""
        return self.open_with(partial(outlined_except, spans, all_labels=all_labels))

    def read(self, spans: Sequence[Span], *, all_labels: bool = False) -> Recording:
        """The same, but a short series is not read a second time."""
        return self.open(spans, all_labels=all_labels) if self.is_long else self.outline

    def open_with(self, stand_ins: Callable[[list[Part]], dict[Path, list[Frame]]]) -> Recording:
        def for_paths(paths: Sequence[Path]) -> dict[Path, list[Frame]]:
            return stand_ins(self.parts(paths)) if len(paths) > FEW_PARTS else {}

        recording = load(*self.files, hints=self._hints, stand_ins=for_paths)
        recording.name = "history" if self.history else recording.name
        return recording

    def summaries(
        self,
        summary: Summary,
        spans: Sequence[Span] | None = None,
        hosts: Sequence[str] = (),
        *,
        newest_first: bool = False,
    ) -> Iterator[Summarised]:
        """Of each host, pieces that do not overlap, in order. Whole parts come from the index.

        The spans are in order, and apart.
        """
        spans = spans or [EVERYTHING]
        found = self._summaries(summary, spans, newest_first)
        return (it for it in found if not hosts or it.host in hosts)

    def _summaries(
        self, summary: Summary, spans: Sequence[Span], newest_first: bool
    ) -> Iterator[Summarised]:
        outline = self.outline
        if not self.is_long:
            yield from _summarised(outline, summary, EVERYTHING, spans)
            return
        # An export that copies the others is not among the paths.
        parts = [it for it in self.parts() if not it.must_be_opened or it.path in outline.paths]
        tiles = [it for it in _tiles(parts) if shared_parts(spans, it.span)]
        tiles.sort(key=lambda it: it.span.end, reverse=newest_first)
        with self.index(summary.name, outline.paths) as index:
            for tile in progress.tracked(tiles, "Summing up parts"):
                yield from self._summary_of(tile, summary, spans, index)

    def _summary_of(
        self, tile: _Tile, summary: Summary, spans: Sequence[Span], index: "Index"
    ) -> list[Summarised]:
        start, end = tile.span
        start = max(start, tile.part.span.start) if tile.part.span and start < 0 else start
        is_whole = any(it.start <= start and end <= it.end for it in spans)
        is_lasting = is_whole and not any(part.is_growing for part in tile.sources)
        source = tile.span, [part.stamp for part in tile.sources]
        if not (stored := is_lasting and index.get(tile.part.path, source)):
            # `--keep` may have removed a part since they were listed.
            if not (paths := [part.path for part in tile.sources if part.path.exists()]):
                return []
            recording = load(*paths)
            within = [EVERYTHING] if is_whole else spans
            stored = list(_summarised(recording, summary, tile.span, within)), recording.warnings
            stored = index.put(tile.part.path, source, stored) if is_lasting else stored
        pieces, warnings = stored
        self.warnings += [it for it in warnings if it not in self.warnings]
        return [Summarised(host, Span(*span), data) for host, span, data in pieces]


def _tiles(parts: Sequence[Part]) -> Iterator[_Tile]:
    for group in by_machine(parts):
        reached, running = -math.inf, list[tuple[Span, Part]]()
        for place, (span, part) in enumerate(group):
            running = [it for it in running if it[0].end >= reached] + [(span, part)]
            if span.end > reached:
                sources = [it for _, it in running]
                for later_span, later in (group[at] for at in range(place + 1, len(group))):
                    if later_span.start > span.end:
                        break
                    sources.append(later)
                yield _Tile(Span(reached, span.end), part, sources)
                reached = span.end


def _summarised(
    recording: Recording, summary: Summary, tile: Span, spans: Sequence[Span]
) -> Iterator[Summarised]:
    """Each host's share of the tile runs from sample to sample, so that none is split or lost."""
    for host, timeline in recording.hosts.items():
        before, last = timeline.times.searchsorted([it + HALF_TICK for it in tile]).tolist()
        if last > before:
            own = Span(float(timeline.times[max(0, before - 1)]), float(timeline.times[last - 1]))
            for span in shared_parts(spans, own):
                if span.duration or not own.duration:
                    yield Summarised(host, span, summary.make(timeline, span))
