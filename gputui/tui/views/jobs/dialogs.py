"""What the list of jobs asks: a filter, a signal, and a variable of the environment."""

import signal
from collections.abc import Callable, Mapping, Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Input, Static

from gputui.analysis.jobs import short_command
from gputui.errors import GputuiError
from gputui.model.processes import Process
from gputui.native.signals import SENDABLE
from gputui.text import count
from gputui.tui.dialogs.basic import Dialog, Question, as_text
from gputui.tui.dialogs.pickers import FilteredList
from gputui.tui.ui import Ui
from gputui.tui.views.jobs import signals
from gputui.tui.views.jobs.page import subject
from gputui.tui.views.jobs.rows import Row, job_row
from gputui.tui.views.jobs.signals import signal_name


class FilterLine(Dialog[bool]):
    """In place of the key bar, so that the list can be seen to narrow."""

    AUTO_FOCUS = "Input"
    DEFAULT_CSS = """
    FilterLine { align: left bottom; }
    FilterLine.line #box { width: 100%; height: 1; border: none; layout: horizontal; }
    FilterLine Static { width: auto; padding: 0 1; }
    """

    def __init__(self, text: str, changed: Callable[[str], None]) -> None:
        super().__init__("Filter")
        self.add_class("line")
        self._text, self._changed = text, changed

    def content(self) -> ComposeResult:
        yield Static(Text("Filter", "bold"))
        yield Input(self._text, "user, PID, job, command, gpu3, you", compact=True, max_length=200)
        yield Static("enter keep  esc clear", classes="note")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._changed(event.value)

    def on_input_submitted(self) -> None:
        self.finish(True)


class SignalQuestion(Question):
    """It names every process, and scrolls if they are many."""

    DEFAULT_CSS = """
    SignalQuestion.signal #box { width: 80; }
    SignalQuestion VerticalScroll { height: auto; max-height: 45vh; margin-bottom: 1; }
    SignalQuestion .targets { text-wrap: nowrap; text-overflow: ellipsis; }
    SignalQuestion .refused { color: $error; }
    """

    def __init__(
        self,
        title: str,
        text: str,
        answers: Sequence[str],
        targets: Sequence[str],
        refusals: Sequence[str],
    ) -> None:
        super().__init__(title, text, answers)
        self.add_class("signal")
        self._targets, self._refusals = targets, refusals

    def content(self) -> ComposeResult:
        with VerticalScroll(can_focus=False):
            for refusal in self._refusals:
                yield Static(as_text(f"Not {refusal}"), classes="refused")
            yield Static(Text("\n").join(map(as_text, self._targets)), classes="targets")
        yield from super().content()

    def key_up(self) -> None:
        self.query_one(VerticalScroll).scroll_page_up()

    def key_down(self) -> None:
        self.query_one(VerticalScroll).scroll_page_down()


class SignalPicker(FilteredList[int]):
    def __init__(self) -> None:
        super().__init__("Signals", "arrows choose  enter next", "A name or a number")
        self._found: list[int] = []

    def matching(self, typed: str) -> list[Text]:
        typed = typed.strip().lstrip("-").upper()
        lines = {
            number: f"{number:>2}  {signal_name(number):<10} {signal.strsignal(number) or ''}"
            for number in sorted(map(int, signal.valid_signals()))
        }
        self._found = [number for number, line in lines.items() if typed in line.upper()]
        self._found.sort(
            key=lambda it: typed not in (str(it), signal_name(it), signal_name(it)[3:])
        )
        return [as_text(lines[number]) for number in self._found]

    def choose(self, place: int | None) -> None:
        if place is not None:
            self.finish(self._found[place])


class Environment(FilteredList[None]):
    DEFAULT_CSS = """
    Environment.environment #box { width: 120; }
    Environment.environment #box OptionList { text-wrap: wrap; text-overflow: fold; }
    """

    def __init__(self, pid: int, variables: Mapping[str, str]) -> None:
        title = f"Environment that process {pid} started with"
        super().__init__(title, "secrets are masked  arrows scroll", "Type to search")
        self.add_class("environment")
        self._variables = sorted(variables.items())

    def matching(self, typed: str) -> list[Text]:
        return [
            Text.assemble(as_text(name, "bold"), "=", as_text(value))
            for name, value in self._variables
            if typed.strip().casefold() in f"{name}={value}".casefold()
        ]

    def choose(self, place: int | None) -> None:
        self.finish(None)


async def ask_and_signal(ui: Ui, rows: Sequence[Row], tags: int) -> bool:
    """`tags` counts the tagged rows, those that have ended too. False if it was called off."""
    roles = {it.process: it.role for row in rows for it in row.members}
    checked = signals.check(roles)
    if not (targets := checked.allowed):
        raise GputuiError(f"Cannot signal {'; nor '.join(checked.refusals())}")
    whom = f"process {targets[0].pid}" if len(targets) == 1 else count(len(targets), "process")
    if tags:
        whom += ", as tagged"
    elif rows[0].opens:
        whom += f" of {subject(job_row(rows[0].state))}"
    lines = [_describe(it, roles[it]) for it in targets]
    refusals = checked.refusals()
    if (gone := tags - len(rows)) > 0:
        refusals.append(f"{count(gone, 'tagged row')}: already ended")
    if number := await _ask_signal(ui, whom, lines, refusals):
        outcome = signals.send(targets, number)
        for why, processes in checked.refused.items():
            outcome.refused.setdefault(why, []).extend(processes)
        ui.say(signals.report(outcome, number), "danger" if outcome.refused else "accent")
    return bool(number)


async def _ask_signal(
    ui: Ui, whom: str, lines: Sequence[str], refusals: Sequence[str]
) -> int | None:
    async def ask(title: str, text: str, *answers: str) -> str:
        question = SignalQuestion(title, text, ["Cancel", *answers], lines, refusals)
        return await ui.ask(question) or ""

    meanings = ", ".join(f"{name} is {number.name}" for name, number in SENDABLE.items())
    others = ["Other"] * hasattr(signal, "SIGKILL")
    answer = await ask(f"Signal {whom}?", f"{meanings}.", *SENDABLE, *others)
    number = await ui.ask(SignalPicker()) if answer == "Other" else SENDABLE.get(answer)
    # `k t` and `k i` may be meant for the graph, and `k k` to go up two rows.
    if number:
        text = "It gets no chance to save its work." * (number == SENDABLE["Kill"])
        if await ask(f"Send {signal_name(number)} to {whom}?", text, "Yes") != "Yes":
            return None
    return number


def _describe(process: Process, role: str) -> str:
    command = short_command(process.command or "")
    return f"{process.pid:>7}  {process.user or '?'}  {f'{role}: ' * bool(role)}{command}"
