"""A recording or an imported log, which may be played back or still be growing."""

from pathlib import Path

from gputui.control.client import put_label, running
from gputui.errors import GputuiError
from gputui.gpd.files import append_labels, existing_parts, is_being_recorded
from gputui.gpd.reader import FileRecording
from gputui.importers.loading import load
from gputui.model.annotations import Label
from gputui.model.recording import Recording
from gputui.tui.documents.document import Change, Document

SPEEDS = (0.25, 0.5, 1, 2, 5, 10, 30, 60, 300, 1800)
DEMO_PATH = Path(__file__).parent.parent.parent / "demo.gpd"
_DEMO_START_S, _DEMO_AGAIN_S = 75.0, 15.0


class File(Document):
    is_history = False
    """Read from a Prometheus."""

    def __init__(self, recording: Recording, *, read_only: bool = False) -> None:
        super().__init__(recording)
        self._is_writable = isinstance(recording, FileRecording) and not read_only
        self.playhead: float | None = None
        self.speed: float = 1
        self._saved = dict(self.timeline.labels)
        self._unstored: dict[str, Change] = {}

    @property
    def edge(self) -> float:
        return super().edge if self.playhead is None else self.playhead

    def play_on(self, seconds: float) -> bool:
        """False at the end. Gaps are jumped over."""
        moment, times = self.edge + seconds * self.speed, self.timeline.times
        if not len(times) or moment >= times[-1]:
            self.playhead = None
            return False
        in_gap = self.timeline.row_covering(moment) is None
        self.playhead = float(times[times.searchsorted(moment)]) if in_gap else moment
        return True

    def catch_up(self) -> bool:
        """Whether anything has changed."""
        if changed := self.recording.catch_up():
            labels = self.timeline.labels
            self._saved |= {id_: labels[id_] for id_ in labels.keys() - self._unstored.keys()}
            for change in self._unstored.values():
                self.timeline.add(change)
        return changed

    def _store(self, change: Change, before: Label | None) -> bool:
        self._unstored[change.id] = change
        if not self._is_writable:
            return False
        if is_being_recorded(self.recording.paths[-1]):
            put_label(self._recorder(), change)
        else:
            append_labels(self.recording.paths[-1], [change])
        del self._unstored[change.id]
        return True

    def _recorder(self) -> str:
        for one in running():
            paths = [Path(one.path), *existing_parts(Path(one.path)).values()] if one.path else []
            if self.recording.paths[-1].resolve() in map(Path.resolve, paths):
                return one.id
        raise GputuiError(
            f"{self.recording.name} is being written by a recorder that you cannot reach"
        )


class Demo(File):
    """Starts at the starved job, with the graph filled, and goes round through every job."""

    window = _DEMO_START_S

    def __init__(self) -> None:
        super().__init__(load(DEMO_PATH), read_only=True)
        self.recording.name = "demo"
        self.playhead = self.timeline.origin + _DEMO_START_S

    def play_on(self, seconds: float) -> bool:
        if not super().play_on(seconds):
            self.playhead = self.timeline.origin + _DEMO_AGAIN_S
        return True
