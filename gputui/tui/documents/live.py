"""This machine, or hosts reached through SSH, as they are sampled."""

from contextlib import suppress
from pathlib import Path

from gputui.control.protocol import Plan, Progress
from gputui.errors import GputuiError
from gputui.gpd.files import append_labels
from gputui.history.places import Place
from gputui.history.recent import Recent, read_recent
from gputui.live.feed import Feed
from gputui.live.recording import LiveRecording, Received
from gputui.model.annotations import Label
from gputui.model.jobs import JobPage
from gputui.model.processes import Page
from gputui.model.recording import Recording
from gputui.model.timeline import Span, Timeline
from gputui.tui.documents.document import Change, Document, rescue
from gputui.tui.documents.file import store_label

_FIRST_VIEW_S, _READ_AGAIN_S = 300.0, 3600.0


class Live(Document):
    recording: LiveRecording

    def __init__(
        self, feed: Feed, history: float, place: Place | None = None, *, read_only: bool = False
    ) -> None:
        """It keeps `history` seconds itself. `place` is where this machine's past is recorded."""
        seconds = min(history, _FIRST_VIEW_S)
        recent = read_recent(place, seconds) if place else Recent()
        super().__init__(LiveRecording(feed, recent.frames))
        self.timeline.labels.update({label.id: label for label in recent.labels})
        self.note_saved(recent.labels)
        self.feed, self.history, self.place = feed, history, place
        self.past: Timeline | None = None
        """While the view reaches further back than the monitor does."""
        self._paused, self._read_only, self._adopted_at = self.timeline, read_only, 0.0
        self._early_warnings: list[str] = []
        self._has_told_failure = False
        self._recorded: dict[Path, Span] = {}
        self._typed: set[str] = set()
        """The labels that were made or changed on this screen."""

    def look_back(self, view: Span) -> bool:
        """Whether `past` has been opened for a view that begins before the monitor's samples."""
        if not self.place or self.past is not None or view.start >= self.timeline.span.start:
            return False
        from gputui.history.series import Series
        from gputui.tui.documents.paging import Pager

        series = Series(history=self.place)
        if not (self.place.parts() and 0 < series.span.start < self.timeline.span.start):
            return False
        pager = Pager(series)
        self.adopt(pager.load(view))
        self.pager = pager
        return True

    def leave_past(self) -> None:
        self.past = self.pager = None

    def extend_past(self) -> None:
        """While a view that reaches into it follows the newest sample."""
        if self.past is not None:
            _extend(self.past, self.timeline)

    @property
    def is_outdated(self) -> bool:
        """Or what was added to the past would pile up."""
        return self.edge - self._adopted_at > min(self.history, _READ_AGAIN_S)

    def adopt(self, recording: Recording) -> None:
        self._adopted_at = self.edge
        self._paused = self.timeline.frozen()
        self.past = _continued(recording, self._paused)

    def exact(self, span: Span) -> Recording:
        if not self.pager:
            return self.recording
        past = _continued(self.pager.series.open([span]), self._paused)
        past.labels.update(self.past.labels if self.past is not None else {})
        return Recording.of(past, self.recording.name)

    def change_label(self, change: Change) -> None:
        if self.past is not None and (old := self.past.labels.get(change.id)):
            self.timeline.labels.setdefault(old.id, old)  # So that it can be undone.
        super().change_label(change)

    def receive(self) -> Received:
        live, warnings, self._early_warnings = self.recording, self._early_warnings, []
        received = live.receive()
        warnings += received.warnings
        if live.failure and not self._has_told_failure:
            self._has_told_failure = True
            warnings.append(live.failure)
        if received.finished:
            self._note_recorded(received.finished)
        oldest = self.edge - self.history
        warnings += self._rescue_typed_labels(oldest) if self._typed else ()
        live.trim(oldest)
        return Received(received.sampled, warnings, received.finished)

    def wait_for_sample(self, timeout: float) -> None:
        self._early_warnings += self.recording.receive_until(
            lambda: self.recording.has_times, timeout
        )

    def record(self, plan: Plan) -> None:
        self._recorded.pop(Path(plan.path or ""), None)
        self.recording.progress = Progress(plan.path, duration=plan.duration)
        self.feed.sampler.record(plan)

    def start_over(self) -> None:
        self.recording.start_over()
        self.leave_past()
        self._undo.clear()

    def problem_of(self, host: str, moment: float) -> str | None:
        if moment < self.edge:
            return super().problem_of(host, moment)
        link = self.recording.links.get(host)
        return link.problem if link and link.state == "down" else None

    def is_connecting(self, host: str) -> bool:
        link = self.recording.links.get(host)
        return not (link and link.problem) and not len(self.recording.hosts[host])

    def note_overwritten(self, path: Path) -> None:
        self._recorded.pop(path, None)

    def unsaved_labels(self) -> list[Label]:
        since = progress.start if (progress := self.recording.progress) else None
        return [it for it in super().unsaved_labels() if since is None or not _reaches(it, since)]

    def _rescue_typed_labels(self, oldest: float) -> list[str]:
        """Before the history lets go of one. A script's labels would fill the disk this way."""
        labels = self.timeline.labels
        due = {id_ for id_ in self._typed if id_ not in labels or labels[id_].start < oldest}
        self._typed -= due
        if not due or not any(label.id in due for label in self.unsaved_labels()):
            return []
        try:
            path = rescue(self)
        except (GputuiError, OSError) as error:
            return [f"An unsaved label is leaving the history, and cannot be kept: {error}"]
        self.note_saved(labels.values())
        return [f"An unsaved label is leaving the history, so its data is kept in {path}"]

    def _note_recorded(self, progress: Progress) -> None:
        if progress.path and progress.start and progress.end and not progress.error:
            span = self._recorded[Path(progress.path)] = Span(progress.start, progress.end)
            self.note_saved(self.timeline.labels_within(span))

    def _store(self, change: Change, before: Label | None) -> bool:
        """The sampler passes it to a running recording. Finished ones around it get it too."""
        places = [label for label in (change, before) if isinstance(label, Label)]
        if self.past is not None:
            self.past.add(change)
            if all(it.end and it.end < self.timeline.span.start for it in places):
                if not self._store_in_history(change):
                    self.timeline.labels.pop(change.id, None)
                    raise GputuiError("This history takes no labels; save the range to keep it")
                return True
        is_recorded = bool(self.place and self.place.is_recording())
        is_in_history = is_recorded and self._store_in_history(change)
        self.feed.sampler.put_label(change)
        self._typed.add(change.id)
        files = [
            path
            for path, span in self._recorded.items()
            if any(label.start <= span.end and _reaches(label, span.start) for label in places)
        ]
        for path in files:
            append_labels(path, [change])
        return bool(files) or is_in_history

    def _store_in_history(self, change: Change) -> bool:
        place = self.place
        if place and not (place.is_machine_wide or self._read_only):
            with suppress(GputuiError, IndexError):
                store_label(place.parts()[-1], change, "the history")
                return True
        return False


def _continued(history: Recording, live: Timeline) -> Timeline:
    """The history's timeline, with what the monitor has seen since its last sample."""
    past = max(history.hosts.values(), key=lambda it: it.span.end)  # GPUs may have been changed.
    past.system, past.shared.labels = live.system, live.labels | past.labels
    _extend(past, live)
    return past


def _extend(past: Timeline, live: Timeline) -> None:
    if (new := Span(past.span.end, live.span.end)).duration <= 0:
        return
    if lists := list(live.processes.between(*new)):
        past.add(Page(lists[0].time, lambda: lists))
    if jobs := list(live.jobs.between(*new)):
        past.add(JobPage(jobs[0].time, lambda _: jobs))
    for event in live.events_within(new):
        if event not in past.events_within(new):
            past.add(event)
    for block in live.blocks_within(new):
        past.add(block)
    past.labels.update({label.id: label for label in live.labels_within(new)})


def _reaches(label: Label, moment: float) -> bool:
    return label.end is None or label.end >= moment
