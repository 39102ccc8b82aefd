"""One file, from its bytes to rows that each have a time and a GPU."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from gputui.errors import GputuiError
from gputui.gpd.frames.fields import LATEST_TIME_S
from gputui.importers import limits
from gputui.importers.hints import DateOrder, DecimalMark, Hints
from gputui.importers.logs.devices import RoundHints, assign_gpus
from gputui.importers.logs.fields import Role
from gputui.importers.logs.headers import NotALog
from gputui.importers.logs.identities import Identity
from gputui.importers.logs.parser import LogParser, error_event
from gputui.importers.logs.rows import Rows
from gputui.importers.logs.timing import counted_back, dated_by_lines, spread, unix_times
from gputui.importers.text import Count, LineTooLong, TextFile, excerpt
from gputui.importers.times import Base, TimestampParser
from gputui.model.annotations import Event
from gputui.text import count, some_of


@dataclass(frozen=True)
class Log:
    name: str
    rows: Rows
    """With times since the Unix epoch, and `gpus` as places in `gpus`."""
    gpus: list[Identity]
    events: list[Event]
    unread_columns: list[str]
    warnings: list[str]


def read_log(path: Path, hints: Hints) -> Log:
    status = path.stat()
    parser, rows = _parse(path, hints)
    if (settled := _settled(hints, parser, rows)) != hints:
        parser, rows = _parse(path, settled)
    _check_given_columns(parser, rows, hints)
    warnings = _parser_warnings(parser, hints)
    own_times = _has_own_times(rows)
    if timed := own_times or _has_date_lines(parser, rows):
        rows, notes = _dated(rows, parser, status.st_mtime)
        warnings += notes
    round_hints = RoundHints(own_times, timed, parser.breaks, hints.log_gpus)
    rows, gpus, notes = assign_gpus(rows, list(parser.converter.identities), round_hints)
    warnings += notes
    if timed:
        rows, notes = spread(rows, hints.log_interval, own_times=own_times)
    else:
        bad = parser.converter.bad_times
        order = f" as {hints.date_order}" if hints.date_order else ""
        cause = (
            f"its times cannot be read{order} ({bad.first})"
            if bad.amount
            else "it has no timestamps"
        )
        dmon = parser.headers[-1].dmon
        rows, note = counted_back(rows, status.st_mtime, hints.log_interval, cause, dmon=dmon)
        notes = [note]
    if rows.times.min() < 0 or rows.times.max() > LATEST_TIME_S:
        raise GputuiError("its times lie outside the years from 1970 to 2241")
    unread = [name for h in parser.headers for name in h.names_of(Role.UNUSED, Role.UNKNOWN)]
    return Log(path.name, rows, gpus, _events(parser, rows), unread, warnings + notes)


def _parse(path: Path, hints: Hints) -> tuple[LogParser, Rows]:
    parser, file = LogParser(hints), TextFile(path, limits.MAX_LOG_BYTES, limits.SPLIT_LOG)
    try:
        for batch in file.batches(limits.MAX_LOG_LINES, limits.MAX_LOG_LINE_LENGTH):
            parser.feed(batch)
    except LineTooLong as error:
        raise error if parser.headers else NotALog(f"as a log, {error}") from None
    parser.finish(file.rest, is_cut=file.is_cut)
    if rows := parser.take():
        return parser, rows
    if parser.bad_lines.amount:
        columns = count(len(parser.headers[-1].fields), "column")
        raise GputuiError(f"no line fits the {columns} of its header ({parser.bad_lines.first})")
    raise GputuiError("it has a header but no rows")


def _settled(hints: Hints, parser: LogParser, rows: Rows) -> Hints:
    """With what the end of the log gave away about its beginning."""
    decimal = parser.converter.decimal
    # Where commas or spaces part the cells, as the tools themselves write, 1.234 is just that.
    native = parser.headers[-1].delimiter in (",", None) and "." in (decimal.example or "")
    mark = decimal.correction("point" if native else None)
    if np.count_nonzero(rows.bases == Base.DAY) * 2 > len(rows):
        parser.date_lines.first_midnight()
    order = _timestamps_used(parser, rows).order.correction()
    return replace(
        hints,
        decimal=cast(DecimalMark | None, mark) or hints.decimal,
        date_order=cast(DateOrder | None, order) or hints.date_order,
    )


def _has_own_times(rows: Rows) -> bool:
    return int(np.count_nonzero(rows.bases)) * 2 >= len(rows)


def _has_date_lines(parser: LogParser, rows: Rows) -> bool:
    return next(iter(parser.date_lines.dates), np.inf) < int(rows.lines[-1])


def _timestamps_used(parser: LogParser, rows: Rows) -> TimestampParser:
    dated = np.isin(rows.bases, (Base.UTC, Base.LOCAL)).any()
    return parser.converter.timestamps if dated else parser.date_lines.timestamps


def _dated(rows: Rows, parser: LogParser, modified: float) -> tuple[Rows, list[str]]:
    zone = _timestamps_used(parser, rows).unknown_zone
    undated = parser.converter.bad_times
    if not _has_own_times(rows):
        rows, undated = (
            dated_by_lines(rows, parser.date_lines),
            Count(undated.noun, undated.outcome),
        )
    times, warnings = unix_times(rows, parser.date_lines, modified)
    if (lost := np.isnan(times)).any():
        undated.add(rows.lines[lost][0], amount=int(lost.sum()) - undated.amount)
    if zone:
        warnings.append(f"its time zone, {zone}, is read as this machine's; if it is not, set TZ")
    return replace(rows, times=times).where(~lost), undated.warnings + warnings


def _check_given_columns(parser: LogParser, rows: Rows, hints: Hints) -> None:
    """As many bad cells as rows is a column with the wrong name, not a few slips."""
    tallies = parser.converter.bad_cells, parser.converter.out_of_range
    if hints.columns and sum(tally.amount for tally in tallies) >= len(rows):
        bad = max(tallies, key=lambda tally: tally.amount)
        raise GputuiError(f"--columns does not fit the rows ({bad.first}); check the order")


def _parser_warnings(parser: LogParser, hints: Hints) -> list[str]:
    warnings = parser.bad_lines.warnings + parser.converter.bad_cells.warnings
    if parser.cut_line:
        warnings.append(f"it is cut off in line {parser.cut_line}, and whole up to there")
    unknown = (name for header in parser.headers for name in header.names_of(Role.UNKNOWN))
    if mistyped := sorted(set(unknown) & set(hints.columns or ())):
        warnings.append(f"--columns has names that gputui does not know: {', '.join(mistyped)}")
    if unread := [name for name in parser.converter.unread if name not in mistyped]:
        names = some_of([excerpt(name).strip("'") for name in unread])
        warnings.append(
            f"{count(len(unread), 'column')} with numbers left unread: {names}; to read one as a"
            " metric, or to leave it out with -, name every column with --columns"
        )
    return warnings


def _events(parser: LogParser, rows: Rows) -> list[Event]:
    """An error of nvidia-smi's is dated by the row before it."""
    if not parser.errors:
        return []
    order = rows.lines.argsort()
    before = np.maximum(rows.lines[order].searchsorted(list(parser.errors)) - 1, 0)
    return list(map(error_event, rows.times[order[before]].tolist(), parser.errors.values()))
