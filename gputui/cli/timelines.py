"""The timeline that a command works on: from files, or from Prometheus."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gputui.cli.options import import_hints
from gputui.cli.output import say
from gputui.errors import GputuiError
from gputui.model.system import System
from gputui.text import some_of

if TYPE_CHECKING:
    from gputui.importers.loading import Loaded
    from gputui.model.timeline import Timeline

_WRITTEN = ".csv", ".json", ".jsonl", ".html"


def read_files(files: Sequence[Path], hosts: Sequence[str]) -> "Timeline":
    return only_host(load_files(files).hosts_for(hosts), hosts)


def only_host(known: Mapping[str, "Timeline"], hosts: Sequence[str]) -> "Timeline":
    """The only host, or the one that is named."""
    from gputui.model.recording import picked

    timeline, *others = (found := picked(known, hosts)).values()
    if others:
        raise GputuiError(
            f"this takes one host at a time; choose with --host from {some_of(found)}"
        )
    return timeline


def keep_gpus(timelines: Collection["Timeline"], indices: Sequence[int] | None) -> None:
    """Each index must be that of a GPU in one of them."""
    if not indices:
        return
    System(gpus=tuple(gpu for one in timelines for gpu in one.system.gpus)).require_gpus(indices)
    for timeline in timelines:
        system = timeline.system
        kept = tuple(gpu for gpu in system.gpus if gpu.index in indices)
        problem = system.gpu_problem or (None if kept else "--gpus names none of this host's")
        timeline.system = replace(system, gpus=kept, gpu_problem=problem)


def read_hosts(files: Sequence[Path]) -> dict[str, "Timeline"]:
    return load_files(files).hosts


def read_source(
    files: Sequence[Path], url: str | None, hosts: Sequence[str], start: str | None, end: str | None
) -> tuple[dict[str, "Timeline"], str | None, str | None]:
    """From files or from Prometheus, with what is left of the range for `select` to apply."""
    if bool(files) == bool(url):
        raise click.UsageError("give either FILE or --prometheus URL" + ", not both" * bool(url))
    if len(files) > 1 and files[-1].suffix.lower() in _WRITTEN and not files[-1].exists():
        raise GputuiError(f"there is no {files[-1]} to read; to write it, put -o before it")
    if not url:
        return load_files(files).hosts_for(hosts), start, end
    from gputui.cli.prometheus import read_prometheus

    return read_prometheus(url, hosts, start, end), None, None


def load_files(files: Sequence[Path]) -> "Loaded":
    from gputui.importers.loading import load

    loaded = load(*files, hints=import_hints())
    told: set[str] = set()

    def tell() -> None:
        for warning in loaded.timeline.warnings:
            if warning not in told:
                told.add(warning)
                say(f"gputui: warning: {loaded.name}: {warning}")

    tell()
    # Data is decoded on first use, so damage may show only as the command runs.
    if context := click.get_current_context(silent=True):
        context.call_on_close(tell)
    return loaded
