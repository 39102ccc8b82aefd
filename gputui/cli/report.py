"""`gputui report`"""

import gc
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gputui.cli import options
from gputui.cli.inputs import chosen_job, read_source
from gputui.cli.output import say
from gputui.cli.results import (
    check_output,
    for_others,
    page_output,
    print_json,
    print_text,
    write_page,
)

if TYPE_CHECKING:
    from gputui.model.timeline import Timeline
    from gputui.reports.run.conditions import Condition


_GC_AFTER_OBJECTS = 50_000
"""A day has as many phases. With Python's own 700, they would be searched again and again."""
_CONDITION_HELD = 3
"""The exit status, which tells a failed gate from a mistake (1 or 2)."""


def _condition(text: str) -> "Condition":
    from gputui.reports.run.conditions import parse_condition

    return parse_condition(text)


@click.command()
@options.files_if_any
@options.time_range
@options.host_names("NAME[,NAME]", "Only these hosts, where there are several.")
@options.prometheus_history
@options.gpus
@click.option("--desktops", is_flag=True, help="Say how many such users fit on one card.")
@options.as_json
@page_output
@click.option(
    "--fail-if",
    "conditions",
    type=options.Parsed("condition", _condition),
    multiple=True,
    help=f"Exit with {_CONDITION_HELD} if this holds on any GPU. May be repeated.",
)
@options.force
@options.importing
def report(
    files: Sequence[Path],
    start: str | None,
    end: str | None,
    label: str | None,
    hosts: Sequence[str],
    prometheus: str | None,
    gpus: Sequence[int] | None,
    desktops: bool,
    as_json: bool,
    output: Path | None,
    conditions: Sequence["Condition"],
    force: bool,
) -> None:
    """Say how a run ended, what limited it, and how much machine it needs.

    With no FILE, it reads the history. The files of several hosts make one report.

    \b
    Examples:
      gputui report --last 8h
      gputui report run.gpd --label train -o train.html
      gputui report run.gpd --fail-if 'max(mem_used_mib) > 70GiB'
      gputui report run.gpd --fail-if 'verdict == host-bound'
      gputui report run.gpd --fail-if 'finding == memory-growth'
      gputui report run.gpd --fail-if 'event == fault'
    """
    gc.set_threshold(_GC_AFTER_OBJECTS)
    from gputui.analysis.kernels.windows import select_exactly
    from gputui.gpd.reader import FileRecording
    from gputui.reports.run.joint import run_of

    check_output(output, files, as_json=as_json)
    typed = start, end
    recording, start, end = read_source(files, prometheus, hosts, start, end, usually="24h")
    if desktops:
        recording.only_host()
    timeline, job = recording.common_timeline(), chosen_job()
    spans, shown = select_exactly(timeline, start, end, label), recording
    if output:
        shown = for_others(recording)
    run = run_of(recording.name, shown, spans, gpus, label, job.id if job else None)
    run.sizes_desktops = desktops
    breaches = [line for condition in conditions for line in condition.breaches(run)]
    coverage_errors = []
    if conditions:
        asked = typed if prometheus else (start, end)
        beyond_s = _beyond_s(timeline, *asked, is_prometheus=bool(prometheus))
        is_log = not (prometheus or isinstance(recording, FileRecording))
        coverage_errors = [
            line for it in conditions for line in it.coverage_errors(run, beyond_s, is_log=is_log)
        ]
    if output:
        from gputui.web.report_page import report_page

        write_page(output, report_page(run), force=force)
    elif as_json:
        from gputui.reports.run.json import json_pieces, report_document

        if sys.stdout.isatty():
            print_json(report_document(run))
        else:
            sys.stdout.writelines(json_pieces(run))
            sys.stdout.flush()
    else:
        from gputui.reports.run.text import write_report

        print_text(lambda out: write_report(out, run), whole_names=not len(timeline))
    gc.freeze()  # Or the exit would take the run apart, object by object.
    for line in breaches:
        say(f"gputui: failed: {line}")
    if breaches:
        sys.exit(_CONDITION_HELD)
    for line in coverage_errors:
        say(f"gputui: {line}")
    if coverage_errors:
        sys.exit(1)
    for fault in run.whole.faults if conditions else ():
        kind = fault.event.kind if fault.is_earlier else "fault"
        say(f"gputui: warning: {fault.title}: {fault.text}; 'event == {kind}' fails on this")


def _beyond_s(
    timeline: "Timeline", start: str | None, end: str | None, *, is_prometheus: bool
) -> float:
    """The part of the range that was asked for, which lies before or after all the readings."""
    from gputui.analysis.ranges import parse_moment

    extent = timeline.extent
    if is_prometheus:
        from gputui.prometheus.fleet import parse_range

        first, last = parse_range(start, end)
    else:
        first = extent.start if start is None else parse_moment(start, timeline)
        last = extent.end if end is None else parse_moment(end, timeline)
    return max(0, extent.start - first) + max(0, last - extent.end)
