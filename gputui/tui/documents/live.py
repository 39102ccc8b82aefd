"""This machine, or hosts reached through SSH, as they are sampled."""

from pathlib import Path

from gputui.control.protocol import Plan, Progress
from gputui.errors import GputuiError
from gputui.gpd.files import append_labels
from gputui.live.feed import Feed
from gputui.live.recording import LiveRecording, Received
from gputui.model.annotations import Label
from gputui.model.timeline import Span
from gputui.tui.documents.document import Change, Document, rescue


class Live(Document):
    recording: LiveRecording

    def __init__(self, feed: Feed, history: float) -> None:
        super().__init__(LiveRecording(feed))
        self.feed, self.history = feed, history
        self._early_warnings: list[str] = []
        self._has_told_failure = False
        self._recorded: dict[Path, Span] = {}
        self._typed: set[str] = set()
        """The labels that were made or changed on this screen."""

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
        warnings += self._rescue_typed_labels(oldest)
        live.trim(oldest)
        return received._replace(warnings=warnings)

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
        self.feed.sampler.put_label(change)
        self._typed.add(change.id)
        places = [label for label in (change, before) if isinstance(label, Label)]
        files = [
            path
            for path, span in self._recorded.items()
            if any(label.start <= span.end and _reaches(label, span.start) for label in places)
        ]
        for path in files:
            append_labels(path, [change])
        return bool(files)


def _reaches(label: Label, moment: float) -> bool:
    return label.end is None or label.end >= moment
