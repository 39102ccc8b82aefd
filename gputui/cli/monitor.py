"""`gputui [FILE]`"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from gputui.cli import options
from gputui.cli.output import say
from gputui.cli.screen import has_terminal, lacks_unicode, prepare_imports
from gputui.control.protocol import Options
from gputui.errors import GputuiError
from gputui.live.feed import Feed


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
    options.refuse_jobs_with(prometheus)
    if not has_terminal():
        _print_instead(files, demo, prometheus, hosts, gpus, gpm)
        return
    is_live = not (files or demo or prometheus)
    sampled = options.for_ssh(hosts) if is_live else ()
    sampling = Options(interval or 1.0, gpus, gpm is not False, role="monitor", hosts=sampled)
    # The sampler opens the driver while numpy and the screen load.
    feed = Feed(sampling) if is_live else None
    prepare_imports()
    try:
        from gputui.importers.loading import load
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
            from gputui.cli.waiting import showing_progress

            with showing_progress():
                source = File.open(files, hints, hosts, read_only=read_only)
        else:
            source = feed or Demo()
        plain = lacks_unicode() if ascii_only is None else ascii_only
        only = options.job_filter()
        choices = Choices(sampling, hints, history, theme, other, plain, read_only, scraped, only)
        sys.exit(run_screen(source, choices, say))
    finally:
        if feed:
            feed.close()


def _print_instead(
    files: Sequence[Path],
    demo: bool,
    prometheus: str | None,
    hosts: Sequence[str],
    gpus: Sequence[int] | None,
    gpm: bool | None,
) -> None:
    from gputui.cli.status import status

    if demo:
        from gputui.tui.documents.file import DEMO_PATH

        _print_recording([DEMO_PATH], hosts, gpus)
        what = "the demo's last sample"
    elif files:
        what = _print_recording(files, hosts, gpus)
    else:
        context = click.get_current_context()
        context.invoke(status, gpus=gpus, gpm=gpm, hosts=hosts, prometheus=prometheus)
        what = "one sample"
    remedy = "do not redirect it" if os.isatty(0) else "use `ssh -t` or `srun --pty`"
    say(f"gputui: with no terminal, this is {what}; for the screen, {remedy}")


def _print_recording(
    files: Sequence[Path], hosts: Sequence[str], gpus: Sequence[int] | None
) -> str:
    """Returns what it has printed, in words."""
    from gputui.cli.inputs import read_files
    from gputui.cli.status import print_hosts, print_status

    recording = read_files(files, hosts)
    if not any(map(len, recording.hosts.values())):
        from gputui.cli.kernels import print_kernels

        if not recording.only_host().kernels:
            raise GputuiError("the recording holds no samples")
        print_kernels(recording, gpus)
        return "the table of kernels"
    recording.keep_gpus(gpus)
    if len(recording.hosts) > 1:
        print_hosts(recording, {})
    else:
        print_status(recording.timeline)
    return "the last sample"
