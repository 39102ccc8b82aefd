"""`gputui status`"""

import json
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from gputui.cli import options
from gputui.cli.inputs import sample_now
from gputui.cli.output import say
from gputui.text import plain

if TYPE_CHECKING:
    from gputui.model.recording import Recording
    from gputui.model.timeline import Timeline


@click.command()
@options.as_json
@options.gpus
@options.gpm
@options.host_names(
    "A,B", "These machines, through your own ssh; or only these hosts of --prometheus."
)
@options.prometheus
@options.choosing_jobs
def status(
    as_json: bool,
    gpus: Sequence[int] | None,
    gpm: bool | None,
    hosts: Sequence[str],
    prometheus: str | None,
) -> None:
    """Print the current readings once, with each GPU's verdict and the jobs."""
    options.refuse_jobs_with(prometheus)
    if prometheus:
        from gputui.cli.prometheus import print_fleet

        print_fleet(prometheus, hosts, gpus, as_json=as_json)
        return
    live = sample_now(hosts, gpus, gpm)
    if not hosts:
        print_status(live.timeline, as_json=as_json)
        return
    print_hosts(live, live.problems(), as_json=as_json)
    if live.problems():
        sys.exit(1)


def print_status(timeline: "Timeline", *, as_json: bool = False) -> None:
    """The last sample."""
    if not as_json:
        click.echo(_table(timeline))
        return
    click.echo(json.dumps(_document(timeline), indent=2))
    if timeline.system.gpu_problem:
        say(f"gputui: no GPU found: {timeline.system.gpu_problem}")


def print_hosts(
    recording: "Recording", problems: Mapping[str, str], *, as_json: bool = False
) -> None:
    """Each host's last sample, or why it has none."""
    hosts = recording.hosts
    if not as_json:
        parts = (
            _table(timeline)
            if len(timeline)
            else plain(f"{name}: {problems.get(name, 'no samples')}")
            for name, timeline in hosts.items()
        )
        click.echo("\n\n".join(parts))
        return
    documents = {name: _document(timeline) for name, timeline in hosts.items()}
    for name, document in documents.items():
        document["host"]["problem"] = problem = problems.get(name) or hosts[name].system.gpu_problem
        if problem:
            say(f"gputui: {name}: {problem}")
    click.echo(json.dumps(list(documents.values()), indent=2))


def _table(timeline: "Timeline") -> str:
    from gputui.reports.status import Status
    from gputui.reports.status_table import status_table

    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    return "\n".join(status_table(Status(timeline, only=options.job_filter()), columns))


def _document(timeline: "Timeline") -> dict[str, Any]:
    from gputui.exporters.jsonl import sample_document
    from gputui.exporters.rows import Row
    from gputui.reports.status import Status

    if len(timeline):
        return Status(timeline, only=options.job_filter()).document()
    return sample_document(timeline, Row(time.time(), {}, ())) | {"gpus": []}
