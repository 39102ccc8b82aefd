"""`gputui serve`"""

import signal
from collections.abc import Sequence
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from gputui.cli import options
from gputui.cli.output import say
from gputui.control.protocol import Options
from gputui.errors import GputuiError

if TYPE_CHECKING:
    from gputui.web.served import Served

_WEB_EXTRA = "flask", "waitress", "prometheus_client", "plotly"


@click.command()
@options.files_if_any
@click.option(
    "--port",
    type=options.whole_number(0, 65535),
    metavar="PORT",
    default=5000,
    help="The port. 0 takes any that is free.  [default: 5000]",
)
@click.option(
    "--bind",
    metavar="ADDRESS",
    default="127.0.0.1",
    help="Where to listen. Any but a loopback address needs a token.  [default: 127.0.0.1]",
)
@click.option(
    "--token-file",
    type=options.PATH,
    help="Holds the token that clients must send. GPUTUI_SERVE_TOKEN can hold it instead.",
)
@options.interval
@options.gpus
@options.gpm
@options.one_host
@options.importing
def serve(
    files: Sequence[Path],
    port: int,
    bind: str,
    token_file: Path | None,
    interval: float | None,
    gpus: Sequence[int] | None,
    gpm: bool | None,
    hosts: Sequence[str],
) -> None:
    """Serve a dashboard, JSON and Prometheus metrics, of this machine or a recording."""
    if files and (interval or gpus):
        raise click.UsageError("-i and --gpus are for sampling this machine; leave them out")
    if files and _was_typed("gpm"):
        say("gputui: warning: --gpm and --no-gpm change nothing in a FILE")
    if hosts and not files:
        raise click.UsageError("--host picks a host of a FILE; run `gputui serve` on each machine")
    if lacking := [name for name in _WEB_EXTRA if not find_spec(name)]:
        raise GputuiError(f"serving needs {', '.join(lacking)}; install gputui's `web` extra")
    from gputui.web.access import Access, address_of, read_token
    from gputui.web.routes import listen, start_serving, url_of

    access = Access(bind, address_of(bind), read_token(token_file))
    sampling = Options(interval or 1.0, gpus, gpm is not False, role="server")
    listener = listen(access, port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), closing(_open(files, hosts, sampling)) as served:
        start_serving(listener, served, access)
        say(f"gputui: serving {served.name} at {url_of(listener)} (ctrl+c stops it)")
        served.wait()


def _was_typed(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is ParameterSource.COMMANDLINE


def _open(files: Sequence[Path], hosts: Sequence[str], sampling: Options) -> "Served":
    from gputui.cli.inputs import tell_warnings
    from gputui.cli.waiting import showing_progress
    from gputui.gpd.files import series_of
    from gputui.gpd.reader import FileRecording
    from gputui.history.series import Series
    from gputui.web.served import ServedFile, ServedMachine, ServedSeries

    def warn(warning: str) -> None:
        say(f"gputui: warning: {warning}")

    if not files:
        return ServedMachine(sampling, warn)
    with showing_progress():
        series = Series(files, options.import_hints())
        outline = series.outline
        is_rotated = isinstance(outline, FileRecording) and series_of(outline.paths[-1])
        if series.is_long or (is_rotated and outline.growing):
            served: ServedFile = ServedSeries(series, hosts, warn)
        else:
            served = ServedFile(outline.choose(hosts))
    tell_warnings(outline.name, served.timeline)
    return served
