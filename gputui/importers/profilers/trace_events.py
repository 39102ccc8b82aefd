"""Chrome's trace format, read an event at a time. An event's fields may hold anything."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from gputui.importers import limits
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers.profile import as_shape, identifier
from gputui.importers.profilers.tables import TRACE_EVENTS, Source
from gputui.model.kernels import Shape

Event = dict[str, Any]

_DECIMAL = re.compile(r"([0-9]{1,20})(?:\.([0-9]+))?(?:[eE]([-+]?[0-9]{1,2}))?")

_BETWEEN = re.compile(r"[\s,:]*")
_NEXT_EVENT = re.compile(r'\{\s*"(ph|name)"\s*:\s*"[^"]*"\s*,')
_RAW_TEXT = re.compile(r'"([^\n]*?)"(?=\s*[,}])')
# Fractions stay text, since a float cannot hold nanoseconds since 1970.
_DECODER = json.JSONDecoder(parse_float=str, parse_constant=str, strict=False)
_AHEAD = 1 << 16
_QUOTED = 200


def mapping(value: Any) -> Event:
    return value if type(value) is dict else {}


def text(value: Any) -> str:
    return value if type(value) is str else ""


def integer(value: Any) -> int | None:
    return identifier(_scaled(value, 0))


def number(value: Any) -> float | None:
    """The decoder leaves fractions as text."""
    try:
        found = float(value) if type(value) in (int, str) else math.nan
    except (ValueError, OverflowError):
        return None
    return found if abs(found) < 1e30 else None


def dimensions(value: Any) -> Shape | None:
    return as_shape(*map(integer, value)) if type(value) is list and len(value) == 3 else None


def times(event: Event) -> tuple[int, int] | tuple[None, None]:
    """Start and end, in nanoseconds."""
    start, duration = _scaled(event.get("ts"), 3), _scaled(event.get("dur"), 3)
    return (None, None) if start is None or duration is None else (start, start + duration)


def _scaled(number: Any, zeros: int) -> int | None:
    """Times that power of ten, without the rounding of a float."""
    if type(number) is int:
        return int(number * 10**zeros)
    if not (found := _DECIMAL.fullmatch(text(number))):
        return None
    fraction = (found[2] or "")[:20]
    digits, power = int(found[1] + fraction), zeros + int(found[3] or 0) - len(fraction)
    return int(digits * 10**power if power >= 0 else (digits + 10**-power // 2) // 10**-power)


class _Unreadable(Exception):
    pass


class EventStream:
    """Traces reach gigabytes, and one from a killed job lacks its closing brackets."""

    def __init__(self, source: Source) -> None:
        self.about: dict[str, Any] = {}
        """All but the events."""
        self._source, self._texts = source, source.texts()
        self._text, self._at = "", 0
        self._line, self._counted_to = 1, 0

    def events(self) -> Iterator[Event]:
        self._peek()
        self._at += 1
        try:
            while self._peek() != "}":
                name = self._value()
                self._peek()
                if name == "traceEvents" and self._text.startswith("[", self._at):
                    self._at += 1
                    yield from self._listed()
                else:
                    self.about[str(name)] = self._property()
        except _Unreadable:
            if found := TRACE_EVENTS.search(self._text, self._at):
                self.skip(self._text[self._at : self._at + _QUOTED])
                self._at = found.end()
                yield from self._listed()
            else:
                self._source.is_cut = True

    def skip(self, text: str) -> None:
        self._count_lines()
        self._source.line = self._line
        self._source.skip(text)

    def _property(self) -> Any:
        """On Windows, PyTorch writes the trace's own path with its backslashes unescaped."""
        try:
            return self._value()
        except _Unreadable:
            if not (raw := _RAW_TEXT.match(self._text, self._at)):
                raise
        self._at = raw.end()
        return raw[1]

    def _listed(self) -> Iterator[Event]:
        while self._peek() != "]":
            try:
                if type(event := self._value()) is dict:
                    yield event
            except _Unreadable:
                # PyTorch has written names with their backslashes and quotes unescaped.
                if not self._pass_event():
                    self._source.is_cut = True
                    return
        self._at += 1

    def _pass_event(self) -> bool:
        """Whether another follows."""
        self._count_lines()
        self._source.line, opening = self._line, self._text[self._at : self._at + _QUOTED]
        while (found := _NEXT_EVENT.search(self._text, self._at + 1)) is None:
            self._at = max(self._at, len(self._text) - _QUOTED)
            if not self._read_on():
                self._at = len(self._text)
                return False
        self._source.skip(opening)
        self._at = found.start()
        return True

    def _peek(self) -> str:
        while True:
            self._at = _BETWEEN.match(self._text, self._at).end()  # type: ignore[union-attr]
            if len(self._text) - self._at >= _AHEAD or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        """What starts at the character just peeked at."""
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                held = len(self._text) - self._at
                may_go_on = error.msg.startswith("Unterminated") or len(self._text) < error.pos + 16
                if not (may_go_on and self._read_on()):
                    raise _Unreadable from None
                check_profile_limit(held, limits.MAX_PROFILE_LINE_LENGTH, "characters in an event")
            except (ValueError, RecursionError):  # A number too long, or nesting too deep.
                raise _Unreadable from None
            else:
                return value

    def _read_on(self) -> bool:
        if (text := next(self._texts, None)) is None:
            return False
        self._count_lines()
        self._text = self._text[self._at :] + text
        self._at = self._counted_to = 0
        return True

    def _count_lines(self) -> None:
        self._line += self._text.count("\n", self._counted_to, self._at)
        self._counted_to = self._at
