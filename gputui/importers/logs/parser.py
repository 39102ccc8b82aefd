"""Sorts a log's lines into headers, rows, dates and noise. It is fed lines, and reads no file."""

import re
from collections import deque
from collections.abc import Iterable, Sequence

from gputui.importers import limits
from gputui.importers.hints import Hints
from gputui.importers.limits import MAX_LEADING_LINES, check_limit
from gputui.importers.logs.conversion import UNREADABLE, Converter
from gputui.importers.logs.fields import Role, is_unit, unit_of
from gputui.importers.logs.headers import (
    SMI_ERROR,
    Header,
    find_header,
    given_header,
    header_for,
)
from gputui.importers.logs.records import Items, Record
from gputui.importers.logs.rows import Rows, concatenated
from gputui.importers.logs.timing import DateLines
from gputui.importers.text import Count, excerpt
from gputui.importers.times import is_timestamp
from gputui.model.annotations import Event
from gputui.model.processes import Usage
from gputui.model.system import State
from gputui.text import plain

_BATCH_ROWS = 512
"""Few enough for their cells to stay in the processor's cache."""
_ROWS_RECALLED = 256
_MAX_CELL_LINES = 8
_MAX_TITLE_LINES = 30
_MAX_HEADERS = 1000
_MAX_ERRORS = 10_000
_LONGEST_ERROR = 200
_DECORATION = ' \t,;"=-*#[]'
_MAX_KNOWN = 200_000
_COLOUR = re.compile("\x1b\\[[0-9;?]{0,20}[A-Za-z]")
_DIGIT_OR_BRACE = re.compile("[0-9{]")
"""A line with neither is a title or a rule, and no damaged sample."""
_BLANK = ' \t\xa0,;"'
_COMMENT = re.compile(
    r'^[ "]*(#|```)|^[-=*_+| ]*$|# ?Idx|(^|[\d#\]] ) *I[Dd]( |$)|^(PS )?[A-Z]:\\[^>]*>'
)


def error_event(time: float, text: str) -> Event:
    """Newer drivers call a GPU that fell off the bus an unknown error."""
    is_lost = re.search("device handle.*(GPU is lost|Unknown Error)", text)
    return Event(time, str(State.LOST) if is_lost else "nvidia-smi", text)


def uncoloured(line: str) -> str:
    return _COLOUR.sub("", line) if "\x1b" in line else line


