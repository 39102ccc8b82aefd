"""The GPUs of all hosts, as a map and a row each: their order, filter, and the place among them."""

import string
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from os.path import commonprefix

from gputui.analysis.condition import work_of
from gputui.analysis.diagnosis import Verdict
from gputui.analysis.jobs import JobState
from gputui.analysis.occupancy import FAULT, FREE, HELD, UNKNOWN, WORKING
from gputui.model.system import Gpu
from gputui.text import count, shortened, some_of
from gputui.tui.documents.hosts import SILENT, Entry, latest_row
from gputui.tui.drawing.canvas import Rect, Run, cells, run_width
from gputui.tui.drawing.glyphs import sparkline
from gputui.tui.ui import after
from gputui.tui.views.jobs.rows import brief_user, is_mine, job_runs
from gputui.tui.widgets import gpu_rows
from gputui.tui.widgets.conditions import count_runs, error_fault, held_run, throttle_run
from gputui.tui.widgets.frame import Frame, Target
from gputui.tui.widgets.gpu_rows import GpuRow, GpuRows
from gputui.tui.widgets.lanes import verdict_ink, verdict_run
from gputui.units import format_value


def _room(it: Entry) -> float:
    """In whole GiB, so that rows keep their places."""
    return (it.values.get("mem_total_mib", 0) - it.values.get("mem_used_mib", 0)) // 1024


def _rank(entry: Entry, *kinds: str) -> int:
    return kinds.index(kind) if (kind := entry.kind) in kinds else len(kinds)


