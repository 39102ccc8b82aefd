"""Chrome's trace format, read an event at a time, and handed to the tool that wrote it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from gputui.importers.profilers import limits
from gputui.importers.profilers.profile import Profile
from gputui.importers.profilers.rocprof_json import RocprofTrace
from gputui.importers.profilers.source import Source
from gputui.importers.profilers.torch_trace import TorchTrace
from gputui.importers.profilers.trace_events import Event
from gputui.importers.profilers.unitrace_json import UnitraceTrace

_EVENTS = re.compile(r'"traceEvents"\s*:\s*\[')
_OWN_EXPORT = '{"displayTimeUnit"'
_BETWEEN = re.compile(r"[\s,:]*")
_NEXT_EVENT = re.compile(r'\{\s*"(ph|name)"\s*:\s*"[^"]*"\s*,')
_RAW_TEXT = re.compile(r'"([^\n]*?)"(?=\s*[,}])')
# Fractions stay text, since a float cannot hold nanoseconds since 1970.
_DECODER = json.JSONDecoder(parse_float=str, parse_constant=str, strict=False)
_PHASES = "X", "M"
"""Of spans, and of what names a process."""
_AHEAD = 1 << 16
_QUOTED = 200


def recognises(source: Source) -> bool:
    head = source.head.lstrip()
    is_trace = _EVENTS.search(head) or ('"schemaVersion"' in head and '"deviceProperties"' in head)
    return head.startswith("{") and bool(is_trace) and not head.startswith(_OWN_EXPORT)


def read(source: Source) -> Profile:
    stream = _Stream(source)
    writers = TorchTrace(), UnitraceTrace(), RocprofTrace()
    for event in stream.events():
        for writer in writers if event.get("ph") in _PHASES else ():
            if not writer.take(event):
                stream.skip(str(event.get("name")))
    profiles = [writer.finish(stream.about) for writer in writers]
    return max(profiles, key=lambda profile: len(profile.launches))


class _Unreadable(Exception):
    pass


class _Stream:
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
            if found := _EVENTS.search(self._text, self._at):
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
                limits.check_limit(held, limits.MAX_LINE_LENGTH, "characters in an event")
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
