"""`gputui status`"""

import json
import shutil
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from gputui.cli import options
from gputui.cli.output import say
from gputui.cli.timelines import look_at_machine

if TYPE_CHECKING:
    from gputui.model.timeline import Timeline


@click.command()
@options.as_json
@options.gpus
@options.gpm
def status(as_json: bool, gpus: Sequence[int] | None, gpm: bool | None) -> None:
    """Print the current readings once, with each GPU's verdict."""
    print_status(look_at_machine(gpus, gpm), as_json=as_json)


def print_status(timeline: "Timeline", *, as_json: bool = False) -> None:
    """The last sample."""
    from gputui.cli.status_table import latest_diagnosis, status_table
    from gputui.formats.json_lines import sample_document
    from gputui.formats.rows import rows_within
    from gputui.model.timeline import Span
    from gputui.reports.report_json import verdict_fields

    *_, row = rows_within(timeline, [Span(timeline.span.end, timeline.span.end)])
    if not as_json:
        columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        click.echo("\n".join(status_table(timeline, row, columns)))
        return
    document = sample_document(timeline, row)
    gpus = {gpu.order: gpu for gpu in timeline.system.gpus}
    for card in document["gpus"]:
        for entry in (card, *card["instances"]):
            gpu = gpus[entry["index"], entry.get("instance", -1)]
            entry |= verdict_fields(latest_diagnosis(timeline, gpu, row))
    click.echo(json.dumps(document, indent=2))
    if timeline.system.gpu_problem:
        say(f"gputui: no GPU found: {timeline.system.gpu_problem}")
