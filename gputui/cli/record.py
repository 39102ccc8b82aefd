"""`gputui record`"""

import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import click

from gputui.cli import options
from gputui.cli.daemon import detach
from gputui.cli.output import say
from gputui.cli.wrapping import record_command
from gputui.errors import GputuiError, cause
from gputui.gpd.appending import IfExists
from gputui.gpd.framing import SIGNATURE, Kind, frame
from gputui.sampling.client import Update
from gputui.sampling.messages import Options, Plan, Progress
from gputui.sampling.session import Session
from gputui.text import count, plain
from gputui.units import format_duration, format_elapsed, format_mib


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    help="The file, or - for stdout.  [default: named by the time]",
)
@options.interval
@click.option("-d", "--duration", type=options.DURATION, help="Stop after this long.")
@click.option("--rotate", type=options.DURATION, help="Start a new, numbered file this often.")
@click.option(
    "--keep", type=click.IntRange(min=1), metavar="N", help="Keep the newest N rotated files."
)
@click.option("--daemon", is_flag=True, help="Go on in the background, until `gputui stop`.")
@options.force
@click.option("--append", is_flag=True, help="Add to the output if it exists.")
@options.gpus
@options.gpm
@click.argument("command", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
def record(
    output: Path | None,
    interval: float | None,
    duration: float | None,
    rotate: float | None,
    keep: int | None,
    daemon: bool,
    force: bool,
    append: bool,
    gpus: Sequence[int] | None,
    gpm: bool | None,
    command: Sequence[str],
) -> None:
    """Record to a file, with no screen.

    It ends after --duration, at ctrl+c or `gputui stop`, or when COMMAND does. COMMAND keeps its
    own stdin, stdout, signals and exit status.
    """
    to_stdout = str(output) == "-"
    interval = interval or 1.0
    for clash, problem in (
        (force and append, "give either --force or --append, not both"),
        (keep and not rotate, "--keep counts rotated files; add --rotate"),
        (rotate and rotate < interval, "--rotate must be at least as long as the interval"),
        (daemon and command, "--daemon cannot wrap a command; start it, then run the command"),
        (
            to_stdout and (command or daemon or rotate),
            "-o - takes no command, --daemon or --rotate",
        ),
        (to_stdout and sys.stdout.isatty(), "GPD is binary; pipe it somewhere, or name a file"),
    ):
        if clash:
            raise click.UsageError(problem)
    path = (output or Path(time.strftime("gputui-%Y%m%d-%H%M%S.gpd"))).absolute()
    if not to_stdout and path.exists() and not path.is_file():
        raise GputuiError(f"{path} is not a regular file; name one, or use -o - for a pipe")
    if_exists: IfExists = "replace" if force else "append" if append else "refuse"
    plan = Plan(None if to_stdout else str(path), interval, duration, rotate, keep, if_exists)
    settings = Options(interval, gpus, gpm is not False, to_stdout, "recorder", bool(command))
    if command:
        record_command(settings, plan, command)
    elif daemon:
        detach(lambda started: _record(settings, plan, started))
        say(f"Recording to {path} in the background; `gputui stop` ends it")
    else:
        _record(settings, plan, lambda: None if output else say(f"Recording to {path}"))


def _record(settings: Options, plan: Plan, started: Callable[[], None]) -> None:
    session = _Plain(settings, plan)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # nohup
            signal.signal(number, lambda *_: session.sampler.ask_to_close())
    session.check_start()
    if session.system and session.system.gpu_problem:
        say(f"gputui: no GPU found, so only the host is recorded: {session.system.gpu_problem}")
    started()
    on_terminal = sys.stderr.isatty()
    watched = on_terminal or plan.path is None
    while not session.over.wait(0.5 if watched else None) and not session.failure:
        if on_terminal:
            _show(_progress_line(session.progress))
    session.sampler.close()
    if on_terminal:
        _show("")
    if session.error:
        raise GputuiError(session.error)
    if plan.path is None:
        session.finish_stream()
    elif on_terminal:
        samples = count(session.progress.samples, "sample")
        say(f"Recorded {format_duration(session.progress.elapsed)} ({samples}) to {plan.path}")


class _Plain(Session):
    """With no file, it copies the sampler's frames to stdout."""

    _unsent = SIGNATURE
    failure: OSError | None = None

    def observe(self, update: Update) -> None:
        for warning in update.warnings:
            say(f"gputui: {warning}")
        if self.progress.path is None:
            self._write(b"".join(found.encoded() for found in update.frames))

    def finish_stream(self) -> None:
        self._write(frame(Kind.END, {}))
        if self.failure and not isinstance(self.failure, BrokenPipeError):
            raise GputuiError(f"cannot write to stdout: {cause(self.failure)}")

    def _write(self, data: bytes) -> None:
        self._unsent += data
        try:
            while self._unsent and not self.failure:
                self._unsent = self._unsent[os.write(sys.stdout.fileno(), self._unsent) :]
        except OSError as error:
            self.failure = error


def _progress_line(progress: Progress) -> str:
    of = f" of {format_elapsed(progress.duration)}" if progress.duration else ""
    size = f", {format_mib(progress.size / 2**20)}" if progress.size else ""
    name = Path(progress.path).name if progress.path else "stdout"
    done = f"{format_elapsed(progress.elapsed)}{of}, {count(progress.samples, 'sample')}{size}"
    return plain(f"Recording {name}: {done} (ctrl+c stops)")


def _show(line: str) -> None:
    with suppress(OSError):
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        print(f"\r{line[: columns - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
