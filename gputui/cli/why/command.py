"""`gputui why -- COMMAND`"""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from gputui.cli.output import say
from gputui.cli.programs import find_program
from gputui.cli.record.wrapping import record_command
from gputui.control.client import make_runtime_folder
from gputui.control.protocol import Options, Plan
from gputui.errors import GputuiError
from gputui.native.scratch import Scratch
from gputui.sampling.session import Session

_UNTRACED = "No kernels were traced, so their shapes, fusion and copies went unseen: {}."


def explain_command(
    settings: Options, plan: Plan, command: Sequence[str], *, as_json: bool
) -> NoReturn:
    program = find_program(command[0])
    settings = replace(settings, stream=False, role="recorder", marks_own=True, stacks=())
    variables: dict[str, str] = {}
    unseen: list[str] = []
    with ExitStack() as scratch:
        if plan.path is None:
            folder = scratch.enter_context(closing(Scratch())).path
            plan = replace(plan, path=str(folder / "why.gpd"))
        try:
            if sys.platform != "linux":
                raise GputuiError("tracing works only on Linux")
            from gputui.tracing.injection import Injection

            home = Path(make_runtime_folder())
            injection = scratch.enter_context(closing(Injection(program, home, on=False)))
            plan = replace(plan, trace=str(injection.folder), bursts=True)
            variables = injection.variables
            unseen += map(_UNTRACED.format, injection.warnings)
        except GputuiError as error:
            unseen.append(_UNTRACED.format(error))

        def answer(session: Session) -> None:
            with scratch:  # A command that a signal ended takes gputui with it, past any `finally`.
                _answer(session, unseen, as_json=as_json)

        if plan.duration is None and sys.stderr and sys.stderr.isatty():
            say("gputui: the answer comes when the command ends; -d 1m gives it sooner")
        record_command(settings, plan, command, variables, answer=answer)


def _answer(session: Session, unseen: Sequence[str], *, as_json: bool) -> None:
    # Imported late, so that the command starts soon, and gputui is small beside it.
    from gputui.cli.why.answers import explain_own, print_answer
    from gputui.gpd.reader import FileRecording

    timeline = FileRecording(session.files()).timeline
    print_answer(
        explain_own(timeline, () if timeline.kernels else unseen), as_json=as_json, err=True
    )
