"""Reads `nvidia-smi --query-gpu` as it runs, through the log importer."""

from collections.abc import Iterator
from dataclasses import replace

from gputui.hosts.streams import Report, Round
from gputui.importers.hints import Hints
from gputui.importers.limits import MAX_LOG_LINE_LENGTH
from gputui.importers.logs.identities import Identity, as_gpus
from gputui.importers.logs.parser import LogParser, error_event
from gputui.importers.logs.rows import Rows
from gputui.model.catalogue import BUILT_IN
from gputui.model.samples import STATE
from gputui.model.system import Gpu, State, System

_HINTS = Hints(date_order="ymd", decimal="point")
_PARSER_LINES = 500
"""A parser remembers much of what it has seen, and has limits, so it is replaced this often."""
_TAKEN = {STATE, *BUILT_IN.gpu}
_NOT_GIVEN = "nvidia-smi does not give it; install gputui on this host"


class SmiStream:
    def __init__(self) -> None:
        self.complaints: list[str] = []
        """The last line that was no row."""
        self._parser, self._fed = LogParser(_HINTS), 0
        self._header: list[str] = []
        self._rest = b""
        self._gpus: dict[int, Gpu] = {}
        self._round: dict[int, dict[str, float]] = {}
        self._time = 0.0
        self._last_index = -1
        """Of the rounds so far. Reaching it completes a round with no wait for the next."""
        self._is_described = False

    def feed(self, data: bytes) -> Iterator[Report]:
        *whole, rest = (self._rest + data).split(b"\n")
        self._rest = rest[:MAX_LOG_LINE_LENGTH]
        lines = [line[:MAX_LOG_LINE_LENGTH].decode(errors="replace").strip() for line in whole]
        if rows := self._parse([line for line in lines if line]):
            yield from self._take_rows(rows)
        for text in self._parser.errors.values():
            if self._time and [text] != self.complaints:
                yield error_event(self._time, text)
            self.complaints = [text]
        self._parser.errors.clear()
        if not data:
            yield from self._end_round()

    def _parse(self, lines: list[str]) -> Rows | None:
        while lines and not self._header:
            if (line := lines.pop(0)).startswith("timestamp,"):
                self._header = [line]
                self._parser.feed(self._header)
            else:
                self.complaints = [line]
        if self._fed > _PARSER_LINES:
            self._parser, self._fed = LogParser(_HINTS), 0
            self._parser.feed(self._header)
        self._fed += len(lines)
        self._parser.feed(lines)
        return self._parser.take()

    def _take_rows(self, rows: Rows) -> Iterator[Report]:
        identities = list(self._parser.converter.identities)
        columns = {m: values.tolist() for m, values in rows.readings.items() if m in _TAKEN}
        times = rows.times.tolist()  # The script sets TZ=UTC, so they need no zone.
        for row, code in enumerate(rows.gpus.tolist()):
            identity = identities[code]
            if not (identity and identity.tag and times[row] > 0):
                continue
            index = identity.tag[0]
            if self._round and index <= max(self._round):
                yield from self._end_round()
            if index not in self._gpus:
                self._add_gpu(identity, set(columns))
            self._time = self._time if self._round else times[row]
            values = ((metric, column[row]) for metric, column in columns.items())
            self._round[index] = {metric: value for metric, value in values if value == value}
            if index == self._last_index:
                yield from self._end_round()

    def _add_gpu(self, identity: Identity, given: set[str]) -> None:
        (gpu,), _ = as_gpus([identity])
        missing = {name: _NOT_GIVEN for name in (*BUILT_IN.gpu, "processes") if name not in given}
        self._gpus[gpu.index] = replace(gpu, missing=missing)
        self._is_described = False

    def _end_round(self) -> Iterator[Report]:
        rows, self._round = self._round, {}
        if not rows:
            return
        if not self._is_described:
            self._is_described, self._last_index = True, max(self._gpus)
            yield System(gpus=tuple(gpu for _, gpu in sorted(self._gpus.items())))
        readings = {
            gpu.key: {
                STATE: (State.OK if index in rows else State.LOST).value,
                **rows.get(index, {}),
            }
            for index, gpu in self._gpus.items()
        }
        yield Round(self._time, readings)
