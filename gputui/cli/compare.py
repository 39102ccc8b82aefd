"""`gputui compare`"""

from collections.abc import Sequence
from pathlib import Path

import click

from gputui.cli import options
from gputui.cli.inputs import read_files
from gputui.cli.report import (
    check_output,
    for_others,
    page_output,
    print_json,
    print_text,
    write_page,
)
from gputui.errors import GputuiError


@click.command()
@click.argument("a", type=options.PATH)
@click.argument("b", type=options.PATH)
@options.host_names("NAME[,NAME]", "Only this host of both runs, or A's and B's.")
@options.gpus
@options.as_json
@page_output
@options.force
@options.importing
def compare(
    a: Path,
    b: Path,
    hosts: Sequence[str],
    gpus: Sequence[int] | None,
    as_json: bool,
    output: Path | None,
    force: bool,
) -> None:
    """Show what changed from run A to run B, label by label.

    A run of several hosts is one file, or a folder with a file for each.
    """
    from gputui.reports.compare import Comparison, comparison_document, write_comparison
    from gputui.reports.run import Run
    from gputui.reports.run.joint import run_of

    def read(path: Path, host: Sequence[str]) -> Run:
        recording = read_files([path], host)
        if not any(len(it) or it.kernels for it in recording.hosts.values()):
            raise GputuiError(f"{path} holds no samples; compare two runs that do")
        name = path.name or path.resolve().name  # A colleague has no use for its folders.
        if a.name == b.name:  # Runs are often kept under one name, in a folder each.
            name = str(Path(*path.parts[-2:]))
        name += f" ({host[0]})" if len(hosts) > 1 else ""
        return run_of(name, for_others(recording) if output else recording, indices=gpus)

    if len(hosts) > 2:
        raise click.UsageError("--host takes one name, or A's and B's")
    check_output(output, (a, b), as_json=as_json)
    comparison = Comparison(read(a, hosts[:1]), read(b, hosts[1:] or hosts))
    if not (comparison.is_sampled or comparison.kernels):
        raise GputuiError(
            "one file holds only kernels and the other only samples; to compare with a trace, "
            "record with `gputui record --kernels`"
        )
    if output:
        from gputui.web.comparison_page import comparison_page

        write_page(output, comparison_page(comparison), force=force)
    elif as_json:
        print_json(comparison_document(comparison))
    else:
        print_text(
            lambda out: write_comparison(out, comparison), whole_names=not comparison.is_sampled
        )
