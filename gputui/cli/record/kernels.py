"""`gputui record --kernels`"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from gputui.cli.output import say
from gputui.cli.programs import find_program
from gputui.cli.record.wrapping import record_command
from gputui.control.client import make_runtime_folder
from gputui.control.protocol import Options, Plan
from gputui.model.annotations import checked_label_name
from gputui.sampling.session import Session
from gputui.text import count

if TYPE_CHECKING:
    from gputui.alerts.alerter import Alerter
    from gputui.tracing.injection import Injection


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
