"""A timeline on the screen, with the labels that the user changes in it."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable

from gputui.model.annotations import Label, LabelRemoval
from gputui.model.timeline import Timeline

Change = Label | LabelRemoval
_UNDO_STEPS = 200


class Document(ABC):
    name: str
    timeline: Timeline
    window: float | None = None
    """The seconds that a following view starts with, if not the usual."""

    def __init__(self) -> None:
        self._undo: deque[Change] = deque(maxlen=_UNDO_STEPS)
        self._saved: dict[str, Label] = {}

    @property
    def edge(self) -> float:
        """The moment that a following view ends at."""
        return self.timeline.span.end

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
