"""This machine, or hosts reached through SSH, as they are sampled."""

import math
import time
from pathlib import Path
from typing import NamedTuple

from gputui.control.protocol import Link, Plan, Progress
from gputui.errors import GputuiError
from gputui.gpd.decoder import Decoder
from gputui.gpd.files import append_labels
from gputui.model.annotations import Label
from gputui.model.timeline import Span, Timeline
from gputui.tui.documents.document import Change, Document, rescue
from gputui.tui.documents.feed import Feed


class Received(NamedTuple):
    sampled: bool
    warnings: list[str]
    finished: Progress | None
    """A recording that has stopped."""


class Live(Document):
    name = "live"

    def __init__(self, feed: Feed, history: float) -> None:
        super().__init__()
        self.feed, self.history = feed, history
        self._decoder = Decoder()
        self.is_remote = bool(feed.sampler.options.hosts)
        self._links: dict[str, Link] = {}
        self._adopt_timelines()
        self.recording: Progress | None = None
        self.failure: str | None = None
        """Why sampling has ended."""
        self._early_warnings: list[str] = []
        self._recorded: dict[Path, Span] = {}
        self._clock_offset = -math.inf
        self._typed: set[str] = set()
        """The labels that were made or changed on this screen."""

    def at(self, monotonic: float) -> float:
        """That moment by the sampler's clock, which does not follow the wall clock backwards."""
        return round(monotonic + self._clock_offset, 3)

    def receive(self) -> Received:
        warnings, finished, sampled = self._early_warnings, None, False
        self._early_warnings = []
        for arrival, update in self.feed.take():
            if update.frames:
                sampled = True
                self._decoder.feed(update.frames)
                latest = self._decoder.latest
                self._clock_offset = max(self._clock_offset, (latest or -math.inf) - arrival)
            self._links |= update.links
            warnings += update.warnings
            for progress in update.progress:
                self._settle()
                self.recording = None if progress.stopped else progress
                if progress.stopped:
                    finished = progress
                    self._note_recorded(progress)
            if update.ended:
                self.recording, self.failure = None, update.error or "the sampler was stopped"
                warnings.append(self.failure)
        self._settle()
        oldest = self.edge - self.history
        warnings += self._rescue_typed_labels(oldest)
        for timeline in self.hosts.values():
            timeline.trim(oldest)
        return Received(sampled, warnings, finished)

    def wait_for_sample(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not (self.has_samples or self.failure) and time.monotonic() < deadline:
            time.sleep(0.005)
            self._early_warnings = self.receive().warnings

    def record(self, plan: Plan) -> None:
        self._recorded.pop(Path(plan.path or ""), None)
        self.recording = Progress(plan.path, duration=plan.duration)
        self.feed.sampler.record(plan)

    def start_over(self) -> None:
        self._decoder.start_over()
        self._adopt_timelines()
        self._undo.clear()

    def problem_of(self, host: str, moment: float) -> str | None:
        if moment < self.edge:
            return super().problem_of(host, moment)
        link = self._links.get(host)
        return link.problem if link and link.state == "down" else None

    def is_connecting(self, host: str) -> bool:
        link = self._links.get(host)
        return not (link and link.problem) and not len(self.hosts[host])

    def note_overwritten(self, path: Path) -> None:
        self._recorded.pop(path, None)

    def unsaved_labels(self) -> list[Label]:
        since = self.recording.start if self.recording else None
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

    def _settle(self) -> None:
        self._decoder.settle()
        self._adopt_timelines()

    def _adopt_timelines(self) -> None:
        known = self._decoder.hosts
        names = self.feed.sampler.options.hosts
        self.hosts = {name: known[name] if name in known else Timeline() for name in names} or {
            "": self._decoder.timeline
        }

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
