"""What each host of a document was doing at one moment, as entries of the fleet list."""

from collections.abc import Iterator

from gputui.model.system import HOST, STATE_TEXT, State
from gputui.model.timeline import GAP_INTERVALS, Timeline, state_in
from gputui.tui.documents.document import Document
from gputui.tui.fleet_list import Entry


def latest_row(timeline: Timeline, moment: float) -> int | None:
    """The last sample up to that moment, unless it is too old to stand for it."""
    row = int(timeline.times.searchsorted(moment + 0.0005)) - 1
    if row >= 0 and moment - timeline.times[row] <= GAP_INTERVALS * max(1, timeline.weights[row]):
        return row
    return timeline.row_covering(moment)


def entries_at(document: Document, moment: float) -> Iterator[Entry]:
    for host, timeline in document.hosts.items():
        row, problem = latest_row(timeline, moment), document.problem_of(host, moment)
        if row is None or problem:
            waiting = None if document.is_connecting(host) else problem or "no sample here"
            yield from (Entry(host, gpu, {}, waiting) for gpu in timeline.system.gpus or [None])
            continue
        readings = timeline.readings(row)
        for gpu in timeline.system.gpus:
            state = state_in(readings, gpu.key)
            values = {**readings.get(HOST, {}), **readings.get(gpu.key, {})}
            yield Entry(host, gpu, values, None if state is State.OK else STATE_TEXT[state])
        if not timeline.system.gpus:
            problem = f"no GPU: {timeline.system.gpu_problem or 'none was recorded'}"
            yield Entry(host, None, readings.get(HOST, {}), problem)
