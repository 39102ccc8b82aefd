"""`--notify-if`: the conditions of `--fail-if`, on a recording that is still running."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import click

from gputui.alerts.incidents import Trouble
from gputui.alerts.messages import RULE
from gputui.alerts.troubles import Look
from gputui.errors import GputuiError
from gputui.model.timeline import Span
from gputui.reports.run import Run
from gputui.reports.run.conditions import Condition, parse_condition

WINDOW_S = 60.0
_EVERY_S = 5.0
_TOTALS = "duration_s", "energy_wh", "throttled_s"


def parse_rule(text: str) -> Condition:
    rule = parse_condition(text)
    if rule.subject in _TOTALS and not rule.sign.startswith(">"):
        raise GputuiError(f"{rule.subject} only grows, so a rule compares it with >")
    return rule


class Rules:
    """Of one host. A total counts from the start, and all else over the last minute."""

    def __init__(self, texts: Sequence[str], warn: Callable[[str], None]) -> None:
        self._rules, self._warn = list(map(parse_rule, texts)), warn
        self._looked: float | None = None
        self._found: list[Trouble] = []
        self._totals: dict[str, Counter[str]] = {name: Counter() for name in _TOTALS}
        self._unchecked: set[str] = set()

    def troubles(self, look: Look, *, at_once: bool) -> list[Trouble]:
        start = look.timeline.span.start
        if at_once or look.now - (self._looked or start) >= _EVERY_S:
            if any(it.subject in _TOTALS for it in self._rules):
                self._add_up(Run("", look.timeline, [Span(self._looked or start, look.now)]))
            run = Run("", look.timeline, [Span(max(start, look.now - WINDOW_S), look.now)])
            self._looked, self._found = look.now, list(self._check(look, run))
        return self._found

    def _add_up(self, run: Run) -> None:
        self._totals["duration_s"]["the recording"] += run.whole.duration  # type: ignore[assignment]
        for name in _TOTALS[1:]:
            for one in run.whole.gpus:
                self._totals[name][f"GPU {one.gpu.tag}"] += getattr(one, name) or 0

    def _check(self, look: Look, run: Run) -> Iterator[Trouble]:
        for rule in self._rules:
            if lines := self._breaches(rule, run):
                alert = look.alert(RULE, rule.text, lines, (), None)
                over = f"{rule.text} no longer holds"
                yield Trouble((RULE, rule.text), alert, over, calm=WINDOW_S)

    def _breaches(self, rule: Condition, run: Run) -> list[str]:
        if rule.subject in _TOTALS:
            totals = self._totals[rule.subject].items()
            return [f"{who} has {it:.0f}" for who, it in totals if it > float(rule.bound)]
        is_early = run.whole.duration < WINDOW_S - run.timeline.interval
        # More samples cannot undo these.
        is_final = rule.subject == "event" or (rule.statistic, rule.sign[0]) in (
            ("max", ">"),
            ("min", "<"),
        )
        if is_early and not is_final:
            return []
        try:
            return [it.removeprefix(f"{rule.text}: ") for it in rule.breaches(run)]
        except (GputuiError, click.UsageError) as error:
            if not (is_early or rule.text in self._unchecked):
                self._unchecked.add(rule.text)
                self._warn(f"--notify-if: {str(error).removeprefix('--fail-if: ')}")
            return []
