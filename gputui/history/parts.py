"""What is known of each part of a series without opening it, and which parts a range needs."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gputui import progress
from gputui.errors import GputuiError
from gputui.gpd.files import is_being_recorded
from gputui.gpd.frames.descriptions import decode_event, encode_labels
from gputui.gpd.framing import Frame, Kind, Malformed, whole_frames
from gputui.gpd.skimming import Skim, skim
from gputui.model.annotations import Label, LabelRemoval
from gputui.model.sample_log import GAP_INTERVALS
from gputui.model.system import State
from gputui.model.timeline import Span

if TYPE_CHECKING:
    from gputui.history.index import Index

OUTLINES = "outline-2"
_FEW_LABELS = 64
_MARGIN_S = 300.0
"""Analysis looks a little before and after a range."""


@dataclass(frozen=True)
class Part:
    path: Path
    stamp: tuple[int, ...] | None
    span: Span | None = None
    interval: float = 0.0
    machines: frozenset[str] = frozenset()
    description: bytes | None = None
    notes: Sequence[Frame] = ()
    """Its events."""
    changes_of_state: Sequence[tuple[float, str, bool]] = ()
    """When which GPU stopped answering, or answered again."""
    labels: Sequence[Frame] = ()
    """All of a few. Of many, those that concern other parts too."""
    has_more_labels: bool = False
    must_be_opened: bool = True
    is_growing: bool = False

    def follows(self, other: "Part") -> bool:
        """As a later part of the same machine."""
        is_alike = self.description is not None and self.description == other.description
        return bool(is_alike and self.span and other.span and other.span.end < self.span.start)

    def all_labels(self) -> Sequence[Frame]:
        return _packed(_skim(self.path).labels.values()) if self.has_more_labels else self.labels


def _stamp(path: Path) -> tuple[int, ...] | None:
    """Changes whenever the file does, and with who may read it."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def read_parts(paths: Sequence[Path], known: Mapping[Path, Part], index: "Index") -> list[Part]:
    parts = []
    for path in progress.tracked(paths, "Listing parts"):
        now, part = _stamp(path), known.get(path)
        if part and part.stamp == now and not part.is_growing:
            parts.append(part)
        elif stored := index.get(path, now):
            parts.append(_part(path, now, stored, is_growing=False))
        else:
            is_growing, stored = is_being_recorded(path), _stored(_skim(path))
            if not is_growing and stored["span"]:
                index.put(path, now, stored)
            parts.append(_part(path, now, stored, is_growing=is_growing))
    return parts


def _skim(path: Path) -> Skim:
    try:
        return skim(path)
    except (OSError, GputuiError):  # Opening it will tell why.
        return Skim(is_partial=True)


def _stored(found: Skim) -> dict[str, Any]:
    start, end = found.span or (0, 0)
    labels = list(found.labels.values())
    if len(labels) > _FEW_LABELS:
        labels = [
            it
            for it in labels
            if not (isinstance(it, Label) and it.end and start <= it.start and it.end <= end)
        ]
    return {
        "span": found.span,
        "interval": found.interval,
        "machines": sorted(found.machines),
        "description": found.description,
        "notes": found.notes,
        "changes_of_state": list(_changes_of_state(found.notes)),
        "labels": _packed(labels),
        "has_more_labels": len(labels) < len(found.labels),
        "must_be_opened": found.is_partial or not found.span,
    }


def _changes_of_state(notes: Iterable[Frame]) -> Iterator[tuple[float, str, bool]]:
    for frame in (it for it in notes if it.kind == Kind.EVENT):
        with suppress(Malformed):
            event = decode_event(frame.fields())
            if event.gpu and event.kind in map(str, (State.OK, State.LOST, State.STALLED)):
                yield event.time, event.gpu, event.kind != str(State.OK)


def _part(path: Path, now: tuple[int, ...] | None, stored: dict[str, Any], **more: Any) -> Part:
    typed: dict[str, Any] = {
        "span": stored["span"] and Span(*stored["span"]),
        "machines": frozenset(stored["machines"]),
        "changes_of_state": list(map(tuple, stored["changes_of_state"])),
        "notes": [Frame(*it) for it in stored["notes"]],
        "labels": [Frame(*it) for it in stored["labels"]],
    }
    return Part(path, now, **(stored | typed | more))


