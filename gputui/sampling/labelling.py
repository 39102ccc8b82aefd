"""Keeps track of the labels that are still running."""

from collections.abc import Callable
from dataclasses import replace

from gputui.errors import GputuiError
from gputui.model.annotations import Label, LabelRemoval, checked_label_name

_PHASE_PREFIX = "phase-"


class OpenLabels:
    def __init__(self, emit: Callable[[Label | LabelRemoval], None]) -> None:
        self._emit = emit
        self._open: dict[str, Label] = {}
        self._owners: dict[str, object] = {}

    def running(self) -> list[Label]:
        return list(self._open.values())

    def put(self, change: Label | LabelRemoval) -> None:
        if isinstance(change, Label) and change.end is None:
            self._open[change.id] = change
        else:
            self._open.pop(change.id, None)
            self._owners.pop(change.id, None)
        self._emit(change)

    def mark(self, id_: str, name: str, moment: float) -> None:
        self.put(Label(checked_label_name(name), moment, moment, id_))

    def begin(self, id_: str, name: str, moment: float, owner: object) -> None:
        """A range that ends when it is told to, or when its owner goes away."""
        self.put(Label(checked_label_name(name), moment, None, id_))
        self._owners[id_] = owner

    def end(self, id_: str, moment: float) -> None:
        if label := self._open.get(id_):
            # A millisecond at least, or it would read as an instant.
            self.put(replace(label, end=max(moment, round(label.start + 0.001, 3))))

    def end_owned_by(self, owner: object, moment: float) -> None:
        for id_ in [id_ for id_, its in self._owners.items() if its is owner]:
            self.end(id_, moment)

    def begin_phase(self, id_: str, name: str, moment: float) -> None:
        """A range that lasts until the next phase."""
        label = Label(checked_label_name(name), moment, None, _PHASE_PREFIX + id_)
        for running in self._phases():
            self.end(running, moment)
        self.put(label)

    def end_phase(self, moment: float) -> None:
        if not (phases := self._phases()):
            raise GputuiError("no phase is running; start one with `gputui label TEXT`")
        for running in phases:
            self.end(running, moment)

    def _phases(self) -> list[str]:
        return [id_ for id_ in self._open if id_.startswith(_PHASE_PREFIX)]
