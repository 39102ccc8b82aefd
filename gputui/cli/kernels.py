"""`gputui kernels`"""

from collections.abc import Sequence
from pathlib import Path

import click

from gputui.analysis.kernel_history import history, variants
from gputui.analysis.kernel_names import short_name
from gputui.analysis.kernel_range import KernelRange
from gputui.analysis.kernel_selection import select_exactly
from gputui.analysis.kernel_totals import NameTotal
from gputui.cli import options
from gputui.cli.report import name_of, print_json, print_sheet
from gputui.cli.timelines import read_files
from gputui.errors import GputuiError
from gputui.model.kernels import Work
from gputui.reports import kernel_tables as tables
from gputui.reports.kernel_json import LISTS, detail_fields, kernels_document
from gputui.reports.run import Run
from gputui.reports.terminal import Sheet

Chosen = dict[Work, list[NameTotal]]
_TEXT_ROWS = 20


@click.command()
@options.files
@options.time_range
@options.stored_hosts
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
    help="total, count, mean, min, max, sm, tensor, dram, power, bytes, rate or name.",
)
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    help=f"Only this many names.  [default: {_TEXT_ROWS}, and all in JSON]",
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
    timeline = read_files(files, hosts)
    title = name_of(files[0]) + f" and {len(files) - 1} more" * (len(files) > 1)
    if not timeline.kernels:
        raise GputuiError(
            f"{title} holds no kernels; trace a program with `gputui record --kernels -- COMMAND`"
        )
    found = Run(title, timeline, select_exactly(timeline, start, end, label), gpus).traced
    chosen = {work: tables.in_order(found, found.totals(work), sort) for work in LISTS}
    if name is not None:
        chosen = _named(chosen, name)
    is_single = name is not None and len(chosen[Work.KERNEL]) == 1
    single = chosen[Work.KERNEL][0].name if is_single else None
    if as_json:
        document = kernels_document(found, {work: chosen[work][:top] for work in LISTS})
        if single is not None:
            document["kernels"][0] |= detail_fields(found, single)
        print_json(document)
        return

    def write(sheet: Sheet) -> None:
        sheet.paragraph(tables.describe_kernels(found), lead=f"{title}:")
        for caution in tables.cautions(found):
            sheet.paragraph(caution, lead="Incomplete:", colour="yellow")
        for totals in chosen.values():
            sheet.table(tables.totals_table(found, totals, top or _TEXT_ROWS))
        if single is not None:
            _write_details(sheet, found, single, top or _TEXT_ROWS)
        elif name is None:
            sheet.table(tables.activity_table(found))

    print_sheet(write, whole_names=True)


def _named(chosen: Chosen, text: str) -> Chosen:
    """A whole name wins over the longer ones that hold it."""

    def is_it(name: str) -> bool:
        return text in (name, short_name(name))

    def holds_it(name: str) -> bool:
        return any(text.casefold() in it.casefold() for it in (name, short_name(name)))

    for matches in is_it, holds_it:
        kept = {work: [it for it in totals if matches(it.name)] for work, totals in chosen.items()}
        if any(kept.values()):
            return kept
    raise GputuiError(f"no name in that range holds {text[:40]!r}; leave out --name to list them")


def _write_details(sheet: Sheet, found: KernelRange, name: str, most: int) -> None:
    if name != short_name(name):
        sheet.gap()
        sheet.paragraph(name, lead="Full name:")
    sheet.table(tables.variant_table(found, variants(found, name), most))
    sheet.table(tables.history_table(found, history(found, name), most))