def _packed(changes: Iterable[Label | LabelRemoval]) -> list[Frame]:
    changes = list(changes)
    frames = (encode_labels(changes[at : at + 256]) for at in range(0, len(changes), 256))
    return list(whole_frames(b"".join(frames)))


def by_machine(parts: Iterable[Part]) -> list[list[tuple[Span, Part]]]:
    """Those with samples, in order of time. Parts with a host or a GPU in common go together."""
    groups: list[tuple[set[str], list[tuple[Span, Part]]]] = []
    for part in parts:
        if part.span:
            machines = set(part.machines) or {""}
            first, *others = [it for it in groups if it[0] & machines] or [(machines, [])]
            groups += [first] * (not first[1])
            for other in others:
                groups.remove(other)
                first[0].update(other[0])
                first[1].extend(other[1])
            first[0].update(machines)
            first[1].append((part.span, part))
    return [sorted(members, key=lambda it: it[0]) for _, members in groups]


def needed_for(parts: Sequence[Part], spans: Sequence[Span]) -> set[Path]:
    """Those that touch the spans, and on each side the one with the nearest sample beyond."""
    needed = {part.path for part in parts if part.must_be_opened}
    # An export is known as a copy by the samples that it shares.
    spans = [*spans, *(part.span for part in parts if part.must_be_opened and part.span)]
    spans += _deaths_before(parts, spans)
    for group in by_machine(parts):
        margin = max(_MARGIN_S, GAP_INTERVALS * max(part.interval for _, part in group))
        starts, ends = sorted(it.start for it, _ in group), sorted(it.end for it, _ in group)
        for span in spans:
            before = bisect_right(starts, span.start - margin)
            after = bisect_left(ends, span.end + margin)
            first = min(span.start - margin, ends[before - 1]) if before else starts[0]
            last = max(span.end + margin, starts[after]) if after < len(ends) else ends[-1]
            needed |= {part.path for it, part in group if it.end >= first and it.start <= last}
    return needed


def _deaths_before(parts: Sequence[Part], spans: Sequence[Span]) -> list[Span]:
    """A report says since when a GPU has been dead, from the samples of that time."""
    found, revived = [], dict[str, float]()
    for time, gpu, is_dead in sorted(
        (it for part in parts for it in part.changes_of_state), reverse=True
    ):
        if not is_dead:
            revived[gpu] = time
        elif any(time <= it.end and it.start <= revived.get(gpu, math.inf) for it in spans):
            found.append(Span(time, time))
    return found


def outlined_except(
    spans: Sequence[Span], parts: Sequence[Part], *, all_labels: bool = False
) -> dict[Path, list[Frame]]:
    needed, found = needed_for(parts, spans), dict[Path, list[Frame]]()
    for is_needed, run in groupby(parts, lambda part: part.path in needed):
        found.update(() if is_needed else outlines(run, all_labels=all_labels))
    return found


def outlines(parts: Iterable[Part], *, all_labels: bool) -> Iterator[tuple[Path, list[Frame]]]:
    """Frames to stand in for neighbouring parts. Those that are described alike share one set."""
    runs: list[list[Part]] = []
    for part in parts:
        if runs and part.follows(runs[-1][-1]):
            runs[-1].append(part)
        else:
            runs.append([part])
    for run in runs:
        first, *others = run
        frames = _skim(first.path).frames
        if others:
            frames = [it for it in frames if it.kind != Kind.END]
            frames += [note for part in others[:-1] for note in part.notes]
            frames += _skim(others[-1].path).frames
        labels = [it for part in run for it in (part.all_labels() if all_labels else part.labels)]
        yield first.path, with_labels(frames, labels)
        yield from ((part.path, []) for part in others)


def with_labels(frames: list[Frame], labels: Sequence[Frame]) -> list[Frame]:
    """Inside the recording, so that they count as its machine's."""
    return [*frames[:1], *labels, *frames[1:]]
