"""One file, from its bytes to rows that each have a time and a GPU."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from gputui.errors import GputuiError
from gputui.gpd.frames.fields import LATEST_TIME_S
from gputui.importers.hints import DateOrder, DecimalMark, Hints
from gputui.importers.logs.clock import dated_by_margins, unix_times
from gputui.importers.logs.devices import assign_gpus
from gputui.importers.logs.fields import Role
from gputui.importers.logs.flaws import Flaws, excerpt
from gputui.importers.logs.headerless import NotALog
from gputui.importers.logs.identities import Identity
from gputui.importers.logs.limits import MAX_FILE_BYTES, check_limit
from gputui.importers.logs.lines import Lines, LineTooLong
from gputui.importers.logs.margins import complaint_event
from gputui.importers.logs.parser import LogParser
from gputui.importers.logs.rows import Rows
from gputui.importers.logs.spacing import counted_back, spread
from gputui.importers.logs.stamps import Base, Stamps
from gputui.importers.logs.turns import Clues
from gputui.model.annotations import Event
from gputui.text import count, some_of

_CHUNK_BYTES = 1 << 18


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
    clues = Clues(own_times, timed, parser.margins.breaks, hints.log_gpus)
    rows, gpus, notes = assign_gpus(rows, list(parser.converter.identities), clues)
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
    check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
    parser = LogParser(hints)
    with path.open("rb") as file:
        lines = Lines(iter(partial(file.read, _CHUNK_BYTES), b""))
        try:
            for batch in lines:
                parser.feed(batch)
        except LineTooLong as error:
            raise error if parser.headers else NotALog(f"as a log, {error}") from None
    parser.finish(lines.rest)
    if rows := parser.take():
        return parser, rows
    if parser.strays.amount:
        columns = count(len(parser.headers[-1].fields), "column")
        raise GputuiError(f"no line fits the {columns} of its header ({parser.strays.first})")
    raise GputuiError("it has a header but no rows")


def _settled(hints: Hints, parser: LogParser, rows: Rows) -> Hints:
    """With what the end of the log gave away about its beginning."""
    decimal = parser.converter.decimal
    # Where commas or spaces part the cells, as the tools themselves write, 1.234 is just that.
    native = parser.headers[-1].delimiter in (",", None) and "." in (decimal.doubt or "")
    mark = decimal.correction("point" if native else None)
    if np.count_nonzero(rows.bases == Base.DAY) * 2 > len(rows):
        parser.margins.first_midnight()
    order = _stamps_used(parser, rows).order.correction()
    return replace(
        hints,
        decimal=cast(DecimalMark | None, mark) or hints.decimal,
        date_order=cast(DateOrder | None, order) or hints.date_order,
    )


def _has_own_times(rows: Rows) -> bool:
    return int(np.count_nonzero(rows.bases)) * 2 >= len(rows)


def _has_date_lines(parser: LogParser, rows: Rows) -> bool:
    return next(iter(parser.margins.dates), np.inf) < int(rows.lines[-1])


def _stamps_used(parser: LogParser, rows: Rows) -> Stamps:
    dated = np.isin(rows.bases, (Base.UTC, Base.LOCAL)).any()
    return parser.converter.stamps if dated else parser.margins.stamps


def _dated(rows: Rows, parser: LogParser, modified: float) -> tuple[Rows, list[str]]:
    zone = _stamps_used(parser, rows).unknown_zone
    undated = parser.converter.bad_times
    if not _has_own_times(rows):
        rows, undated = dated_by_margins(rows, parser.margins), Flaws(undated.noun, undated.fate)
    times, warnings = unix_times(rows, parser.margins, modified)
    if (lost := np.isnan(times)).any():
        undated.add(rows.lines[lost][0], amount=int(lost.sum()) - undated.amount)
    if zone:
        warnings.append(f"its time zone, {zone}, is read as this machine's; if it is not, set TZ")
    return replace(rows, times=times).where(~lost), undated.warnings + warnings


def _check_given_columns(parser: LogParser, rows: Rows, hints: Hints) -> None:
    """As many bad cells as rows is a column with the wrong name, not a few slips."""
    flaws = parser.converter.bad_cells, parser.converter.out_of_range
    if hints.columns and sum(flaw.amount for flaw in flaws) >= len(rows):
        bad = max(flaws, key=lambda flaw: flaw.amount)
        raise GputuiError(f"--columns does not fit the rows ({bad.first}); check the order")


def _parser_warnings(parser: LogParser, hints: Hints) -> list[str]:
    warnings = parser.strays.warnings + parser.converter.bad_cells.warnings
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
    """A complaint of nvidia-smi's is dated by the row before it."""
    complaints = parser.margins.complaints
    if not complaints:
        return []
    order = rows.lines.argsort()
    before = np.maximum(rows.lines[order].searchsorted(list(complaints)) - 1, 0)
    times = rows.times[order[before]].tolist()
    pairs = zip(times, complaints.values(), strict=True)
    return [complaint_event(time, text) for time, text in pairs]