ORDERS: dict[str, Callable[[Entry], tuple[float, ...]]] = {
    "host": lambda _: (),
    "free": lambda it: (_rank(it, FREE, HELD, WORKING, UNKNOWN), -_room(it)),
    "idle": lambda it: (
        _rank(it, HELD, FREE),
        it.load is None,
        it.load or 0,
        -(it.values.get("mem_used_mib", 0) // 1024),
    ),
    "throttled": lambda it: (
        not it.throttled_by,
        it.values.get("sm_clock_mhz", 0) * bool(it.throttled_by),
    ),
    "failing": lambda it: (_rank(it, FAULT, SILENT), not it.trouble),
}
_MARKS = {  # On the map: the letter, its colour, and its word in the key.
    FREE: ("F", "good", "free"),
    HELD: ("H", "warning", "held idle"),
    FAULT: ("X", "danger", "fault"),
    SILENT: ("?", "danger", "unreachable"),
    WORKING: ("▇", "border", "working"),
    UNKNOWN: ("·", "muted", "not known"),
}
_MEASURED_NAMES = 200
_POWER_FROM = 84
"""In fewer columns, power and temperature leave their room to the job."""
_VERDICTS = {verdict.value: verdict for verdict in Verdict}


class FleetList:
    def __init__(self) -> None:
        self.order, self.filter = "host", ""
        self.entries: list[Entry] = []
        self.by_host: list[Entry] = []
        """The same, whatever the order."""
        self.tally: Counter[str] = Counter()
        self.position, self.page = 0, 1
        self._all: Sequence[Entry] = ()

    @property
    def current(self) -> Entry | None:
        return self.entries[self.position] if self.entries else None

    def update(self, entries: Sequence[Entry]) -> None:
        """The selection stays on its GPU. A divided GPU counts as its instances."""
        held, self._all = self.current, entries
        gpus = [(it, it.gpu) for it in entries if it.gpu]
        divided = {(it.host, gpu.index, None) for it, gpu in gpus if gpu.instance is not None}
        whole = {it.place for it, gpu in gpus if (it.host, gpu.index, gpu.instance) in divided}
        self.tally = Counter(it.kind for it in entries if it.place not in whole)
        self.tally["GPU"] = len(gpus) - len(whole)
        self.tally["host"] = len({it.host for it in entries})
        self.tally["throttled"] = sum(bool(it.throttled_by) for it in entries)
        self.arrange()
        self.position = next(
            (n for n, it in enumerate(self.entries) if held and it.place == held.place), 0
        )

    def counts(self) -> list[Run]:
        """For the header, as that of one host has them."""
        faulty, silent, free, held = (self.tally[it] for it in (FAULT, SILENT, FREE, HELD))
        is_known = free or held or self.tally[WORKING]
        return count_runs(faulty, free if is_known else None, held, silent)

    def arrange(self) -> None:
        word = self.filter.casefold()
        self.by_host = [it for it in self._all if word in it.host.casefold()]
        self.entries, self.position = sorted(self.by_host, key=ORDERS[self.order]), 0

    def sort(self, order: str) -> None:
        self.order = order
        self.arrange()

    def next_order(self) -> None:
        self.sort(after(list(ORDERS), self.order))

    def move(self, steps: int) -> None:
        self.position = max(0, min(self.position + steps, len(self.entries) - 1))


def draw_fleet(frame: Frame, rect: Rect, fleet: FleetList) -> None:
    summary, rest = rect.cut_top(rect.height > 6)
    detail, rest = rest.cut_bottom(2 * (rest.height > 9))
    if summary.height:
        _draw_summary(frame, summary, fleet)
    if len(fleet.entries) >= rest.height > 9:
        rest = rest.cut_top(_draw_map(frame, rest.cut_top(rest.height * 2 // 5)[0], fleet))[1]
    _draw_rows(frame, *rest.cut_top(rest.height > 2), fleet)
    if current := fleet.current:
        ink = "danger" if current.kind in (FAULT, SILENT) else "muted"
        frame.canvas.paragraph(detail.inside(1, 0), _detail(frame, current), ink)
    elif fleet.filter and rest.height > 1:
        frame.canvas.text(1, rest.y + 1, "No host has that in its name", "muted", rect.right)


def _draw_summary(frame: Frame, rect: Rect, fleet: FleetList) -> None:
    gpus, hosts = (count(fleet.tally[noun], noun) for noun in ("GPU", "host"))
    runs = [(f"{gpus} on {hosts}", "text.bold")]
    runs += [(f"  filter: {fleet.filter}", "label")] * bool(fleet.filter)
    runs += [(f"  {fleet.tally['throttled']:,} throttled", "warning")] * bool(
        fleet.tally["throttled"]
    )
    used = frame.canvas.runs(1, rect.y, runs, rect.right)
    for orders in list(ORDERS), [fleet.order]:
        tabs = [
            (f"▼{it} ", "accent.bold") if it == fleet.order else (f" {it} ", "muted")
            for it in orders
        ]
        if (x := rect.right - run_width(tabs)) > used:
            for order, tab in zip(orders, tabs, strict=True):
                frame.targets.append(Target(Rect(x, rect.y, len(tab[0]), 1), "order", order))
                x = frame.canvas.text(x, rect.y, *tab)
            return


def _draw_map(frame: Frame, rect: Rect, fleet: FleetList) -> int:
    """A cell for each GPU, and a key. Returns the rows that it took."""
    canvas, (key_row, room) = frame.canvas, rect.cut_bottom(1)
    if len(fleet.by_host) > room.width * room.height:
        return 0
    hosts = [(host, list(own)) for host, own in groupby(fleet.by_host, lambda it: it.host)]
    widest = max(len(own) for _, own in hosts)
    longest = max(len(cells(host)) for host, _ in hosts)
    prefix = commonprefix([host for host, _ in hosts])  # noqa: RUF071 (they are no paths)
    shared = len(prefix.rstrip(string.digits))
    for skipped in 0, shared, longest:  # The whole name, what tells it from the others, or none.
        names = longest - skipped + (skipped < longest)
        across = room.width // (names + widest + 1)
        if across and (down := -(-len(hosts) // across)) <= room.height:
            break
    else:
        return 0
    gap = min(3, room.width // -(-len(hosts) // down) - names - widest)
    places = {id(it): str(n) for n, it in enumerate(fleet.entries)}
    current = fleet.current
    for number, (host, own) in enumerate(hosts):
        x, y = 1 + number // down * (names + widest + gap), room.y + number % down
        is_chosen = current and host == current.host
        canvas.text(x, y, host[skipped:], "accent.bold" if is_chosen else "muted")
        for column, entry in enumerate(own, x + names):
            _draw_mark(frame, column, y, entry.kind)
            frame.targets.append(Target(Rect(column, y, 1, 1), "entry", places[id(entry)]))
    x, y = 1, key_row.y - room.height + down
    for kind, (_, _, word) in _MARKS.items():
        if fleet.tally[kind] and x + len(word) + 2 < rect.right:
            _draw_mark(frame, x, y, kind)
            x = canvas.text(x + 2, y, word, "muted") + 2
    return down + 1


def _draw_mark(frame: Frame, x: int, y: int, kind: str) -> None:
    mark, colour, _ = _MARKS[kind]
    if mark.isalpha():
        frame.canvas.glyphs(x, y, mark, "background.bold")
        frame.canvas.tint(Rect(x, y, 1, 1), colour)
    else:
        frame.canvas.glyphs(x, y, "░" if frame.colourless and kind == WORKING else mark, colour)


def _draw_rows(frame: Frame, heading: Rect, body: Rect, fleet: FleetList) -> None:
    canvas, fleet.page = frame.canvas, max(1, body.height - 1)
    first = max(0, min(fleet.position - body.height // 2, len(fleet.entries) - body.height))
    if not (listed := fleet.entries[first : first + body.height]):
        return
    some = fleet.entries[:: 1 + len(fleet.entries) // _MEASURED_NAMES]
    hosts = max(4, min(body.width // 5, max(len(cells(it.host)) for it in some)))
    users = max((len(brief_user(jobs[0].job)) for it in listed if (jobs := _jobs(it))), default=0)
    for place, entry in enumerate(listed):
        line, is_chosen = Rect(0, body.y + place, body.width, 1), first + place == fleet.position
        if is_chosen:
            canvas.tint(line, "selection")
        elif entry.kind == FAULT and not frame.colourless:
            canvas.tint(line, "danger.wash")
        repeats = fleet.order == "host" and place and listed[place - 1].host == entry.host
        canvas.text(0, line.y, "▸" * is_chosen, "accent.bold")
        canvas.text(1, line.y, "" if repeats else entry.host, "accent.bold", hosts + 1)
        frame.targets.append(Target(line, "entry", str(first + place)))
    if heading.height:
        canvas.text(1, heading.y, "Host", "muted", body.right)
    columns = body.cut_top(len(listed))[0].cut_left(hosts + 2)[1]
    rows = [_row(frame, entry, users) for entry in listed]
    if columns.width < _POWER_FROM:
        rows = [it._replace(values=_without_power(it.values)) for it in rows]
    (table := GpuRows(canvas, heading, columns, rows, plain=frame.colourless)).fill(canvas, rows)
    for y, entry in enumerate(listed, body.y):
        if not entry.gpu:  # It has no number, and its trouble may take the whole row.
            canvas.glyphs(columns.x, y, " " * columns.width, "text")
            canvas.runs(columns.x, y, [rows[y - body.y].trouble or ("", "text")], body.right)
    if not frame.state.scraped and not (history := table.rest.cut_right(1)[1]).is_empty:
        if heading.height:
            canvas.text(history.x, heading.y, "Recent load", "muted", history.right)
        for y, entry in enumerate(listed, body.y):
            canvas.glyphs(history.x, y, _recent_load(frame, entry, history.width), "gpu.pale")


def _without_power(values: Mapping[str, float]) -> dict[str, float]:
    return {key: value for key, value in values.items() if key not in ("power_w", "temp_c")}


def _jobs(entry: Entry) -> list[JobState]:
    """The user's own first, then those at work, and the largest."""
    jobs = entry.use.jobs if entry.use else ()
    return sorted(
        jobs, key=lambda it: (not is_mine(it.job), it.gpu_util_pct == 0, -(it.mem_used_mib or 0))
    )


def _trouble(frame: Frame, entry: Entry) -> str:
    if entry.error:
        return error_fault(entry.error, frame.brief_time(entry.error.time)).text
    return entry.trouble or ""


def _row(frame: Frame, entry: Entry, users: int) -> GpuRow:
    gpu, kind = entry.gpu or Gpu.unidentified(0), entry.kind
    if kind in (FAULT, SILENT):
        ink = "danger.bold" if kind == FAULT else "danger"
        return GpuRow(gpu, entry.values, trouble=(_trouble(frame, entry), ink))
    if not entry.values and kind != FREE:
        waiting = "no readings" if entry.use else "connecting…"
        return GpuRow(gpu, {}, trouble=(entry.trouble or waiting, "muted"))
    note: Run | None = None
    if entry.trouble:
        note = entry.error.name if entry.error else entry.trouble, "warning.bold"
    elif entry.throttled_by and kind == WORKING:
        note = throttle_run(entry.throttled_by)
    if kind == FREE:
        return GpuRow(gpu, entry.values, gpu_rows.FREE, jobs=[note] if note else [])
    runs = job_runs(jobs[0].job, len(jobs), users) if (jobs := _jobs(entry)) else []
    return GpuRow(gpu, entry.values, _state(frame, entry), note, runs)


def _state(frame: Frame, entry: Entry) -> Run:
    state, use = frame.state, entry.use
    if entry.kind == HELD:
        # The list gives no seconds, which would tick in every row.
        is_long = use and use.since and state.moment - use.since >= 60
        return held_run(use, state.moment) if use and is_long else ("held idle", "warning.bold")
    unjudged = "in use" * (entry.kind == WORKING), "muted"
    if not (use and entry.gpu):
        verdict = _VERDICTS.get(entry.verdict or "")
        if not verdict or (verdict is Verdict.IDLE and entry.kind == WORKING):
            return unjudged
        return verdict.value, f"{verdict_ink(verdict)}.bold"
    timeline = state.document.recording.hosts[entry.host]
    row = latest_row(timeline, state.moment)
    found = None if row is None else state.phases_of(entry.host).at_row(timeline, entry.gpu, row)
    return verdict_run(found) if found and work_of(use, found, entry.values).diagnosis else unjudged


def _detail(frame: Frame, entry: Entry) -> str:
    name = entry.host + (f", GPU {entry.gpu.tag} ({entry.gpu.name})" if entry.gpu else "")
    parts = [_trouble(frame, entry)]
    if entry.throttled_by:
        parts.append(f"clocks held down by {', '.join(entry.throttled_by)}")
    if entry.use and entry.kind == HELD:
        parts.append(entry.use.text(frame.state.moment))
    if jobs := _jobs(entry):
        parts.append(some_of((shortened(it.job.title, 60) for it in jobs), 3))
    elif entry.kind in (WORKING, HELD):
        parts.append("its processes are not known" if entry.use else "Prometheus knows no jobs")
    elif entry.kind == FREE and not entry.use:
        parts.append("no load, and no memory held; a scheduler may still have given it out")
    figures = ("", "power_w", "W"), ("", "temp_c", "°C"), ("host CPU ", "cpu_pct", "%")
    known = [it for it in figures if it[1] in entry.values and not entry.trouble]
    parts.append(", ".join(word + format_value(entry.values[it], unit) for word, it, unit in known))
    return ": ".join(filter(None, (name, "; ".join(filter(None, parts)))))


def _recent_load(frame: Frame, entry: Entry, width: int) -> str:
    timeline = frame.state.document.recording.hosts[entry.host]
    row = latest_row(timeline, frame.state.moment)
    if not entry.gpu or not entry.values or row is None:
        return ""
    metric = "gpu_util_pct" if timeline.has(entry.gpu.key, "gpu_util_pct") else "sm_active_pct"
    loads = timeline.values(entry.gpu.key, metric)[max(0, row + 1 - width) : row + 1]
    return sparkline(loads.tolist()).rjust(width)
