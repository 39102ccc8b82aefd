"""Lists the jobs of the past, and goes to the one that is chosen."""

from collections.abc import Callable
from functools import partial

from gputui.analysis.usage.book import Book
from gputui.history.series import Series
from gputui.model.timeline import Span
from gputui.reports.usage import Usage
from gputui.reports.usage.reading import book_of_recording, book_of_series
from gputui.tui.dialogs.job_list import PastJobList
from gputui.tui.documents.live import Live
from gputui.tui.state import ScreenState
from gputui.tui.ui import Ui, in_background

_MARGIN, _LEAST_MARGIN_SAMPLES = 0.05, 5


async def choose_past_job(ui: Ui, state: ScreenState) -> None:
    state.require_samples()
    read = _reader(state)
    if not (chosen := await ui.ask(PastJobList(in_background(lambda: Usage("", read()))))):
        return
    job, (host, gpu) = chosen
    hosts = state.document.recording.hosts
    named = (name for name, it in hosts.items() if host in (name, it.system.host_name))
    holding = [it for it in named if gpu.key in {own.key for own in hosts[it].system.gpus}]
    ui.reset_views()
    state.show_host(holding[0] if holding else state.host, gpu.key)
    start, end = job.span
    margin = max(_MARGIN * (end - start), _LEAST_MARGIN_SAMPLES * state.timeline.interval)
    state.fit(Span(start - margin, end + margin))
    if job.outcome:
        ui.say(f"{job.job.name or 'Job'} ({job.job.id}) {job.how}")


def _reader(state: ScreenState) -> Callable[[], Book]:
    """A long series is on screen partly as summaries, which cannot be accounted from."""
    document = state.document
    if document.pager:
        hosts = [*document.recording.hosts] if len(document.recording.all_hosts) > 1 else []
        return partial(book_of_series, document.pager.series, hosts)
    if isinstance(document, Live) and document.place and document.place.is_recording():
        return partial(book_of_series, Series(history=document.place))
    return partial(book_of_recording, document.recording.frozen())
