"""A recording or an imported log, which may be played back or still be growing."""

from collections.abc import Sequence
from pathlib import Path

from gputui.control.client import put_label, running
from gputui.errors import GputuiError
from gputui.gpd.files import append_labels, existing_parts, is_being_recorded
from gputui.gpd.reader import FileRecording
from gputui.importers.hints import Hints
from gputui.importers.loading import FEW_PARTS, files_of, load
from gputui.model.annotations import Label
from gputui.model.recording import Recording
from gputui.model.timeline import Span
from gputui.tui.documents.document import Change, Document

SPEEDS = (0.25, 0.5, 1, 2, 5, 10, 30, 60, 300, 1800)
DEMO_PATH = Path(__file__).parent.parent.parent / "demo.gpd"
WHOLE_SAMPLES = 100_000
"""A series with more is read as the view moves."""
_FIRST_VIEW_SAMPLES = 3600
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
        self._hosts: Sequence[str] = ()

    @classmethod
    def open(
        cls, paths: Sequence[Path], hints: Hints, hosts: Sequence[str] = (), *, read_only: bool
    ) -> "File":
        if len(files_of(paths)) <= FEW_PARTS:
            return cls(load(*paths, hints=hints).choose(hosts), read_only=read_only)
        from gputui.history.series import EVERYTHING, Series
        from gputui.tui.documents.paging import Pager

        series = Series(paths, hints)
        whole, interval = series.span, series.outline.timeline.interval
        if not series.is_long or whole.duration <= WHOLE_SAMPLES * interval:
            return cls(series.read([EVERYTHING]).choose(hosts), read_only=read_only)
        pager = Pager(series)
        pager.find_summaries()
        # Until the rest has been summed up, it would look like a gap.
        latest = Span(whole.end - _FIRST_VIEW_SAMPLES * interval, whole.end)
        view = latest if pager.lacks_summaries or series.outline.growing else whole
        file = cls(pager.load(view).choose(hosts), read_only=read_only)
        file.pager, file.opens_at, file._hosts = pager, view, hosts
        return file

    @property
    def is_outdated(self) -> bool:
        return isinstance(self.recording, FileRecording) and self.recording.is_outdated

    def adopt(self, recording: Recording) -> None:
        self.recording = recording.choose(self._hosts)
        self._keep_own_labels()

    def exact(self, span: Span) -> Recording:
        if not self.pager:
            return self.recording
        recording = self.pager.series.open([span]).choose(self._hosts)
        for change in list(self._unstored.values()):
            recording.timeline.add(change)
        return recording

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
            self._keep_own_labels()
        return changed or self.is_outdated

    def _keep_own_labels(self) -> None:
        labels = self.timeline.labels
        self._saved |= {id_: labels[id_] for id_ in labels.keys() - self._unstored.keys()}
        for change in self._unstored.values():
            self.timeline.add(change)

    def _store(self, change: Change, before: Label | None) -> bool:
        self._unstored[change.id] = change
        if not self._is_writable:
            return False
        store_label(self.recording.paths[-1], change, self.recording.name)
        del self._unstored[change.id]
        return True


def store_label(path: Path, change: Change, name: str) -> None:
    """Through the file's recorder, while it has one."""
    if not is_being_recorded(path):
        append_labels(path, [change])
        return
    for one in running():
        paths = [Path(one.path), *existing_parts(Path(one.path)).values()] if one.path else []
        if path.resolve() in map(Path.resolve, paths):
            put_label(one.id, change)
            return
    raise GputuiError(f"{name} is being written by a recorder that you cannot reach")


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
