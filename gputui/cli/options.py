"""Arguments and options that several commands share."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from gputui.errors import GputuiError

if TYPE_CHECKING:
    from gputui.analysis.jobs import JobFilter
    from gputui.importers.hints import Hints

    _ParamType = click.ParamType[Any]
else:
    _ParamType = click.ParamType  # Older releases take no subscript.

Command = TypeVar("Command", bound=Callable[..., Any])
_HINTS, _JOBS = "gputui.hints", "gputui.jobs"
_host_option = partial(click.option, "--host", "hosts", multiple=True)


class Parsed(_ParamType):
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except GputuiError as error:
            self.fail(str(error), param, ctx)


def _duration(text: str) -> float:
    from gputui.units import parse_duration

    return parse_duration(text)


def _interval(text: str) -> float:
    from gputui.units import parse_interval

    return parse_interval(text)


def _size_mib(text: str) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?) ?([mgt])(i?b?)", text.strip().lower())
    if not found:
        raise GputuiError(f"{text[:40]!r} is not a size; write it like 40GiB or 500MiB")
    base = 1000 if found[3] == "b" else 1024
    return float(float(found[1]) * base ** ("mgt".index(found[2]) + 2) / 2**20)


def _groups(text: str) -> tuple[str, ...]:
    from gputui.model.catalogue import BUILT_IN, GROUPS

    names = tuple(name.strip().lower() for name in text.split(","))
    for name in names:
        if name in BUILT_IN:
            raise GputuiError(f"{name} is one metric; name its group, {BUILT_IN[name].group}")
        if name not in GROUPS:
            raise GputuiError(f"{name[:40]!r} is no group; choose from {', '.join(GROUPS)}")
    return names


def _indices(text: str) -> tuple[int, ...]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and len(part) < 6 for part in parts):
        raise GputuiError(f"{text[:40]!r} is not a list of GPU indices; write it like 0,2")
    return tuple(map(int, parts))


def whole_number(least: int, most: int | None = None) -> Parsed:
    """click's own type writes its range as a formula, in help and in errors."""

    def parse(text: str) -> int:
        with suppress(ValueError):
            if least <= (number := int(text)) and (most is None or number <= most):
                return number
        limit = "up" if most is None else f"to {most}"
        raise GputuiError(f"{text[:40]!r} is not a whole number from {least} {limit}")

    return Parsed("N", parse)


def _names(lists: Sequence[str]) -> tuple[str, ...]:
    return tuple(name.strip() for text in lists for name in text.split(","))


def for_ssh(names: Sequence[str]) -> tuple[str, ...]:
    """Once each, or a usage error if `ssh` may not be given one of them."""
    if not names:
        return ()
    from gputui.hosts.ssh import parse_hosts

    try:
        return parse_hosts(",".join(names))
    except GputuiError as error:
        raise click.UsageError(f"--host: {error}") from error


def host_names(metavar: str, text: str) -> Callable[[Command], Command]:
    """Any text, as a name in Prometheus may be. Those that reach `ssh` go through `for_ssh`."""
    return _host_option(metavar=metavar, help=text, callback=lambda _ctx, _param, it: _names(it))


def _users(text: str) -> list[str]:
    from gputui.native.processes import own_user_name

    if not all(names := _names([text])):
        raise GputuiError(f"{text[:40]!r} is not a list of user names; write it like me,root")
    return [own_user_name() if name == "me" else name for name in names]


def _pids(text: str) -> list[int]:
    if not all(part.isdecimal() and len(part) < 11 for part in _names([text])):
        raise GputuiError(f"{text[:40]!r} is not a list of PIDs; write it like 4242,4250")
    return [int(part) for part in _names([text])]


def choosing_jobs(command: Command) -> Command:
    """`job_filter` gives what was chosen."""

    def note(ctx: click.Context, param: click.Parameter, lists: Sequence[list[Any]]) -> None:
        if lists:
            ctx.meta.setdefault(_JOBS, {})[param.name] = frozenset().union(*lists)

    option = partial(click.option, multiple=True, expose_value=False, callback=note)
    pids = option(
        "--pid", "pids", type=Parsed("N", _pids), help="Only the jobs of these processes."
    )
    users = option(
        "--user", "users", type=Parsed("name", _users), help="Only these users' jobs; `me` is you."
    )
    return users(pids(command))


def job_filter() -> "JobFilter":
    from gputui.analysis.jobs import JobFilter

    context = click.get_current_context(silent=True)
    return JobFilter(**(context.meta.get(_JOBS, {}) if context else {}))


def refuse_jobs_with(prometheus: str | None) -> None:
    if prometheus and click.get_current_context().meta.get(_JOBS):
        raise click.UsageError("--prometheus lists no processes, so it takes no --user or --pid")


def _url(text: str) -> str:
    from gputui.prometheus.client import base_url

    return base_url(text)


DURATION = Parsed("duration", _duration)
SIZE_MIB = Parsed("size", _size_mib)
PATH = click.Path(path_type=Path, readable=False, allow_dash=True)

