"""Pages get passed around, so they do not tell what other people's programs were given."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any

import psutil

from gputui.model.jobs import Job
from gputui.model.processes import Process
from gputui.model.timeline import Timeline
from gputui.sources.secrets import program_name


class _ShownByName(Process):
    """It keeps its command, by which the analysis tells the ranks of one job from other jobs."""

    @property
    def description(self) -> str:
        name = program_name(self.command or "")
        return Process(self.pid, command=name, warning=self.warning).description


def for_page(timeline: Timeline, *, keeps_own: bool = True) -> Timeline:
    """Other people's programs by name. Without `keeps_own`, everyone's."""
    user = _this_user() if keeps_own else None

    def shown(process: Process) -> Process:
        # The wrapped command may be that of whoever sent the file, so `own` does not count.
        is_own = user and process.user == user
        return process if is_own else _ShownByName(**vars(process))

    def shown_job(job: Job) -> Job:
        if user and job.user == user:
            return job
        name = program_name(job.command or "") or None
        return replace(job, name=name, command=name, folder=None)

    view = copy(timeline)  # It shares the columns that are decoded already.
    view.processes = timeline.processes.rewritten(shown)
    view.jobs = timeline.jobs.rewritten(lambda snapshot: snapshot.rewritten(shown, shown_job))
    return view


def without_arguments(document: Any) -> Any:
    """A JSON document with each `command` cut to its program."""
    if isinstance(document, list):
        return list(map(without_arguments, document))
    if not isinstance(document, dict):
        return document
    return {
        key: program_name(value) if key == "command" and value else without_arguments(value)
        for key, value in document.items()
    }


def _this_user() -> str | None:
    with suppress(OSError, psutil.Error):
        return psutil.Process().username()
    return None
