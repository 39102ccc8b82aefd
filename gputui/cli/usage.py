"""`gputui usage`."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gputui.cli import options
from gputui.cli.inputs import read_summaries
from gputui.cli.output import say
from gputui.cli.results import check_output, print_json, print_text, write_page
from gputui.errors import GputuiError

if TYPE_CHECKING:
    from gputui.analysis.usage.totals import By
    from gputui.reports.usage import Usage

_PROMETHEUS_USUALLY = "7d"


@click.command()
@options.files_if_any
@options.time_range
@click.option(
    "--by",
    type=click.Choice(["user", "job", "gpu", "host"]),
    default="user",
    show_default=True,
    help="What each row is.",
)
@options.choosing_jobs
@options.host_names("A,B", "Only these hosts, where there are several.")
@options.prometheus_history
@options.as_json
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="OUT",
    help="Write a page (.html) or a table for a spreadsheet (.csv).",
)
@options.force
@options.importing
def usage(
    files: Sequence[Path],
    start: str | None,
    end: str | None,
    label: str | None,
    by: "By",
    hosts: Sequence[str],
    prometheus: str | None,
    as_json: bool,
    output: Path | None,
    force: bool,
) -> None:
    """Say who used the GPUs, how well, and what was wasted.

    With no FILE, it reads the history.

    \b
    Examples:
      gputui usage --last 7d
      gputui usage --last 24h --by job --user me
      gputui usage gpus.gpd -o week.html
      gputui usage --prometheus http://prometheus:9090 --last 30d -o month.csv
    """
    from gputui.reports.usage.documents import usage_csv, usage_document

    _check_output(output, files, as_json=as_json)
    job = str(start) if isinstance(start, options.JobId) else None
    if not prometheus:
        found = _of_files(files, hosts, start, end, label)
    elif files or label is not None:
        raise click.UsageError(f"give either {'FILE' if files else '--label'} or --prometheus URL")
    elif options.job_filter().pids:
        raise click.UsageError("--prometheus lists no processes, so it takes no --pid")
    else:
        found = _of_prometheus(prometheus, hosts, start if job is None else None, end)
    _keep_chosen_jobs(found, job)
    if as_json:
        print_json(usage_document(found, by))
    elif output and output.suffix.lower() == ".csv":
        write_page(output, usage_csv(found, by), force=force)
        for caveat in found.caveats:
            say(f"gputui: note: {caveat}")
    elif output:
        from gputui.web.usage_page import usage_page

        write_page(output, usage_page(found, by), force=force)
    else:
        from gputui.reports.usage.text import write_usage

        room = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        print_text(lambda out: write_usage(out, found, by, room), whole_names=True)


def _check_output(output: Path | None, files: Sequence[Path], *, as_json: bool) -> None:
    from gputui.exporters.saving import check_destination

    suffix = output.suffix.lower() if output else ""
    if suffix not in ("", ".html", ".htm", ".csv"):
        raise GputuiError("end the name after -o in .html or .csv, or redirect text or JSON with >")
    if output and suffix == ".csv" and not as_json:
        check_destination(output, files)
    else:
        check_output(output, files, as_json=as_json)


def _of_files(
    files: Sequence[Path],
    hosts: Sequence[str],
    start: str | None,
    end: str | None,
    label: str | None,
) -> "Usage":
    from gputui.reports.usage import Usage
    from gputui.reports.usage.reading import USAGE, book_of
    from gputui.units import format_duration, parse_duration

    name, spans, pieces = read_summaries(USAGE, files, hosts, start, end, label)
    found = Usage(name, book_of(pieces, spans))
    if not found.book.cards:
        raise GputuiError(f"{name} has no GPU, or the range no time in it")
    covered = found.book.span.duration
    if isinstance(start, options.Last) and covered < 0.99 * parse_duration(start) - 60:
        found.notes = [f"The recording covers only {format_duration(covered)} of the last {start}."]
    return found


def _of_prometheus(url: str, hosts: Sequence[str], start: str | None, end: str | None) -> "Usage":
    from gputui.prometheus.client import Client
    from gputui.prometheus.fleet import parse_range
    from gputui.prometheus.usage import read_book
    from gputui.reports.usage import Usage

    client, span = Client(url), parse_range(start or (None if end else _PROMETHEUS_USUALLY), end)
    book = read_book(client, span, hosts)
    return Usage(client.url, book, notes=[f"Prometheus says: {it}" for it in client.warnings])


def _keep_chosen_jobs(found: "Usage", job: str | None) -> None:
    if job is not None:
        found.book = found.book.only(lambda it: it.job.id == job)
        found.subject = f"Job {job}"
    if only := options.job_filter():
        users, pids = only
        found.book = found.book.only(
            lambda it: (not users or it.user in users) and (not pids or bool(pids & it.all_pids))
        )
        found.subject = found.subject if job else f"Jobs of {only}"
