"""An Excel workbook: the samples, their summary, the labels, and the kernels' totals."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np

from gputui.analysis.kernels.range import KernelRange
from gputui.analysis.statistics import rows_taken, statistics, weights_of
from gputui.errors import GputuiError, cause
from gputui.exporters.rows import gpu_cells, labels_within, rows_within
from gputui.model.catalogue import FIRST_COLUMNS
from gputui.model.kernels import Work
from gputui.model.recording import Recording
from gputui.model.system import HOST
from gputui.model.timeline import Span, Timeline
from gputui.text import LABEL_SEPARATOR
from gputui.units import local_time

SHEET_ROWS = 1_048_576
MAX_CELLS = 100_000_000
_DATE = "yyyy-mm-dd hh:mm:ss"
_WIDTHS = {"time": 23, "start": 23, "end": 23, "label": 20, "description": 24, "name": 80}
_CHUNK_BYTES = 1 << 20

_Cells = Sequence[str | float | datetime | None]


def encode_xlsx(recording: Recording, spans: Sequence[Span]) -> Iterator[bytes]:
    try:
        import xlsxwriter
    except ImportError:
        raise GputuiError(
            "a workbook needs XlsxWriter; install gputui with its `xlsx` extra, or run "
            "`pip install xlsxwriter`"
        ) from None
    hosts = recording.hosts
    summaries = {name: list(_summary(it, spans)) for name, it in hosts.items()}
    held = {row[1] for rows in summaries.values() for row in rows}
    metrics = [it for it in recording.catalogue if it in held]
    height = sum(_height(it, spans) for it in hosts.values())
    if height * (len(metrics) + 4) > MAX_CELLS:
        raise GputuiError(
            f"that is past the limit of {MAX_CELLS:,} cells in a workbook; choose a range with"
            " --from and --to, or export CSV"
        )
    sheets: dict[str, tuple[Sequence[str], Mapping[str, Iterable[_Cells]]]] = {
        "Samples": (
            (*FIRST_COLUMNS, *metrics),
            {name: _samples(it, spans, metrics) for name, it in hosts.items()},
        ),
        "Summary": (
            ("gpu", "metric", "description", "unit", "mean", "min", "p50", "p95", "max", "samples"),
            summaries,
        ),
        "Labels": (
            ("label", "start", "end", "start_s", "end_s", "duration_s"),
            {name: _labels(it, spans) for name, it in hosts.items()},
        ),
    }
    if traced := {name: _kernels(it, spans) for name, it in hosts.items() if it.kernels}:
        kernels = ("kind", "count", "total_ns", "mean_ns", "min_ns", "max_ns", "bytes", "name")
        sheets = {
            **(sheets if height else {"Labels": sheets["Labels"]}),
            "Kernels": (kernels, traced),
        }
    with tempfile.TemporaryDirectory(prefix="gputui-") as folder:
        options = {"constant_memory": True, "tmpdir": folder, "nan_inf_to_errors": True}
        path = Path(folder, "book.xlsx")
        book = xlsxwriter.Workbook(path, options | {"use_zip64": True})
        try:
            for title, (header, by_host) in sheets.items():
                several = len(hosts) > 1
                rows = ((*it, *[name] * several) for name, own in by_host.items() for it in own)
                _write(book, title, (*header, *["host"] * several), rows)
            book.close()
        except (OSError, xlsxwriter.exceptions.FileCreateError) as error:
            reason = cause(error)
            raise GputuiError(f"cannot build the workbook in {folder}: {reason}") from error
        with path.open("rb") as file:
            yield from iter(lambda: file.read(_CHUNK_BYTES), b"")


def _write(book: Any, title: str, header: Sequence[str], rows: Iterator[_Cells]) -> None:
    """What one sheet cannot hold goes on in the next."""
    bold, date = book.add_format({"bold": True}), book.add_format({"num_format": f"{_DATE}.000"})
    for number in count(1):
        sheet = book.add_worksheet(title + f" {number}" * (number > 1))
        for column, name in enumerate(header):
            sheet.set_column(column, column, _WIDTHS.get(name, max(10, len(name) + 4)))
            _write_text(sheet, 0, column, name, bold)
        row = 0
        for row, cells in enumerate(islice(rows, SHEET_ROWS - 1), 1):
            for column, cell in enumerate(cells):
                if isinstance(cell, str):
                    _write_text(sheet, row, column, cell)
                elif isinstance(cell, datetime):
                    sheet.write_datetime(row, column, cell, date)
                elif cell is not None:
                    sheet.write_number(row, column, cell)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, row, len(header) - 1)
        if (following := next(rows, None)) is None:
            return
        rows = chain([following], rows)


def _write_text(sheet: Any, row: int, column: int, text: str, *style: object) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for markup.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *style)
    elif text:
        sheet.write_string(row, column, text, *style)


def _date(timeline: Timeline, moment: float | None) -> datetime | None:
    """A workbook has no time zones."""
    is_known = moment is not None and timeline.system.dated
    return local_time(moment or 0).replace(tzinfo=None) if is_known else None


def _height(timeline: Timeline, spans: Sequence[Span]) -> int:
    samples = sum(rows.stop - rows.start for rows in map(timeline.rows, spans))
    return int(samples) * max(1, len(timeline.system.gpus))


def _samples(timeline: Timeline, spans: Sequence[Span], metrics: Sequence[str]) -> Iterable[_Cells]:
    devices = gpu_cells(timeline) or {HOST: ""}
    for time, readings, labels in rows_within(timeline, spans):
        when = _date(timeline, time), round(time - timeline.origin, 3)
        label, host = LABEL_SEPARATOR.join(labels), readings.get(HOST, {})
        for key, tag in devices.items():
            own = {**host, **readings.get(key, {})}
            yield (*when, tag, label, *map(own.get, metrics))


def _summary(timeline: Timeline, spans: Sequence[Span]) -> Iterable[_Cells]:
    if not _height(timeline, spans):
        return
    rows = rows_taken(timeline, spans)
    weights, catalogue = weights_of(timeline, rows, spans), timeline.catalogue
    for key, tag in {**gpu_cells(timeline), HOST: HOST}.items():
        for metric in (catalogue.host if key == HOST else catalogue.gpu).values():
            if found := statistics(timeline.values(key, metric.id)[rows], weights):
                figures = found.mean, found.min, found.p50, found.p95, found.max
                # The shortest decimals that give back a 32-bit float. A bit mask has no mean.
                shown = (
                    None if metric.id == "throttle" else float(str(np.float32(it)))
                    for it in figures
                )
                yield (tag, metric.id, metric.name, metric.unit, *shown, found.count)


def _labels(timeline: Timeline, spans: Sequence[Span]) -> Iterable[_Cells]:
    for label in labels_within(timeline, spans):
        start, end = label.start, label.end
        pairs = (timeline.origin, start), (timeline.origin, end), (start, end)
        seconds = (None if last is None else round(last - first, 6) for first, last in pairs)
        yield (label.name, _date(timeline, start), _date(timeline, end), *seconds)


def _kernels(timeline: Timeline, spans: Sequence[Span]) -> Iterable[_Cells]:
    kernels = KernelRange(timeline, spans)
    for it in chain(kernels.totals(Work.KERNEL), kernels.totals(Work.COPY)):
        times = it.total_ns, it.mean_ns, it.min_ns, it.max_ns
        yield (str(it.work), it.count, *times, it.bytes, it.name)
