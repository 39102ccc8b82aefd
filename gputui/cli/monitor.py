"""`gputui [FILE]`"""

import gc
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gputui.cli import options
from gputui.cli.output import say
from gputui.errors import GputuiError
from gputui.model.system import System
from gputui.native.terminal import locale_is_utf8
from gputui.sampling.messages import Options
from gputui.tui.documents.feed import Feed

if TYPE_CHECKING:
    from gputui.model.timeline import Timeline

_PLAIN_TERMINALS = ("linux", "vt", "ansi", "cons")


def monitor(
    files: Sequence[Path],
    demo: bool,
    interval: float | None,
    gpus: Sequence[int] | None,
    gpm: bool | None,
    hosts: Sequence[str],
    prometheus: str | None,
    history: float | None,
    theme: str | None,
    overlay: Path | None,
    ascii_only: bool | None,
    read_only: bool,
) -> None:
    if sum(map(bool, (files, demo, prometheus))) > 1:
        raise click.UsageError("give only one of FILE, --demo and --prometheus")
    if demo and hosts:
        raise click.UsageError("--demo takes no --host")
    is_live = not (files or demo or prometheus)
    sampling = Options(
        interval or 1.0, gpus, gpm is not False, role="monitor", hosts=hosts if is_live else ()
    )
    if not _has_terminal():
        _print_instead(files, demo, prometheus, hosts, sampling)
        return
    # The sampler opens the driver while numpy and Textual load.
    feed = Feed(sampling) if is_live else None
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()  # Until they have: imports make many objects and no garbage.
    try:
        from gputui.formats.loading import load
        from gputui.tui.documents.file import Demo, File
        from gputui.tui.launch import Choices, run_screen

        hints, scraped = options.import_hints(), None
        other = File(load(overlay, hints=hints)) if overlay else None
        source: Feed | File
        if prometheus:
            from gputui.tui.documents.scraped import History, Scraped

            scraped, source = Scraped(prometheus, hosts, gpus or ()), History.empty()
            scraped.refresh()
        elif files:
            source = File(load(*files, hints=hints), read_only=read_only, only=hosts)
        else:
            source = feed or Demo()
        plain = _lacks_unicode() if ascii_only is None else ascii_only
        choices = Choices(sampling, hints, history, theme, other, plain, read_only, scraped)
        sys.exit(run_screen(source, choices, say))
    finally:
        if feed:
            feed.close()


def _has_terminal() -> bool:
    return all(map(os.isatty, (0, 1, 2))) and os.environ.get("TERM") != "dumb"


def _print_instead(
    files: Sequence[Path],
    demo: bool,
    prometheus: str | None,
    hosts: Sequence[str],
    sampling: Options,
) -> None:
    from gputui.cli.status import print_hosts, print_status, status
    from gputui.cli.timelines import read_hosts
    from gputui.formats.several_hosts import picked
    from gputui.tui.documents.file import DEMO_PATH

    what = "the demo's last sample" if demo else "the last sample" if files else "one sample"
    if not (files or demo):
        chosen = {"gpus": sampling.gpus, "gpm": sampling.gpm, "hosts": hosts}
        click.get_current_context().invoke(status, as_json=False, prometheus=prometheus, **chosen)
    elif not any(map(len, (found := picked(read_hosts(files or [DEMO_PATH]), hosts)).values())):
        from gputui.cli.kernels import print_kernels

        if not (first := next(iter(found.values()))).kernels:
            raise GputuiError("the recording holds no samples")
        print_kernels(files[0].name, first)
        what = "the table of kernels"
    elif len(found) > 1:
        print_hosts(_narrowed(found, sampling.gpus), {})
    else:
        print_status(*_narrowed(found, sampling.gpus).values())
    remedy = "do not redirect it" if os.isatty(0) else "use `ssh -t` or `srun --pty`"
    say(f"gputui: with no terminal, this is {what}; for the screen, {remedy}")


def _narrowed(hosts: dict[str, "Timeline"], indices: Sequence[int] | None) -> dict[str, "Timeline"]:
    if indices:
        System(gpus=tuple(g for it in hosts.values() for g in it.system.gpus)).require_gpus(indices)
        for timeline in hosts.values():
            gpus = tuple(gpu for gpu in timeline.system.gpus if gpu.index in indices)
            timeline.system = replace(timeline.system, gpus=gpus)
    return hosts


def _lacks_unicode() -> bool:
    """Python's own encoding says UTF-8 for the C locale, so the variables are asked."""
    if os.environ.get("TERM", "").startswith(_PLAIN_TERMINALS):
        return True
    # Python sets LC_CTYPE to this for itself and its children, where the locale is C or missing.
    own = None if os.environ.get("LC_CTYPE") == "C.UTF-8" else os.environ.get("LC_CTYPE")
    if not (name := os.environ.get("LC_ALL") or own or os.environ.get("LANG")):
        return False  # As in most containers, whose terminal is a modern one all the same.
    return not locale_is_utf8(name)
