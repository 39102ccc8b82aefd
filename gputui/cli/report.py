"""`gputui report`"""

import json
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gputui.cli import options
from gputui.cli.output import say, table
from gputui.cli.timelines import only_host, read_source
from gputui.errors import GputuiError

if TYPE_CHECKING:
    from gputui.reports.conditions import Condition
    from gputui.reports.terminal import Sheet

CONDITION_HELD = 3
"""The exit status, which tells a failed gate from a mistake (1 or 2)."""
_COLUMNS = 60, 100
_IN_ASCII = str.maketrans("┌┐└┘┬┤─│·•–°", "++++++-|.*- ")

page_output = click.option(
    "-o", "--output", type=options.PATH, metavar="OUT.html", help="Write a self-contained page."
)


def _condition(text: str) -> "Condition":
    from gputui.reports.conditions import parse_condition

    return parse_condition(text)


@click.command()
@options.files_if_any
@options.time_range
@options.stored_hosts
@options.prometheus_history
@options.gpus
@options.as_json
@page_output
@click.option(
    "--fail-if",
    "conditions",
    type=options.Parsed("condition", _condition),
    multiple=True,
    help=f"Exit with {CONDITION_HELD} if this holds on any GPU. May be repeated.",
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
    as_json: bool,
    output: Path | None,
    conditions: Sequence["Condition"],
    force: bool,
) -> None:
    """Say what limited a run, what it used, and how much machine it needs.

    \b
    Examples:
      gputui report run.gpd --label train -o train.html
      gputui report run.gpd --fail-if 'max(mem_used_mib) > 70GiB'
      gputui report run.gpd --fail-if 'verdict == host-bound'
      gputui report run.gpd --fail-if 'finding == memory-growth'
    """
    from gputui.analysis.kernel_selection import select_exactly
    from gputui.reports.run import Run

    check_output(output, files, as_json=as_json)
    found, start, end = read_source(files, prometheus, hosts, start, end)
    timeline = only_host(found, hosts)
    name = name_of(files[0]) if files else next(iter(found))
    name += f" and {len(files) - 1} more" * (len(files) > 1)
    run = Run(name, timeline, select_exactly(timeline, start, end, label), gpus)
    breaches = [line for condition in conditions for line in condition.breaches(run)]
    if output:
        from gputui.web.report_page import report_page

        write_page(output, report_page(run), force=force)
    elif as_json:
        from gputui.reports.report_json import report_document

        print_json(report_document(run))
    else:
        from gputui.reports.report_text import write_report

        print_sheet(lambda sheet: write_report(sheet, run), whole_names=not len(timeline))
    for line in breaches:
        say(f"gputui: failed: {line}")
    if breaches:
        sys.exit(CONDITION_HELD)


def name_of(path: Path) -> str:
    """Without its folders, which a colleague has no use for."""
    return path.name or path.resolve().name


def check_output(output: Path | None, files: Sequence[Path], *, as_json: bool) -> None:
    if output is None:
        return
    if as_json:
        raise click.UsageError("give either --json or -o, not both; redirect JSON with >")
    if output.exists() and any(path.exists() and path.samefile(output) for path in files):
        raise GputuiError(f"{output} is a file being read; choose another name")
    if output.suffix.lower() not in ("", ".html", ".htm"):
        raise GputuiError("-o writes HTML; end the name in .html, or redirect text or JSON with >")
    if str(output) == "-" and sys.stdout.isatty():
        raise GputuiError("a page is megabytes of HTML; name a file with -o")


def write_page(output: Path, content: bytes, *, force: bool) -> None:
    from gputui.formats.saving import write_file

    if str(output) == "-":
        click.echo(content, nl=False)
    else:
        write_file(output, [content], overwrite=force)
        say(f"gputui: wrote {output}")


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2 if sys.stdout.isatty() else None))


def print_sheet(write: Callable[["Sheet"], None], *, whole_names: bool = False) -> None:
    """With `whole_names`, tables take all of a terminal's width, and are not cut in a pipe."""
    from gputui.reports.terminal import Sheet

    narrowest, widest = _COLUMNS
    room = max(narrowest, shutil.get_terminal_size((widest, 0)).columns)
    for_tables = room if sys.stdout.isatty() else sys.maxsize
    sheet = Sheet(min(widest, room), table, for_tables if whole_names else None)
    write(sheet)
    text = "\n".join(sheet.lines).strip("\n")
    click.echo(text if "utf" in (sys.stdout.encoding or "").lower() else text.translate(_IN_ASCII))
