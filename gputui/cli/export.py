"""`gputui export`"""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from gputui import progress
from gputui.analysis.kernels.windows import select_exactly
from gputui.analysis.ranges import select
from gputui.cli import options
from gputui.cli.inputs import read_source
from gputui.errors import GputuiError
from gputui.exporters.anonymise import anonymised
from gputui.exporters.saving import (
    ENCODERS,
    PRIVATE_FORMATS,
    check_destination,
    encode,
    format_for,
    format_with,
    write_file,
)


def _refuse_gpus(ctx: click.Context, _: click.Parameter, given: str | None) -> None:
    """Left to click, it would be taken for a slip of --log-gpus."""
    if given is not None:
        raise click.UsageError("export always writes every GPU; leave out --gpus", ctx)


@click.command()
@options.files_if_any
@click.option(
    "-o", "--output", type=options.PATH, default="-", help="Where to write.  [default: stdout]"
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(list(ENCODERS), case_sensitive=False),
    help="trace is for Perfetto; kernels is CSV with a row for each launch.  "
    "[default: by the output's extension, else csv]",
)
@options.time_range
@options.host_names("A,B", "Only these hosts, where there are several.")
@options.prometheus_history
@click.option(
    "--anonymize", is_flag=True, help="Remove host and user names, UUIDs, paths and commands."
)
@options.force
@click.option("--gpus", hidden=True, expose_value=False, callback=_refuse_gpus)
@options.importing
def export(
    files: Sequence[Path],
    output: Path,
    kind: str | None,
    start: str | None,
    end: str | None,
    label: str | None,
    hosts: Sequence[str],
    prometheus: str | None,
    anonymize: bool,
    force: bool,
) -> None:
    """Write a recording, or part of it, as CSV, Excel, JSON Lines, GPD or a trace.

    With no FILE, it reads the history.
    """
    kind = kind or format_for(output)
    to_stdout = str(output) == "-"
    if to_stdout and kind in ("gpd", "xlsx") and sys.stdout.isatty():
        raise GputuiError(f"{kind.upper()} is binary; name a file with -o")
    if not to_stdout:
        check_destination(output, files)
    recording, start, end = read_source(files, prometheus, hosts, start, end, every_gpu=True)
    if not to_stdout:
        check_destination(output, recording.paths)
    kind = format_with(kind, recording)
    choose = select if kind in ("csv", "jsonl") else select_exactly
    spans = choose(recording.common_timeline(), start, end, label)
    content = encode(kind, anonymised(recording) if anonymize else recording, spans)
    content = progress.written(content)
    if to_stdout:
        sys.stdout.buffer.writelines(content)
        sys.stdout.buffer.flush()
    else:
        write_file(output, content, overwrite=force, private=kind in PRIVATE_FORMATS)
