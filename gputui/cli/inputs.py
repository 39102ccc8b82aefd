"""The recording that a command works on: from files, from Prometheus, or sampled just now."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gputui.cli.options import for_ssh, import_hints
from gputui.cli.output import say
from gputui.errors import GputuiError

if TYPE_CHECKING:
    from gputui.live.recording import LiveRecording
    from gputui.model.recording import Recording

_STATUS_INTERVAL_S = 1.0
"""As long as a sample of the monitor, so that the two agree on a job with a rhythm."""
_WRITTEN = ".csv", ".json", ".jsonl", ".html"


def sample_now(
    hosts: Sequence[str], gpus: Sequence[int] | None, gpm: bool | None
) -> "LiveRecording":
    """Of those hosts, or of this machine."""
    from gputui.control.protocol import Options
    from gputui.live.feed import Feed

    options = Options(_STATUS_INTERVAL_S, gpus, gpm is not False, hosts=for_ssh(hosts))
    with closing(Feed(options)) as feed:
        from gputui.live.recording import sample_once  # numpy loads while the sampler starts.

        return sample_once(feed)


def read_files(files: Sequence[Path], hosts: Sequence[str]) -> "Recording":
    from gputui.importers.loading import load

    recording = load(*files, hints=import_hints())
    told: set[str] = set()

    def tell() -> None:
        for warning in recording.warnings:
            if warning not in told:
                told.add(warning)
                say(f"gputui: warning: {recording.name}: {warning}")

    tell()
    # Data is decoded on first use, so damage may show only as the command runs.
    if context := click.get_current_context(silent=True):
        context.call_on_close(tell)
    return recording.choose(hosts)


def read_source(
    files: Sequence[Path], url: str | None, hosts: Sequence[str], start: str | None, end: str | None
) -> tuple["Recording", str | None, str | None]:
    """From files or from Prometheus, with what is left of the range for `select` to apply."""
    if bool(files) == bool(url):
        raise click.UsageError("give either FILE or --prometheus URL" + ", not both" * bool(url))
    if len(files) > 1 and files[-1].suffix.lower() in _WRITTEN and not files[-1].exists():
        raise GputuiError(f"there is no {files[-1]} to read; to write it, put -o before it")
    if not url:
        return read_files(files, hosts), start, end
    from gputui.cli.prometheus import read_prometheus

    return read_prometheus(url, hosts, start, end), None, None