class LogParser:
    """Call `feed` as lines arrive, `finish` at the end, and `take` whenever rows are wanted."""

    def __init__(self, hints: Hints) -> None:
        self.converter = Converter(hints)
        self.date_lines = DateLines(hints.date_order)
        self.breaks: list[int] = []
        """The lines where a new run of nvidia-smi may begin."""
        self.errors: dict[int, str] = {}
        """nvidia-smi's own, by line."""
        self.headers: list[Header] = []
        """Each that took over from another."""
        self.processes: dict[int, tuple[Usage, ...]] = {}
        """By line, each list that differs from the one before."""
        self.bad_lines = Count("line", "that did not fit the columns left out")
        self.cut_line: int | None = None
        self.is_table = True
        self._columns = hints.columns
        self._line = self.last_row = 0
        self._header_line: str | None = None
        self._comment = ""
        self._leading: list[tuple[int, str]] = []
        self._open_quote: list[tuple[int, str]] = []
        self._lines: list[int] = []
        self._cells: list[str] = []
        self._previous: list[str] = []
        self._last_cells: deque[str] = deque(maxlen=_ROWS_RECALLED)
        self._batches: list[Rows] = []
        # A line is a row, at a glance, if it has this shape and a known value in this cell.
        self._delimiter: str | None = None
        self._has_spaced_name = False
        self._width = -1
        self._probe = 0
        self._known: set[str] = set()

    def feed(self, lines: Sequence[str]) -> None:
        self._read(enumerate(map(uncoloured, lines), self._line + 1))
        self._line += len(lines)

    def feed_records(self, items: Items) -> None:
        """In place of `feed` and `finish`, for a log that is no table."""
        names: Record = {}
        listed, self.is_table = None, False
        for number, item in items:
            if isinstance(item, dict):
                if not item.keys() <= names.keys():
                    names |= item
                    check_limit(len(names), limits.MAX_COLUMNS, "columns", "log fewer")
                    self._adopt(Header.named(list(names), ","))
                self._keep(number, [item.get(name, "") for name in names])
            elif isinstance(item, tuple):
                if item != listed:
                    self.processes[number] = listed = item
            elif (
                not self._try_error(number, item)
                and _DIGIT_OR_BRACE.search(item)
                and not self._try_date(number, item, [])
            ):
                self._skip(number, item)

    def finish(self, rest: str, *, is_cut: bool) -> None:
        """`rest` is what followed the last line end. It may be a whole row, or part of one."""
        rest = uncoloured(rest)
        if not self.headers:
            self._read([(self._line + 1, rest)] if find_header(rest) else [])
        if not self.headers:
            self._adopt(header_for([line for _, line in self._leading] or [rest], self._columns))
        if is_cut:
            self.cut_line = self._line + 1
        elif rest.strip(_BLANK):
            self._read_last(self._line + 1, rest)
        self._give_up_quote()

    def take(self) -> Rows | None:
        self._convert()
        batches, self._batches = self._batches, []
        return concatenated(batches) if batches else None

    def _read(self, lines: Iterable[tuple[int, str]]) -> None:
        for number, line in lines:
            is_plain = '"' not in line and not self._has_spaced_name
            cells = line.split(self._delimiter) if is_plain else self._split(line)
            if len(cells) == self._width and cells[self._probe] in self._known:
                self._keep(number, cells)
            elif line == self._header_line:
                self.breaks.append(number)
            elif (line != self._comment and line.strip(_BLANK)) or self._open_quote:
                self._classify(number, line, cells)

    def _split(self, line: str) -> list[str]:
        return self.headers[-1].split(line) if self.headers else line.split()

    def _keep(self, number: int, cells: list[str]) -> None:
        self._lines.append(number)
        self._cells += cells
        self._previous, self.last_row = cells, number
        if len(self._lines) == _BATCH_ROWS:
            self._convert()

    def _classify(self, number: int, line: str, cells: list[str]) -> None:
        if not self.headers:
            self._await_header(number, line)
        elif not (
            (self._open_quote and self._closes_quote(number, line))
            or self._try_error(number, line)
            or self._try_date(number, line, cells)
            or self._try_row(number, cells)
            or self._try_header(number, line)
        ):
            if not cells:
                self._give_up_quote()
                self._open_quote = [(number, line)]
            elif _is_comment(line, cells):
                self._comment = line
            else:
                self._skip(number, line)

    def _try_error(self, number: int, line: str) -> bool:
        is_error = SMI_ERROR.match(text := line.strip(_DECORATION)) is not None
        if is_error and len(self.errors) < _MAX_ERRORS:
            self.errors[number] = plain(text[:_LONGEST_ERROR])
        return is_error

    def _try_date(self, number: int, line: str, cells: list[str]) -> bool:
        # Or else `10:00:00,0,` would pass for a date line, with a decimal comma.
        if len(cells) == self._width and self.headers[-1].time_places:
            return False
        is_date = self.date_lines.try_line(number, line.strip(_DECORATION), self.last_row)
        if number in self.date_lines.dates:
            self.breaks.append(number)
        return is_date

    def _await_header(self, number: int, line: str) -> None:
        if not self._try_header(number, line):
            self._leading.append((number, line))
            if len(self._leading) == MAX_LEADING_LINES:
                self._adopt(header_for([line for _, line in self._leading], self._columns))

    def _try_header(self, number: int, line: str) -> bool:
        if self._header_line and line.endswith(self._header_line):
            # A restarted job wrote its header straight after a cut row.
            self.breaks.append(number)
            return False
        if not (header := find_header(line)):
            return False
        if self._columns and len(self._columns) == len(header.fields) and header.yields_to_columns:
            header = given_header(self._columns, header.delimiter)
        self._adopt(header)
        self._header_line = line
        self.breaks.append(number)
        return True

    def _adopt(self, header: Header) -> None:
        if self.headers[-1:] == [header]:
            return
        self._convert()
        self.headers.append(header)
        check_limit(len(self.headers), _MAX_HEADERS, "changes of header")
        self._delimiter, self._width = header.delimiter, len(header.fields)
        self._has_spaced_name = header.spaced_name is not None
        self._probe, self._known = next(iter(header.measured), 0), set()
        self._previous = []
        self._last_cells.clear()
        leading, self._leading = self._leading, []
        for place, numbered in enumerate(leading):
            self._read([numbered])
            if place < _MAX_TITLE_LINES and not self._previous:
                self.bad_lines.amount, self._open_quote = 0, []

    def _try_row(self, number: int, cells: list[str]) -> bool:
        header = self.headers[-1]
        if not (cells := self._fitted(header, cells)):
            return False
        values = {p: self.converter.numbers(header.fields[p])[cells[p]] for p in header.measured}
        if read := [place for place, value in values.items() if value > UNREADABLE]:
            if self._probe not in read or len(self._known) > _MAX_KNOWN:
                self._probe, self._known = read[0], set()
            self._known.add(cells[self._probe])
        elif UNREADABLE in values.values() and all(unit_of(cells[p]) is None for p in values):
            return False
        self._keep(number, cells)
        return True

    def _fitted(self, header: Header, cells: list[str]) -> list[str]:
        width = self._width
        if len(cells) >= width:
            return [] if "".join(cells[width:]).strip() else cells[:width]
        if not any(header.names[len(cells) :]):
            return cells + [""] * (width - len(cells))
        # `echo "$(date), $(nvidia-smi ...)"` dates only the first GPU's row.
        dated_above = header.time_places == [0] and self._previous
        if dated_above and len(cells) == width - 1 and not is_timestamp(cells[0]):
            return [self._previous[0], *cells]
        return []

    def _closes_quote(self, number: int, line: str) -> bool:
        """A spreadsheet's cell may run over several lines."""
        held = [*self._open_quote, (number, line)]
        cells = self._split(" ".join(text for _, text in held))
        if cells and self._try_row(held[0][0], cells):
            self._open_quote = []
        elif '"' in line or len(held) > _MAX_CELL_LINES or self._delimiter in (None, *line):
            self._give_up_quote()
            return False
        else:
            self._open_quote = held
        return True

    def _give_up_quote(self) -> None:
        for number, line in self._open_quote:
            self._skip(number, line)
        self._open_quote = []

    def _skip(self, number: int, line: str) -> None:
        self.bad_lines.add(number, excerpt(line))
        check_limit(
            self.bad_lines.amount, limits.MAX_BAD_LINES, "lines that are not rows", "remove them"
        )

    def _read_last(self, number: int, line: str) -> None:
        cells = self._split(line)
        if len(cells) < self._width and line != self._header_line and not self._open_quote:
            self.cut_line = number
            return
        if len(cells) == self._width and not self._ends_whole(line, cells[-1]):
            self.cut_line = number
            self._try_row(number, [*cells[:-1], ""])
        else:
            self._read([(number, line)])

    def _ends_whole(self, line: str, cell: str) -> bool:
        """`26` may be what is left of `2619`."""
        self._convert()
        closed = line.endswith(('"', "]") if self._delimiter else " ")
        if closed or self.headers[-1].fields[-1].role is Role.UNUSED:
            return True
        longest = max(map(len, self._last_cells), default=0)
        return bool(unit_of(cell)) or cell in self._last_cells or len(cell) >= longest

    def _convert(self) -> None:
        if self._cells:
            self._batches.append(self.converter.convert(self.headers[-1], self._lines, self._cells))
            self._last_cells.extend(self._cells[self._width - 1 :: self._width])
            self._lines, self._cells = [], []


def _is_comment(line: str, cells: Sequence[str]) -> bool:
    """A comment, a rule, a command that Windows echoed, or a row of units."""
    if _COMMENT.search(line):
        return True
    return sum(map(is_unit, cells)) * 3 > len(cells) and not any(unit_of(c) == "" for c in cells)
