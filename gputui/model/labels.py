"""Keeps track of the labels that are still running, and of the programs that send them."""

import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from gputui.errors import GputuiError
from gputui.model.annotations import Label, LabelRemoval, checked_label_name

_PHASE_PREFIX = "phase-"
_SKEW_S = 60.0
"""How far apart the ranks of a job may come to the same label."""
_AT_ONCE_S = 1.0
_BEHIND_S = 0.25
_KNOWN_PHASES = 4096
_RECENT_NAMES, _RECENT_OF_A_NAME = 1024, 64


@dataclass(eq=False)
class Sender:
    """A program that is connected, and how far its labels have been read."""

    is_welcome: bool | None = None
    """None until it has said that it is inside no recording."""
    lag: float = 0.0
    """How long its last request had waited."""
    heard_at: float = 0.0
    running: dict[str, "_Shared"] = field(default_factory=dict)

    @property
    def is_behind(self) -> bool:
        """Old requests are still coming in, so newer ones wait behind them."""
        return self.lag > _BEHIND_S and time.monotonic() - self.heard_at < _BEHIND_S


@dataclass(slots=True)
class _Shared:
    """One label, from the first of its senders' starts to the last of their ends."""

    id: str
    name: str
    start: float
    end: float
    senders: list[object]
    inside: int = 0


class OpenLabels(dict[str, Label]):
    """The labels that have begun and not ended, by id."""

    def put(self, change: Label | LabelRemoval) -> None:
        if isinstance(change, Label) and change.end is None:
            self[change.id] = change
        else:
            self.pop(change.id, None)


class LabelMerger:
    """Turns requests into labels. The same one from several ranks of a job is one label."""

    def __init__(self, emit: Callable[[Label | LabelRemoval], None]) -> None:
        self._emit = emit
        self.open = OpenLabels()
        self._recent: OrderedDict[str, list[_Shared]] = OrderedDict()
        self._last_mark: _Shared | None = None
        self._last_phase: _Shared | None = None
        self._known_phases: OrderedDict[str, Label] = OrderedDict()

    def put(self, change: Label | LabelRemoval) -> None:
        self.open.put(change)
        if isinstance(change, LabelRemoval):
            self._known_phases.pop(change.id, None)
        elif change.id.startswith(_PHASE_PREFIX):
            self._known_phases[change.id] = change
            if len(self._known_phases) > _KNOWN_PHASES:
                self._known_phases.popitem(last=False)
        self._emit(change)

    def mark(self, id_: str, name: str, moment: float, rank: str | None = None) -> None:
        name = checked_label_name(name)
        if not _is_from_another_rank(self._last_mark, name, moment, rank):
            self._last_mark = _Shared(id_, name, moment, moment, [rank])
            self.put(Label(name, moment, moment, id_))

    def begin(self, id_: str, name: str, moment: float, sender: Sender) -> None:
        """A range that ends when it is told to, or when its sender goes away."""
        name = checked_label_name(name)
        shared = sender.running[id_] = self._shared(id_, name, moment, sender)
        shared.senders.append(sender)
        shared.inside += 1
        if shared.inside == 1 or moment < shared.start:
            shared.start = min(shared.start, moment)
            self.put(Label(name, shared.start, None, shared.id))

    def end(self, id_: str, moment: float, sender: Sender | None = None) -> None:
        if sender and (shared := sender.running.pop(id_, None)):
            shared.inside -= 1
            shared.end = max(shared.end, moment)
            if shared.inside:
                return
            id_, moment = shared.id, shared.end
        if label := self.open.get(id_):
            self.put(ended(label, moment))

    def end_sent_by(self, sender: Sender, moment: float) -> None:
        for id_ in list(sender.running):
            self.end(id_, moment, sender)

    def sent_by(self, sender: Sender) -> list[Label]:
        return [self.open[it.id] for it in sender.running.values() if it.id in self.open]

    def begin_phase(self, id_: str, name: str, moment: float, rank: str | None = None) -> None:
        """A range that lasts until the next phase."""
        name, last = checked_label_name(name), self._last_phase
        if last and last.id in self.open:
            at_once = last.name == name and moment - last.start < _AT_ONCE_S
            if _is_from_another_rank(last, name, moment, rank) or at_once:
                return
        for running in self._phases():
            self.end(running, moment)
        self._last_phase = _Shared(_PHASE_PREFIX + id_, name, moment, moment, [rank])
        self.put(Label(name, moment, None, self._last_phase.id))

    def insert_phase(self, id_: str, name: str, moment: float) -> None:
        """One that is named late, as if it had come in time: later ones stay as they are."""
        name, phases = checked_label_name(name), list(self._known_phases.values())
        ends = [it.start for it in phases if it.start > moment]
        for phase in phases:
            if phase.start <= moment and (phase.end is None or phase.end > moment):
                ends += [] if phase.end is None else [phase.end]
                self.put(ended(phase, moment))
        self.put(Label(name, moment, min(ends, default=None), _PHASE_PREFIX + id_))

    def end_phase(self, moment: float, rank: str | None = None) -> None:
        if not (phases := self._phases()) and rank is None:  # Another rank may have ended it.
            raise GputuiError("no phase is running; start one with `gputui label TEXT`")
        for running in phases:
            self.end(running, moment)

    def _phases(self) -> list[str]:
        return [id_ for id_ in self.open if id_.startswith(_PHASE_PREFIX)]

    def _shared(self, id_: str, name: str, moment: float, sender: Sender) -> _Shared:
        """The first label of this name that others are in at that moment, or else a new one."""
        if (recent := self._recent.get(name)) is None:
            recent = self._recent[name] = []
            if len(self._recent) > _RECENT_NAMES:
                self._recent.popitem(last=False)
        found = None
        for shared in reversed(recent):
            if sender in shared.senders:
                break
            if (shared.inside or moment <= shared.end) and abs(moment - shared.start) < _SKEW_S:
                found = shared
        if found is None:
            recent.append(found := _Shared(id_, name, moment, moment, []))
            del recent[:-_RECENT_OF_A_NAME]
        return found


def ended(label: Label, moment: float) -> Label:
    """A millisecond at least, or it would read as an instant."""
    end = max(moment, round(label.start * 1000 + 1) / 1000)
    return Label(label.name, label.start, end, label.id)


def _is_from_another_rank(last: _Shared | None, name: str, moment: float, rank: str | None) -> bool:
    if not last or last.name != name or rank is None or rank in last.senders:
        return False
    last.senders.append(rank)
    return moment - last.start < _SKEW_S
