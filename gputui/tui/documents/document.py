"""A recording on the screen, the labels that the user changes in it, and their rescue."""

import os
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from gputui.folders import rescue_folder
from gputui.model.annotations import HOST_DOWN, HOST_UP, Label, LabelRemoval
from gputui.model.recording import Recording
from gputui.model.timeline import Span, Timeline

if TYPE_CHECKING:
    from gputui.tui.documents.paging import Pager

Change = Label | LabelRemoval
_UNDO_STEPS = 200
_RESCUED_AROUND_S = 300.0
_LINK_EVENTS = HOST_DOWN, HOST_UP
_OFFERED = ".offered"


class Document(ABC):
    host: str | None = None
    """The one on screen, if not the first."""
    window: float | None = None
    """The seconds that a following view starts with, if not the usual."""
    opens_at: Span | None = None
    """What a view at rest starts with, if not everything."""
    pager: "Pager | None" = None
    """While a long series is in view. Much of the timeline is then only summaries."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._undo: deque[Change] = deque(maxlen=_UNDO_STEPS)
        self._saved: dict[str, Label] = {}

    @property
    def timeline(self) -> Timeline:
        return self.recording.hosts.get(self.host or "", self.recording.timeline)

    @property
    def edge(self) -> float:
        """The moment that a following view ends at."""
        return self.recording.span.end

    @property
    def is_outdated(self) -> bool:
        """Its pager must read it again."""
        return False

    @abstractmethod
    def adopt(self, recording: Recording) -> None:
        """Take what its pager has read."""

    def exact(self, span: Span) -> Recording:
        """With real samples throughout the span, to be saved. It may block."""
        return self.recording

    def problem_of(self, host: str, moment: float) -> str | None:
        """Why a host is down."""
        events = reversed(self.recording.hosts[host].events)
        last = next((it for it in events if it.time <= moment and it.kind in _LINK_EVENTS), None)
        return last.text if last and last.kind == HOST_DOWN else None

    def is_connecting(self, host: str) -> bool:
        return False

    def change_label(self, change: Change) -> None:
        """Raises `GputuiError` if the change, which stays on screen, could not be stored."""
        self._undo.append(self.timeline.labels.get(change.id) or LabelRemoval(change.id))
        self._apply(change)

    def undo(self) -> bool:
        if not self._undo:
            return False
        self._apply(self._undo.pop())
        return True

    def note_saved(self, labels: Iterable[Label]) -> None:
        self._saved = {id_: it for id_, it in self._saved.items() if id_ in self.timeline.labels}
        self._saved |= {label.id: label for label in labels}

    def unsaved_labels(self) -> list[Label]:
        return [it for id_, it in self.timeline.labels.items() if self._saved.get(id_) != it]

    def _apply(self, change: Change) -> None:
        before = self.timeline.labels.get(change.id)
        self.timeline.add(change)
        if self._store(change, before) and isinstance(change, Label):
            self._saved[change.id] = change

    @abstractmethod
    def _store(self, change: Change, before: Label | None) -> bool:
        """Whether it reached a file."""


def rescue(document: Document) -> Path | None:
    # The first frame does not wait for the exporters.
    from gputui.exporters.saving import encode, write_file

    if not (labels := document.unsaved_labels()) or not document.recording.has_times:
        return None
    rescue_folder().mkdir(0o700, parents=True, exist_ok=True)
    when = time.strftime("%Y%m%d-%H%M%S")
    path = rescue_folder() / f"{Path(document.recording.name).stem[:40]}-{when}-{os.getpid()}.gpd"
    span = document.recording.span._replace(
        end=max(document.recording.span.end, *(label.start for label in labels))
    )
    if document.pager:  # Its files hold the rest.
        starts, ends = zip(*map(document.timeline.label_span, labels), strict=True)
        span = Span(min(starts) - _RESCUED_AROUND_S, max(ends) + _RESCUED_AROUND_S)
    write_file(path, encode("gpd", document.exact(span), [span]), overwrite=False)
    return path


def to_offer() -> list[Path]:
    """Rescued files that the user has not been told of, newest first."""
    found = (p for p in rescue_folder().glob("*.gpd") if not p.with_suffix(_OFFERED).exists())
    return sorted(found, key=lambda path: -path.stat().st_mtime)


def note_offered(path: Path) -> None:
    path.with_suffix(_OFFERED).touch()
