"""Says when nothing was being traced, so that those times are not taken for an idle GPU."""

from collections.abc import Iterator

from gputui.tracing.ranges import Allowance

RECORDER = object()
"""Stands for the switch that all processes share."""


class Coverage:
    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._choices: dict[object, bool | None] = {}
        self._changes: list[tuple[int, object, bool | None]] = []
        self._is_on = True

    def add(self, time_ns: int, who: object, choice: bool | None) -> None:
        """With None, a process follows the recorder."""
        self._changes.append((time_ns, who, choice))

    def take(self) -> Iterator[tuple[int, bool]]:
        """When tracing came on in any process, or went off in the last."""
        changes, self._changes = sorted(self._changes, key=lambda it: it[0]), []
        for time_ns, who, choice in changes:
            self._choices[who] = choice
            if choice is None:
                del self._choices[who]
            own = [choice for who, choice in self._choices.items() if who is not RECORDER]
            is_on = any(own) if own else self._choices.get(RECORDER) is not False
            if is_on != self._is_on and (is_on or self._allowance.take()):
                self._is_on = is_on
                yield time_ns, is_on
