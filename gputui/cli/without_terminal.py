"""What `gputui [FILE]` prints where there is no terminal for the screen."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from gputui.cli.output import say
from gputui.cli.status import print_hosts, print_status, status
from gputui.cli.timelines import keep_gpus, only_host, read_hosts
from gputui.errors import GputuiError


def print_instead(
    files: Sequence[Path],
    demo: bool,
    prometheus: str | None,
    hosts: Sequence[str],
    gpus: Sequence[int] | None,
    gpm: bool | None,
) -> None:
    if demo:
        from gputui.tui.documents.file import DEMO_PATH

        _print_recording([DEMO_PATH], hosts, gpus)
        what = "the demo's last sample"
    elif files:
        what = _print_recording(files, hosts, gpus)
    else:
        context = click.get_current_context()
        context.invoke(
            status, as_json=False, gpus=gpus, gpm=gpm, hosts=hosts, prometheus=prometheus
        )
        what = "one sample"
    remedy = "do not redirect it" if os.isatty(0) else "use `ssh -t` or `srun --pty`"
    say(f"gputui: with no terminal, this is {what}; for the screen, {remedy}")


def _print_recording(
    files: Sequence[Path], hosts: Sequence[str], gpus: Sequence[int] | None
) -> str:
    """Returns what it has printed, in words."""
    from gputui.model.recording import picked

    first, *others = (found := picked(read_hosts(files), hosts)).values()
    if not any(map(len, found.values())):
        from gputui.cli.kernels import print_kernels

        if not only_host(found, hosts).kernels:
            raise GputuiError("the recording holds no samples")
        print_kernels(files, first, gpus)
        return "the table of kernels"
    keep_gpus(found.values(), gpus)
    if others:
        print_hosts(found, {})
    else:
        print_status(first)
    return "the last sample"
