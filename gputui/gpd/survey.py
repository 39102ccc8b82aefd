"""What a recorder must know of a file before it adds to it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO

from gputui.gpd.descriptions import decode_labels
from gputui.gpd.framing import Damage, Frame, Kind, Malformed, Scanner
from gputui.gpd.sample_packing import SamplesHead
from gputui.model.annotations import Label


@dataclass
class Survey:
    start: float | None = None
    end: float = 0.0
    """The time that further samples must follow."""
    open_labels: dict[str, Label] = field(default_factory=dict)
    """Those that a killed recorder left running."""


def survey(file: BinaryIO) -> Survey:
    """Reads the file to its end."""
    found = Survey()
    for item in _scan(file):
        if isinstance(item, Frame) and item.kind in (Kind.SAMPLES, Kind.LABELS):
            with suppress(Malformed):
                _take_in(found, item)
    return found


def _scan(file: BinaryIO) -> Iterator[Frame | Damage]:
    file.seek(0)
    scanner = Scanner()
    while data := file.read(1 << 20):
        yield from scanner.feed(data)
    yield from scanner.feed(b"", last=True)


def _take_in(found: Survey, frame: Frame) -> None:
    fields = frame.fields()
    if frame.kind == Kind.SAMPLES:
        head = SamplesHead.decode(fields)
        found.start = head.start if found.start is None else min(found.start, head.start)
        found.end = max(found.end, head.end)
    elif not fields.get("host"):
        for change in decode_labels(fields):
            found.open_labels.pop(change.id, None)
            if isinstance(change, Label) and change.end is None:
                found.open_labels[change.id] = change
