"""`gputui compare`"""

from collections.abc import Sequence
from pathlib import Path

import click

from gputui.cli import options
from gputui.cli.inputs import chosen_job, read_files, read_source
from gputui.cli.results import (
    check_output,
    for_others,
    page_output,
    print_json,
    print_text,
    write_page,
)
from gputui.errors import GputuiError


@click.command()
@click.argument("files", metavar="A B", nargs=-1, type=options.PATH)
@options.time_range
@options.host_names("NAME[,NAME]", "Only this host of both runs, or A's and B's.")
@options.gpus
@options.as_json
@page_output
@options.force
@options.importing
def compare(
    files: Sequence[Path],
    start: str | None,
    end: str | None,
    label: str | None,
    hosts: Sequence[str],
    gpus: Sequence[int] | None,
    as_json: bool,
    output: Path | None,
    force: bool,
) -> None:
    """Show what changed from run A to run B, label by label.

    A run of several hosts is one file, or a folder with a file for each. A range is taken from
    each run. --job may name A's and B's, which can then be in one file or, with none, in the
    history.

    \b
    Examples:
      gputui compare before.gpd after.gpd
      gputui compare before.gpd after.gpd --label train
      gputui compare --job 48211,48230
    """
    from gputui.analysis.kernels.windows import select_exactly
    from gputui.reports.compare import Comparison, comparison_document, write_comparison
    from gputui.reports.run import Run
    from gputui.reports.run.joint import run_of

    jobs = start.split(",") if isinstance(start, options.JobId) else []
    for clash, problem in (
        (len(hosts) > 2, "--host takes one name, or A's and B's"),
        (len(jobs) > 2, "--job takes one id, or A's and B's"),
        (len(files) > 2 or max(len(files), len(jobs)) < 2, "name two runs: A B, or --job A,B"),
    ):
        if clash:
            raise click.UsageError(problem)
    check_output(output, files, as_json=as_json)

    def read(side: int) -> Run:
        paths = files[side : side + 1] or files
        host, job = (it[side : side + 1] or it for it in (hosts, jobs))
        name = _name(paths[0], files) if paths else "history"
        name += f" ({host[0]})" * (len(hosts) > 1) if host else ""
        name += f", job {job[0]}" if job else ""
        try:
            if (start, end, label) == (None, None, None):
                recording, spans = read_files(paths, host), None
            else:
                since = options.JobId(job[0]) if job else start
                recording, *left = read_source(paths, None, host, since, end)
                spans = select_exactly(recording.common_timeline(), left[0], left[1], label)
        except GputuiError as error:
            is_named = not paths or paths[0].name in str(error)
            raise error if is_named else GputuiError(f"{paths[0]}: {error}") from None
        if not any(len(it) or it.kernels for it in recording.hosts.values()):
            raise GputuiError(f"{paths[0]} holds no samples; compare two runs that do")
        shown, found = for_others(recording) if output else recording, chosen_job()
        return run_of(name, shown, spans, gpus, label, found.id if found else None)

    comparison = Comparison(read(0), read(1))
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


def _name(path: Path, files: Sequence[Path]) -> str:
    """A colleague has no use for its folders, unless the runs are kept under one name."""
    if len(files) > 1 and files[0].name == files[1].name:
        return str(Path(*path.parts[-2:]))
    return path.name or path.resolve().name
