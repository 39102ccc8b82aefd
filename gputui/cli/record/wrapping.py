"""Records for the life of a command, which must not notice."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

from gputui.cli.output import say
from gputui.cli.programs import cannot_run, find_program
from gputui.cli.record.console import ConsoleSession
from gputui.control.client import RECORDER_VARIABLE
from gputui.control.protocol import Options, Plan
from gputui.errors import cause
from gputui.model.annotations import Event
from gputui.native.jobs import Job, exit_like
from gputui.sampling.client import Update
from gputui.sampling.session import Session
from gputui.startup import with_hook

if TYPE_CHECKING:
    from gputui.alerts.alerter import Alerter


_POLL_EVERY_S = 0.25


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
            cannot_run(command[0], cause(error))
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
