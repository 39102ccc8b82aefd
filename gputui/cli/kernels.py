"""`gputui kernels`"""

from collections.abc import Sequence
from pathlib import Path

import click

from gputui.analysis.kernels.windows import select_exactly
from gputui.cli import options
from gputui.cli.inputs import read_source
from gputui.cli.results import print_json, print_text
from gputui.errors import GputuiError
from gputui.model.recording import Recording
from gputui.reports.kernels import tables
from gputui.reports.kernels.text import TEXT_ROWS, Listing
from gputui.reports.run import Run


@click.command()
@options.files
@options.time_range
@options.one_host
@options.gpus
@click.option(
    "--name",
    metavar="TEXT",
    help="Only names that hold this text. A single kernel is shown by shape and over time.",
)
@click.option(
    "--sort",
    type=click.Choice([*tables.COLUMNS, "name"], case_sensitive=False),
    default="total",
    metavar="COLUMN",
    help=f"Sort by {', '.join(tables.COLUMNS)} or name.  [default: total]",
)
@click.option(
    "--top",
    type=options.whole_number(1),
    help=f"Only this many names.  [default: {TEXT_ROWS}, and all in JSON]",
)
@options.as_json
@options.importing
def kernels(
    files: Sequence[Path],
    start: str | None,
    end: str | None,
    label: str | None,
    hosts: Sequence[str],
    gpus: Sequence[int] | None,
    name: str | None,
    sort: str,
    top: int | None,
    as_json: bool,
) -> None:
    """List the kernels and copies of a trace, by the time that they took."""
    recording, start, end = read_source(files, None, hosts, start, end)
    timeline, title = recording.only_host(), recording.name
    if not timeline.kernels:
        raise GputuiError(
            f"{title} holds no kernels; trace a program with `gputui record --kernels -- COMMAND`"
        )
    found = Run(title, timeline, select_exactly(timeline, start, end, label), gpus).traced
    listing = Listing(found, name, sort, top)
    if as_json:
        print_json(listing.document())
    else:
        print_text(lambda out: listing.write(out, title), whole_names=True)


def print_kernels(recording: Recording, gpus: Sequence[int] | None) -> None:
    listing = Listing(Run(recording.name, recording.only_host(), indices=gpus).traced)
    print_text(lambda out: listing.write(out, recording.name), whole_names=True)
