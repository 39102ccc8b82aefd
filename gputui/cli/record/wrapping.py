"""Records for the life of a command, which must not notice, and traces its kernels."""

import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from gputui.cli.output import say
from gputui.cli.record.console import ConsoleSession
from gputui.control.client import RECORDER_VARIABLE, make_runtime_folder
from gputui.control.protocol import Options, Plan
from gputui.errors import cause
from gputui.model.annotations import Event, checked_label_name
from gputui.native.jobs import Job, exit_like
from gputui.sampling.client import Update
from gputui.sampling.session import Session
from gputui.startup import with_hook
from gputui.text import count

if TYPE_CHECKING:
    from gputui.alerts.alerter import Alerter
    from gputui.tracing.injection import Injection


_NOT_FOUND, _NOT_RUNNABLE = 127, 126
_POLL_EVERY_S = 0.25


def find_program(name: str) -> str:
    """Where there is none, it says why and exits as a shell would."""
    if not (program := shutil.which(name)):
        exists = os.sep in name and Path(name).exists()
        problem = "not an executable file" if exists else "command not found"
        say(f"gputui: cannot run {name}: {problem}{_remedy(name)}")
        sys.exit(_NOT_RUNNABLE if exists else _NOT_FOUND)
    if reason := _script_problem(program):
        say(f"gputui: cannot run {name}: {reason}")
        sys.exit(_NOT_RUNNABLE)
    return program


def _script_problem(program: str) -> str | None:
    """The system would blame the script itself, or `env` would fail once all had begun."""
    try:
        with Path(program).open("rb") as file:
            line = os.fsdecode(file.readline(256)).removesuffix("\n")
    except (OSError, UnicodeError):
        return None
    if sys.platform == "win32" or not line.startswith("#!"):
        return None
    # The options of these three end at a carriage return.
    if line.endswith("\r") and not re.search(r"(perl|ruby|env) +-", line):
        return "it has Windows line endings (CRLF); save it with LF, or run `dos2unix` on it"
    words = line[2:].split()
    if words and not os.access(words[0], os.F_OK):
        return f"its first line names {words[0]}, which does not exist"
    named = re.fullmatch(r"#!\s*\S*/env\s+(\w[\w.+-]*)\s*", line)
    if named and not shutil.which(named[1]):
        return f"its first line names {named[1]}, which is not on PATH"
    return None


def _remedy(name: str) -> str:
    if name.lower().endswith(".gpd"):
        return "; to record to that file, put -o before it"
    if re.match(r"\w+=", name):
        return "; set the variable before `gputui`, or put `env` before it"
    if os.access(name, os.F_OK):
        is_program = shutil.which(nearby := f".{os.sep}{name}")
        return f"; write {nearby}" if is_program else "; if it is a script, name its interpreter"
    if " " in name:
        return "; leave out the quotes, or put `sh -c` before them"
    return ""


def record_command(
    settings: Options,
    plan: Plan,
    command: Sequence[str],
    variables: Mapping[str, str] | None = None,
    afterwards: Callable[[Session], None] | None = None,
    has_begun: Callable[[], bool] = lambda: True,
    answer: Callable[[Session], None] | None = None,
    alerter: "Alerter | None" = None,
) -> NoReturn:
    """Only the command gets `variables`. `afterwards` is called once the file is complete.

    `has_begun` is for a command that only launches the real one, and may fail to. `answer` takes
    the place of the summary. It comes last, or as soon as the recording ends before the command.
    """
    program, job = find_program(command[0]), Job()
    session = _Wrapping(settings, replace(plan, tentative=True), alerter)
    # These load while the sampler starts.
    from gputui.cli.record.ending import EndWitness
    from gputui.sources.exceptions import ExceptionLog

    session.check_start(job.endings_received)
    for number in job.endings_received():
        session.abandon()
        exit_like(-number)
    session.say_if_no_gpu()
    with closing(ExceptionLog()) as exceptions:
        more = {**(variables or {}), **exceptions.variables}
        try:
            job.start(program, command, _environment(session.sampler.options, session, more))
        except OSError as error:
            session.abandon()
            say(f"gputui: cannot run {command[0]}: {cause(error)}")
            sys.exit(_NOT_RUNNABLE)
        witness = EndWitness(job.pid, list(command))
        if settings.stacks is not None:
            session.sampler.take_stacks(job.pid)
        if has_begun():
            session.sampler.confirm()
        elif session.progress.replacing:
            threading.Thread(target=_confirm_when, args=(has_begun, session), daemon=True).start()
        session.command_started()
        early = _EarlyAnswer(session, answer) if answer else None
        status = job.wait()
        end = witness.tell(session, status, exceptions.fatal(job.pid, status))
    is_answered = early and early.was_given()
    if status == 0 or has_begun():
        session.sampler.confirm()
    session.sampler.close()
    _shielded(lambda: _summarise(session, end, afterwards, with_use=not answer))
    if answer and not is_answered:
        _shielded(lambda: answer(session))
    if alerter:
        alerter.close(end)
    exit_like(status)


