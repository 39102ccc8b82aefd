"""The timeline that a command works on: from files, or from a moment's look at this machine."""

import queue
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gputui.cli.options import import_hints
from gputui.cli.output import say
from gputui.errors import GputuiError
from gputui.sampling.client import SamplerProcess, Update
from gputui.sampling.messages import Options
from gputui.text import some_of

if TYPE_CHECKING:
    from gputui.formats.loading import Loaded
    from gputui.model.timeline import Timeline

LOOK_S = 0.5
_WRITTEN = ".csv", ".json", ".jsonl", ".html"


def read_files(files: Sequence[Path], hosts: Sequence[str] = ()) -> "Timeline":
    return only_host(read_hosts(files), hosts)


def only_host(known: Mapping[str, "Timeline"], hosts: Sequence[str]) -> "Timeline":
    """The only host, or the one that is named."""
    from gputui.formats.several_hosts import picked

    timeline, *others = (found := picked(known, hosts)).values()
    if others:
        raise GputuiError(
            f"this takes one host at a time; choose with --host from {some_of(found)}"
        )
    return timeline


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
        return read_hosts(files), start, end
    from gputui.cli.prometheus import read_prometheus

    return read_prometheus(url, hosts, start, end), None, None


def load_files(files: Sequence[Path]) -> "Loaded":
    from gputui.formats.loading import load

    loaded = load(*files, hints=import_hints())
    for warning in loaded.timeline.warnings:
        say(f"gputui: warning: {loaded.name}: {warning}")
    return loaded


def look_at_machine(gpus: Sequence[int] | None, gpm: bool | None) -> "Timeline":
    """Two samples, since the rates in the first cover too short a time."""
    updates: queue.SimpleQueue[Update] = queue.SimpleQueue()
    sampler = SamplerProcess(Options(LOOK_S, gpus, gpm is not False), updates.put)
    try:
        from gputui.gpd.decoder import Decoder  # numpy loads while the sampler starts

        decoder = Decoder()
        while not has_heard_from_all(decoder.timeline):
            if (update := updates.get()).ended:
                raise GputuiError(update.error or "the sampler was stopped")
            decoder.feed(update.frames)
            decoder.settle()
    finally:
        sampler.close()
    decoder.timeline.system.require_working_driver()
    decoder.timeline.system.require_gpus(gpus or ())
    return decoder.timeline


def has_heard_from_all(timeline: "Timeline") -> bool:
    """A GPU that is slow to answer gets time to, or to be declared stalled."""
    if len(timeline) < 2:
        return False
    latest = timeline.readings(len(timeline) - 1)
    silent = any(latest.get(gpu.key) == {"state": 0} for gpu in timeline.system.gpus)
    return not silent or timeline.span.duration > 3
