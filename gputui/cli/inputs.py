"""What a command works on: files, the history, Prometheus, or a sample taken just now."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gputui.cli.options import JobId, Last, for_ssh, import_hints
from gputui.cli.output import say
from gputui.errors import GputuiError

if TYPE_CHECKING:
    from gputui.history.jobs import FoundJob
    from gputui.history.ranges import Chosen
    from gputui.history.series import Series, Summarised, Summary
    from gputui.live.recording import LiveRecording
    from gputui.model.recording import Recording
    from gputui.model.timeline import Span, Timeline

_STATUS_INTERVAL_S = 1.0
"""As long as a sample of the monitor, so that the two agree on a job with a rhythm."""
_WRITTEN = ".csv", ".json", ".jsonl", ".html"
_JOB, _PROGRESS = "gputui.job", "gputui.progress"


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
    """All of them."""
    from gputui.importers.loading import load

    _show_progress()
    recording = load(*files, hints=import_hints())
    tell_warnings(recording.name, recording)
    return recording.choose(hosts)


def read_source(
    files: Sequence[Path],
    url: str | None,
    hosts: Sequence[str],
    start: str | None,
    end: str | None,
    *,
    every_gpu: bool = False,
    usually: str | None = None,
) -> tuple["Recording", str | None, str | None]:
    """From files, the history or Prometheus, with what is left of the range for `select` to apply.

    Of a long series it holds only what the range needs. `--job` leaves the job's hosts and, without
    `every_gpu`, its GPUs. `usually` is how much of the history is read when no range is given.
    """
    if files and url:
        raise click.UsageError("give either FILE or --prometheus URL, not both")
    if url and isinstance(start, JobId):
        raise click.UsageError("with --prometheus, only `gputui usage` takes --job")
    if url:
        from gputui.cli.prometheus import read_prometheus

        _show_progress()
        return read_prometheus(url, hosts, start, end), None, None
    series, label = _series(files), click.get_current_context().params.get("label")
    if usually and series.history and (start, end, label) == (None, None, None):
        start = _usual_start(series, usually)
    chosen = _choose(series, hosts, start, end, label)
    recording = series.read([chosen.spans[0]._replace(end=chosen.spans[-1].end)])
    tell_warnings(recording.name, recording)
    recording.choose(chosen.hosts)
    if series.history:  # Its own start means nothing, and moves as old parts go.
        start_s = max(chosen.spans[0].start, recording.span.start)
        recording.timeline.shared.origin = min(start_s, recording.span.end)
    if chosen.job and not every_gpu:
        chosen.job.keep_its_gpus(recording)
    return recording, chosen.start, chosen.end


def read_summaries(
    summary: "Summary",
    files: Sequence[Path],
    hosts: Sequence[str],
    start: str | None,
    end: str | None,
    label: str | None,
) -> tuple[str, list["Span"], Iterator["Summarised"]]:
    """The name of the files or the history, the range as far as they reach, and its pieces."""
    from gputui.analysis.ranges import describe_extent, shared_parts

    series = _series(files)
    chosen = _choose(series, hosts, start, end, label)
    outline = series.outline.choose(chosen.hosts)
    if not any(map(len, outline.hosts.values())):
        raise GputuiError("the recording holds no samples")
    if not (spans := shared_parts(chosen.spans, outline.span)) or spans[0].duration < 0:
        extent = describe_extent(outline.common_timeline())
        raise GputuiError(f"no samples lie in that range; {extent}")
    tell_warnings(outline.name, series if series.is_long else outline)
    gc.freeze()  # Or each part's many objects would have the modules and outline searched again.
    return outline.name, spans, series.summaries(summary, chosen.spans, chosen.hosts)


def chosen_job() -> "FoundJob | None":
    """That of `--job`, once the recording has been read."""
    return click.get_current_context().meta.get(_JOB)


def tell_warnings(name: str, source: "Recording | Series | Timeline") -> None:
    told: set[str] = set()

    def tell() -> None:
        for warning in source.warnings:
            if warning not in told:
                told.add(warning)
                say(f"gputui: warning: {name}: {warning}")

    tell()
    # Data is decoded on first use, so damage may show only as the command runs.
    if context := click.get_current_context(silent=True):
        context.call_on_close(tell)


def _show_progress() -> None:
    """Until the command ends, or prints."""
    context = click.get_current_context(silent=True)
    if context and not context.meta.get(_PROGRESS):
        from gputui.cli.waiting import showing_progress

        context.meta[_PROGRESS] = True
        context.with_resource(showing_progress())


def _series(files: Sequence[Path]) -> "Series":
    from gputui.history.series import Series

    if len(files) > 1 and files[-1].suffix.lower() in _WRITTEN and not files[-1].exists():
        raise GputuiError(f"there is no {files[-1]} to read; to write it, put -o before it")
    _show_progress()
    return Series(files, import_hints())


def _usual_start(series: "Series", duration: str) -> str | None:
    from gputui.analysis.ranges import Moment
    from gputui.units import parse_duration

    first, last = series.span
    if (start := last - parse_duration(duration)) <= first:
        return None
    say(f"gputui: this is the history's last {duration}; --last, --from and --job choose others")
    return Moment.at(start)


def _choose(
    series: "Series", hosts: Sequence[str], start: str | None, end: str | None, label: str | None
) -> "Chosen":
    from gputui.history.ranges import Chosen
    from gputui.units import parse_duration

    if isinstance(start, JobId):
        chosen = Chosen.of_job(series, hosts, start)
        click.get_current_context().meta[_JOB] = chosen.job
        return chosen
    if isinstance(start, Last):
        return Chosen.of_last(series, hosts, parse_duration(start))
    return Chosen.of_typed(series, hosts, start, end, label)
