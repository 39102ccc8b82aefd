"""Turns NVTX ranges and marks into labels."""

import time
from collections.abc import Iterator
from dataclasses import replace

from gputui.model.annotations import MAX_LABEL_LENGTH, Label
from gputui.tracing.ring import Note, NoteKind

_BURST, _EACH_SECOND = 20_000, 500
_MOST_OPEN = 10_000
_SHORTEST_S = 2e-6
"""Labels are stored in microseconds, and one with no length reads as an instant."""


class Allowance:
    """A label costs a hundred times what a kernel does, in the file and in every view."""

    def __init__(self) -> None:
        self._left, self._counted_at = float(_BURST), time.monotonic()
        self.refused = 0

    def take(self) -> bool:
        now = time.monotonic()
        self._left = min(_BURST, self._left + (now - self._counted_at) * _EACH_SECOND)
        self._counted_at = now
        if is_allowed := self._left >= 1:
            self._left -= 1
        else:
            self.refused += 1
        return is_allowed


class Ranges:
    """Those of one process."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._open: dict[int, Label] = {}

    def follow(self, note: Note, moment: float) -> Iterator[Label]:
        if note.kind == NoteKind.RANGE_END:
            if label := self._open.pop(note.id, None):
                yield _ended(label, moment)
        elif len(self._open) >= _MOST_OPEN:
            self._allowance.refused += 1
        elif self._allowance.take():
            name = note.text.strip()[:MAX_LABEL_LENGTH] or "unnamed"
            label = Label(name, moment, moment if note.kind == NoteKind.MARK else None)
            if label.end is None:
                self._open[note.id] = label
            yield label

    def end_all(self, moment: float) -> list[Label]:
        return [_ended(label, moment) for label in self._open.values()]


def _ended(label: Label, moment: float) -> Label:
    return replace(label, end=max(moment, label.start + _SHORTEST_S))
