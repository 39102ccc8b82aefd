"""What `gputui kernels` prints."""

from gputui.analysis.kernel_history import history, variants
from gputui.analysis.kernel_names import short_name
from gputui.analysis.kernel_range import KernelRange
from gputui.analysis.kernel_totals import NameTotal
from gputui.errors import GputuiError
from gputui.model.kernels import Work
from gputui.reports import kernel_tables as words
from gputui.reports.counter_tables import counter_detail_table, counter_table
from gputui.reports.json_fields import Document
from gputui.reports.kernel_json import LISTS, detail_fields, kernels_document
from gputui.reports.terminal import Sheet

TEXT_ROWS = 20
Chosen = dict[Work, list[NameTotal]]


class Listing:
    def __init__(
        self,
        kernels: KernelRange,
        name: str | None = None,
        order: str = "total",
        top: int | None = None,
    ) -> None:
        """`name` keeps to the names that hold it. A single kernel is shown in full."""
        self._kernels, self._top, self._is_filtered = kernels, top, name is not None
        self._chosen = {
            work: words.in_order(kernels, kernels.totals(work), order) for work in LISTS
        }
        self._counters, self._single = kernels.counters, None
        if name is not None:
            self._chosen = _named(self._chosen, name)
            names = {total.name for total in self._chosen[Work.KERNEL]}
            self._counters = [it for it in self._counters if it.operation.name in names]
            self._single = names.pop() if len(names) == 1 else None

    def document(self) -> Document:
        chosen = {work: totals[: self._top] for work, totals in self._chosen.items()}
        document = kernels_document(self._kernels, chosen, self._counters)
        if self._single is not None:
            document["kernels"][0] |= detail_fields(self._kernels, self._single)
        return document

    def write(self, sheet: Sheet, title: str) -> None:
        kernels, most = self._kernels, self._top or TEXT_ROWS
        sheet.paragraph(words.describe_kernels(kernels), lead=f"{title}:")
        for caution in words.cautions(kernels):
            sheet.paragraph(caution, lead="Incomplete:", colour="yellow")
        for totals in self._chosen.values():
            sheet.table(words.totals_table(kernels, totals, most))
        sheet.table(counter_table(self._counters, most))
        if self._single is not None:
            self._write_details(sheet, self._single, most)
        elif not self._is_filtered:
            sheet.table(words.activity_table(kernels))

    def _write_details(self, sheet: Sheet, name: str, most: int) -> None:
        kernels = self._kernels
        if name != short_name(name):
            sheet.gap()
            sheet.paragraph(name, lead="Full name:")
        sheet.table(words.variant_table(kernels, variants(kernels, name), most))
        sheet.table(words.history_table(kernels, history(kernels, name), most))
        if self._counters:
            sheet.table(counter_detail_table(self._counters))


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
