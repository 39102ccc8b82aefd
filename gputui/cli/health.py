"""`gputui health`"""

import json
import math
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gputui.cli import options
from gputui.cli.inputs import read_source
from gputui.cli.output import say
from gputui.errors import GputuiError

if TYPE_CHECKING:
    from gputui.analysis.health import HostHealth
    from gputui.live.recording import LiveRecording
    from gputui.model.timeline import Timeline

_UNKNOWN = 3
_INTERVAL_S, _REMOTE_INTERVAL_S = 0.05, 0.1
_TIMEOUT_S, _AROUND_S = 2.0, 0.6
"""Of the whole command, and what it takes before and after its wait for the driver."""
_STALL_SHARE = 0.4
"""Of the timeout. A GPU that the driver has opened, and that is silent this long, has stalled."""
_FEWEST_SAMPLES = 3
"""On a machine that is short of CPU these take longer, and so a late driver gets longer too."""
_CLOSE_S = 0.1
_READ = (
    "load",
    "memory",
    "thermal",
    "clocks",
    "processes",
    "health",
    "pcie_link_gen",
    "pcie_link_width",
)
_STYLES: dict[str, dict[str, Any]] = {
    "None": {"dim": True},
    "info": {"fg": "green"},
    "warning": {"fg": "yellow"},
    "critical": {"fg": "red", "bold": True},
}


class _Failure(click.ClickException):
    exit_code = _UNKNOWN


class _Mistake(click.UsageError):
    exit_code = _UNKNOWN


@contextmanager
def _failing_as_unknown() -> Iterator[None]:
    """To Nagios, the usual 1 and 2 of a command that failed would say that a GPU had."""
    try:
        yield
    except click.UsageError as error:
        raise _Mistake(error.format_message(), error.ctx) from error
    except (GputuiError, OSError) as error:
        raise _Failure(str(error)) from error


class _Check(click.Command):
    @_failing_as_unknown()
    def make_context(self, *arguments: Any, **named: Any) -> click.Context:
        return super().make_context(*arguments, **named)

    @_failing_as_unknown()
    def invoke(self, ctx: click.Context) -> Any:
        return super().invoke(ctx)


@click.command(cls=_Check)
@options.files_if_any
@options.as_json
@options.gpus
@options.host_names("A,B", "These machines, through your own ssh; or only these hosts of FILE.")
@click.option(
    "--last",
    type=options.DURATION,
    help="Count only the faults of this long, as after a reset.  [default: 1d, or all of FILE]",
)
@click.option(
    "--timeout",
    type=options.DURATION,
    help="Answer within this long. A driver without persistence mode needs more.  [default: 2s]",
)
# The remote end of another gputui's --host.
@click.option("--earlier", is_flag=True, hidden=True)
@options.importing
def health(
    files: Sequence[Path],
    as_json: bool,
    gpus: Sequence[int] | None,
    hosts: Sequence[str],
    last: float | None,
    timeout: float | None,
    earlier: bool,
) -> None:
    """Check each GPU for faults, and say what to do about them.

    It exits with 0 if all is well, 1 for a warning, 2 if a GPU is unfit for work, and 3 if it
    cannot tell, as Nagios expects.
    """
    if earlier:
        from gputui.cli.earlier_faults import Traces

        click.echo(Traces.read(last).as_json())
        return
    if timeout and (files or hosts):
        raise click.UsageError("--timeout is for this machine's driver, not FILE or --host")
    if files:
        found = _of_files(files, hosts, gpus, last)
    else:
        found = _of_machines(options.for_ssh(hosts), gpus, last, timeout or _TIMEOUT_S)
    from gputui.analysis.health import worst
    from gputui.reports.health import health_document, health_lines

    if as_json:
        click.echo(json.dumps(health_document(found), indent=2))
    else:
        lines = health_lines(found, time.time())  # In one write, which `head -1` cannot cut off.
        click.echo("\n".join(click.style(text, **_STYLES.get(str(it), {})) for text, it in lines))
    if not (files or hosts or timeout) and any(map(_was_slow, found.values())):
        say("gputui: without persistence mode a sound driver can be this slow; try --timeout 30s")
    sys.exit(worst(it.status for it in found.values()).value)