def _environment(settings: Options, session: Session, more: Mapping[str, str]) -> dict[str, str]:
    environment = {**os.environ, **more, RECORDER_VARIABLE: session.nesting}
    if settings.stacks is not None or settings.reads_stacks:
        from gputui.sources.stacks.access import grant_variables

        environment |= grant_variables(session.sampler.pid)
    return with_hook(environment)


class _EarlyAnswer:
    """Answers if the recording ends while the command runs on."""

    def __init__(self, session: Session, answer: Callable[[Session], None]) -> None:
        self._turn = threading.Lock()
        self._thread = threading.Thread(target=self._run, args=(session, answer), daemon=True)
        self._thread.start()

    def _run(self, session: Session, answer: Callable[[Session], None]) -> None:
        session.over.wait()
        if self._turn.acquire(blocking=False):
            _shielded(lambda: answer(session))

    def was_given(self) -> bool:
        """If it was not, it will not be."""
        if self._turn.acquire(blocking=False):
            return False
        self._thread.join()
        return True


def _confirm_when(has_begun: Callable[[], bool], session: Session) -> None:
    while not has_begun():
        time.sleep(_POLL_EVERY_S)
    session.sampler.confirm()


class _Wrapping(ConsoleSession):
    """Says at once when the recording fails, and lets the command run on."""

    def __init__(self, settings: Options, plan: Plan, alerter: "Alerter | None") -> None:
        self._command_runs = False
        self._error_told = threading.Lock()
        super().__init__(settings, plan, alerter)

    def command_started(self) -> None:
        self._command_runs = True
        self._react()

    def observe(self, update: Update) -> None:
        super().observe(update)
        if self._command_runs:
            self._react()

    def _react(self) -> None:
        if self.progress.stopped:
            self.sampler.ask_to_close()
        if self.error and self._error_told.acquire(blocking=False):
            say(f"gputui: {self.error}; the command is not affected")


def _summarise(
    session: ConsoleSession,
    end: Event,
    afterwards: Callable[[Session], None] | None,
    *,
    with_use: bool,
) -> None:
    if afterwards:
        afterwards(session)
    if session.progress.replacing:
        say(f"gputui: nothing was recorded, so {session.progress.path} is as it was")
        return
    session.summarise(end, with_use=with_use)


def _shielded(tell: Callable[[], None]) -> None:
    try:
        tell()
    except Exception as error:  # Whatever it is, the exit status stays the command's.
        say(f"gputui: no summary: {error}")


def record_kernels(
    settings: Options,
    plan: Plan,
    command: Sequence[str],
    *,
    paused: bool,
    label: str | None,
    alerter: "Alerter | None",
) -> NoReturn:
    from gputui.tracing.injection import Injection

    chosen = "" if label is None else checked_label_name(label)
    program, home = find_program(command[0]), Path(make_runtime_folder())
    injection = Injection(program, home, on=not (paused or label), label=chosen)

    def afterwards(_: Session) -> None:
        injection.close()
        _say_what_was_traced(injection, paused=paused)

    with closing(injection):
        for warning in injection.warnings:
            say(f"gputui: {warning}")
        plan = replace(plan, trace=str(injection.folder))
        record_command(settings, plan, command, injection.variables, afterwards, alerter=alerter)


def _say_what_was_traced(injection: "Injection", *, paused: bool) -> None:
    from gputui.tracing.rings import Count

    switch = injection.switch
    if processes := switch[Count.PROCESSES]:
        kernels = count(switch[Count.KERNELS], "kernel")
        copies = count(switch[Count.COPIES], "copy")
        told = f"traced {kernels} and {copies} in {count(processes, 'process')}"
    elif switch.label:
        told = f"no kernel was traced under a label or NVTX range named {switch.label!r}"
    else:
        told = "no kernel was traced" + "; `gputui trace on` starts tracing" * paused
    for tally, noun in (Count.DROPPED, "event"), (Count.LABELS_DROPPED, "NVTX range"):
        told += f"; {count(switch[tally], noun)} dropped" if switch[tally] else ""
    say(f"gputui: {told}")
    if injection.hint and not processes:
        say(f"gputui: {injection.hint}")
