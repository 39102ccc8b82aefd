"""`Recording.report`: what `gputui report` says, as typed values, as text and as a page."""

from dataclasses import dataclass, fields
from functools import cached_property
from html import escape
from typing import Any, TypeVar

import click

from gputui.analysis.causes.results import Location
from gputui.analysis.kernels.windows import select_exactly
from gputui.errors import GputuiError
from gputui.model.kernels import Work
from gputui.model.recording import Recording
from gputui.reports.json_fields import Document, verdict_fields
from gputui.reports.run import Run
from gputui.reports.run.causes import cause_documents, cause_fields
from gputui.reports.run.jobs import job_documents
from gputui.reports.run.json import report_document
from gputui.reports.run.logged import Throughput, Value, throughputs, values
from gputui.reports.run.text import write_report
from gputui.reports.tables import TextWriter

_COLUMNS = 100
# The page's scripts run, but cannot reach the notebook or its server.
_FRAME = (
    '<iframe sandbox="allow-scripts" title="gputui report" srcdoc="{}" '
    'style="width:100%;height:900px;border:0;resize:vertical"></iframe>'
)
T = TypeVar("T")


@dataclass(frozen=True)
class Exit:
    status: int | None
    signal: int | None


@dataclass(frozen=True)
class Job:
    id: str
    user: str | None
    name: str | None
    gpus: list[int]
    start_s: float
    end_s: float | None
    """None if it still ran."""
    outcome: str | None
    exit: Exit | None


@dataclass(frozen=True)
class Verdict:
    gpu: int
    instance: int | None
    """Under MIG."""
    verdict: str
    estimate: bool
    evidence: str
    advice: str


@dataclass(frozen=True)
class Cause:
    kind: str
    text: str
    advice: str
    speedup: float | None
    location: Location | None
    job: str | None
    gpus: list[int]


@dataclass(frozen=True)
class Kernel:
    name: str
    count: int
    total_ns: int | None
    mean_ns: float | None
    min_ns: int | None
    max_ns: int | None


def typed(kind: type[T], document: Document, **others: Any) -> T:
    """From the fields of those names in a JSON document."""
    names = (it.name for it in fields(kind))  # type: ignore[arg-type]
    return kind(**{name: (others if name in others else document)[name] for name in names})


class Report:
    """Of a recording, or of the time within one of its labels. `print` gives the text."""

    def __init__(self, recording: Recording, label: str | None = None) -> None:
        self._name, self._label = recording.name, label
        # A label that falls between two samples still has its counts, and estimates.
        named = label and Run(self._name, recording.timeline).ranges_by_name.get(label)
        self._spans = named or select_exactly(recording.timeline, None, None, label)
        self._run = Run(self._name, recording.timeline, self._spans, label=label)

    @property
    def duration_s(self) -> float | None:
        return self._run.duration_s

    @property
    def energy_wh(self) -> float | None:
        return self._run.whole.energy_wh

    @cached_property
    def jobs(self) -> list[Job]:
        return [
            typed(Job, it, exit=it["exit"] and typed(Exit, it["exit"]))
            for it in job_documents(self._run)
        ]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """Of each GPU whose load was measured."""
        return [
            Verdict(one.gpu.index, one.gpu.instance, **verdict_fields(one.diagnosis))
            for one in self._run.whole.gpus
            if one.diagnosis
        ]

    @cached_property
    def causes(self) -> list[Cause]:
        """The costliest first."""
        return [
            typed(Cause, it, location=it["location"] and Location(**it["location"]))
            for it in cause_documents(self._run.whole)
        ]

    @property
    def unseen(self) -> list[str]:
        """What the search for causes could not see, each with the way to see it."""
        return list(cause_fields(self._run.whole)["unseen"])

    @cached_property
    def kernels(self) -> list[Kernel]:
        """By name, those that took longest first."""
        totals = self._run.kernels.totals(Work.KERNEL) if self._run.kernels else ()
        return [typed(Kernel, it._asdict(), mean_ns=it.mean_ns) for it in totals]

    @cached_property
    def throughput(self) -> dict[str, Throughput]:
        return throughputs(self._run, self._run.whole)

    @cached_property
    def logged(self) -> dict[str, Value]:
        return values(self._run.whole)

    def to_dict(self) -> dict[str, Any]:
        """That of `gputui report --json`."""
        return report_document(self._run)

    def to_html(self) -> str:
        """The page of `gputui report -o`. Needs plotly."""
        from gputui.web.privacy import for_page
        from gputui.web.report_page import report_page

        shown = Run(self._name, for_page(self._run.timeline), self._spans, label=self._label)
        return report_page(shown).decode()

    def __str__(self) -> str:
        write_report(out := TextWriter(_COLUMNS), self._run)
        return click.unstyle("\n".join(out.lines).strip("\n"))

    def __repr__(self) -> str:
        return f"<gputui.Report of {self._name}>"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        try:
            return _FRAME.format(escape(self.to_html()))
        except GputuiError as error:
            return f'<pre style="line-height:1.2">{escape(f"{self}{chr(10) * 2}{error}")}</pre>'
