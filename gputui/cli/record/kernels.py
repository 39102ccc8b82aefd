"""`gputui record --kernels`"""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from gputui.cli.output import say
from gputui.cli.record.wrapping import find_program, record_command
from gputui.control.client import is_private, runtime_folder
from gputui.control.protocol import Options, Plan
from gputui.errors import GputuiError
from gputui.model.annotations import checked_label_name
from gputui.sampling.session import Session
from gputui.text import count
from gputui.tracing.injection import Injection
from gputui.tracing.rings import Count, Switch


def record_kernels(
    settings: Options, plan: Plan, command: Sequence[str], *, paused: bool, label: str | None
) -> NoReturn:
    chosen = "" if label is None else checked_label_name(label)
    injection = Injection(find_program(command[0]), _home(), on=not (paused or label), label=chosen)

    def afterwards(_: Session) -> None:
        injection.close()
        say(f"gputui: {_outcome(injection.switch, paused=paused)}")
        if injection.hint and not injection.switch[Count.PROCESSES]:
            say(f"gputui: {injection.hint}")

    with closing(injection):
        for warning in injection.warnings:
            say(f"gputui: {warning}")
        plan = replace(plan, trace=str(injection.folder))
        record_command(settings, plan, command, injection.variables, afterwards)


def _outcome(switch: Switch, *, paused: bool) -> str:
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
    return told


def _home() -> Path:
    home = Path(runtime_folder())
    with suppress(OSError):
        home.mkdir(0o700, parents=True, exist_ok=True)
    if not is_private(str(home)):
        raise GputuiError(f"tracing needs {home} to be yours alone; set GPUTUI_RUNTIME_DIR")
    return home