files_if_any = click.argument("files", metavar="[FILE...]", nargs=-1, type=PATH)
files = click.argument("files", metavar="FILE...", nargs=-1, required=True, type=PATH)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
interval = click.option(
    "-i",
    "--interval",
    type=Parsed("duration", _interval),
    help="Time between samples, from 100ms to 1h.  [default: 1s]",
)
gpus = click.option("--gpus", type=Parsed("0,2", _indices), help="Only these GPUs, by index.")
groups = click.option(
    "--metrics",
    "groups",
    type=Parsed("groups", _groups),
    help="Read only these groups, such as load,memory. `gputui info --metrics` lists them.",
)
gpm = click.option(
    "--gpm/--no-gpm",
    default=None,
    envvar="GPUTUI_GPM",
    help="Read SM, tensor and DRAM activity. Switch it off beside DCGM's profiling.  [default: on]",
)
hosts = _host_option(
    metavar="A,B",
    help="These machines, through your own ssh, in place of this one.",
    callback=lambda _ctx, _param, it: for_ssh(_names(it)),
)
one_host = host_names("NAME", "Only this host, where there are several.")
_prometheus_option = partial(click.option, "--prometheus", type=Parsed("url", _url))
_FROM_PROMETHEUS = (
    "Read from this Prometheus. Credentials go in GPUTUI_PROMETHEUS_TOKEN, or _USER and _PASSWORD."
)
prometheus = _prometheus_option(help=_FROM_PROMETHEUS)
prometheus_history = _prometheus_option(
    help=f"{_FROM_PROMETHEUS} Durations in --from and --to then count back from now."
)
force = click.option("--force", is_flag=True, help="Replace the output if it exists.")
target = click.option(
    "--to",
    "target",
    metavar="ID|FILE",
    help="Which gputui, where several run. Without this, they are listed.",
)


class Last(str):
    """The duration of `--last`, as the start of a range."""


class JobId(str):
    """The id of `--job`, as the start of a range."""


def _last(text: str) -> Last:
    _duration(text)
    return Last(text)


def time_range(command: Command) -> Command:
    """The command gets `start`, `end` and `label`, which `read_source` makes sense of."""

    @wraps(command)
    def with_start(*, last: Last | None, job: str | None, **given: Any) -> Any:
        typed = {"--last": last, "--job": job, "--label": given["label"], "--from": given["start"]}
        named = [name for name, it in (typed | {"--to": given["end"]}).items() if it is not None]
        if (last is not None or job is not None) and len(named) > 1:
            raise click.UsageError(f"give either {named[0]} or {named[1]}, not both")
        return command(**given | {"start": last or (given["start"] if job is None else JobId(job))})

    for option in (
        click.option("--label", metavar="NAME", help="Only what has this label."),
        click.option("--job", metavar="ID", help="Only while this job ran."),
        click.option("--last", type=Parsed("duration", _last), help="Only the last 8h, or 7d."),
        click.option("--to", "end", metavar="T", help="Up to this time."),
        click.option(
            "--from",
            "start",
            metavar="T",
            help="From this time: since the start (90s, 1h30m) or by the clock (14:05:30).",
        ),
    ):
        option(with_start)
    return cast(Command, with_start)


_LOG_OPTIONS: dict[str, tuple[_ParamType, str]] = {
    "--columns": (
        Parsed("names", lambda text: tuple(text.split(","))),
        "Name each column of a log, in order, as in timestamp,index,power.draw; - leaves one out.",
    ),
    "--log-interval": (DURATION, "Time between samples, in a log without timestamps."),
    "--log-gpus": (whole_number(1, 99_999), "How many GPUs take turns in a log."),
    "--date-order": (click.Choice(["dmy", "mdy", "ymd"]), "How a log writes its dates."),
    "--decimal": (click.Choice(["point", "comma"]), "A log's decimal mark."),
}


def _show_log_options(ctx: click.Context, _param: click.Parameter, wanted: bool) -> None:
    if not wanted or ctx.resilient_parsing:
        return
    shown = (click.Option([name], type=it, help=text) for name, (it, text) in _LOG_OPTIONS.items())
    formatter = ctx.make_formatter()
    formatter.write_text("Most logs need none of these. Where one does, the message names it.")
    with formatter.section("Options for logs"):
        formatter.write_dl([record for it in shown if (record := it.get_help_record(ctx))])
    click.echo(formatter.getvalue(), nl=False)
    ctx.exit()


def importing(command: Command) -> Command:
    """Options that settle what a log leaves open. `import_hints` gives their values."""

    def keep(ctx: click.Context, param: click.Parameter, value: object) -> None:
        if value is not None:
            ctx.meta.setdefault(_HINTS, {})[param.name] = value

    for name, (kind, _) in _LOG_OPTIONS.items():
        click.option(name, type=kind, hidden=True, expose_value=False, callback=keep)(command)
    return click.help_option(
        "--help-logs", callback=_show_log_options, help="Show the options for other tools' logs."
    )(command)


def import_hints() -> "Hints":
    """Call it on the command's own thread: click keeps its context there."""
    from gputui.importers.hints import Hints

    context = click.get_current_context(silent=True)
    return Hints(**context.meta.get(_HINTS, {})) if context else Hints()