def _was_slow(found: "HostHealth") -> bool:
    from gputui.analysis.health import NO_READINGS
    from gputui.model.system import DRIVER_SILENT

    unchecked = *found.unchecked, *(one for it in found.gpus for one in it.unchecked)
    return any(it.why in (DRIVER_SILENT, NO_READINGS) for it in unchecked)


def _of_files(
    files: Sequence[Path], hosts: Sequence[str], gpus: Sequence[int] | None, last: float | None
) -> dict[str, "HostHealth"]:
    from gputui.analysis.health import check_health
    from gputui.model.timeline import Span

    recording, *_ = read_source(files, None, hosts, options.Last(last) if last else None, None)
    recording.keep_gpus(gpus)
    span = Span(recording.span.end - (last or math.inf), math.inf)
    return {name: check_health(timeline, span) for name, timeline in recording.hosts.items()}


def _of_machines(
    hosts: Sequence[str], gpus: Sequence[int] | None, last: float | None, timeout: float
) -> dict[str, "HostHealth"]:
    from gputui.control.protocol import Options
    from gputui.live.feed import Feed

    interval = _REMOTE_INTERVAL_S if hosts else _INTERVAL_S
    patience, deadline = _STALL_SHARE * timeout, time.monotonic() + timeout - _AROUND_S
    feed = Feed(Options(interval, gpus, gpm=False, hosts=hosts, groups=_READ, patience=patience))
    try:
        # These load while the sampler starts.
        from gputui.analysis.health import EVERYTHING, HostHealth, Omission, check_health
        from gputui.cli.earlier_faults import earlier_faults
        from gputui.live.recording import SLOW_HOSTS_S, LiveRecording
        from gputui.model.timeline import Span

        live = LiveRecording(feed)
        live.receive_until(lambda: any(map(len, live.hosts.values())) or _is_read(live, deadline))
        live.receive_until(lambda: _is_read(live, deadline), SLOW_HOSTS_S + timeout)
    finally:
        feed.sampler.close(_CLOSE_S)
    if live.failure:
        raise GputuiError(live.failure)
    if any(timeline.system.gpus for timeline in live.hosts.values()):
        live.keep_gpus(gpus)
    found = {
        name: HostHealth([], [], [Omission(EVERYTHING, it)]) for name, it in live.problems().items()
    }
    reached = {name: it for name, it in live.hosts.items() if name not in found}
    for name, (earlier, unread) in earlier_faults(reached, last, only_listed=bool(gpus)).items():
        span = Span(reached[name].span.end - last, math.inf) if last else None
        one = check_health(reached[name], span, earlier)
        found[name] = one._replace(unchecked=[*one.unchecked, *unread * bool(one.gpus)])
    return {
        name or timeline.system.host_name or "": found[name]
        for name, timeline in live.hosts.items()
    }


def _is_read(live: "LiveRecording", deadline: float) -> bool:
    """Or will not be."""
    down = {name for name, link in live.links.items() if link.problem}
    return all(name in down or _has_told_all(it, deadline) for name, it in live.hosts.items())


def _has_told_all(timeline: "Timeline", deadline: float) -> bool:
    from gputui.analysis.health.checks import SLOW_READING
    from gputui.model.health import READ
    from gputui.model.system import DRIVER_SILENT, State
    from gputui.model.timeline import state_in

    if len(timeline) < _FEWEST_SAMPLES:
        return False
    latest = timeline.readings(len(timeline) - 1)
    # A host that is read through nvidia-smi sends no counters.
    if time.monotonic() > deadline and len(timeline) > 3 * _FEWEST_SAMPLES:
        return True
    return timeline.system.gpu_problem != DRIVER_SILENT and all(
        READ in timeline.health.at(gpu.key)
        and len(values := latest.get(gpu.key, {})) > 1
        and (SLOW_READING in values or SLOW_READING in gpu.missing)
        for gpu in timeline.system.cards
        if state_in(latest, gpu.key) is State.OK
    )
