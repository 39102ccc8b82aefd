"""The GPUs of all hosts, a row each: their order, their filter, and the place among them."""

from collections.abc import Callable, Iterator, Sequence

from gputui.analysis.diagnosis import Verdict
from gputui.reports.status import marked
from gputui.text import count
from gputui.tui.documents.hosts import Entry, latest_row
from gputui.tui.drawing.canvas import NOWHERE, Rect, Run, cells
from gputui.tui.drawing.glyphs import bar, sparkline
from gputui.tui.ui import after
from gputui.tui.widgets.frame import Frame, Target
from gputui.tui.widgets.lanes import verdict_ink, verdict_run

# Idle GPUs that hold the most memory come first, and throttled ones with the lowest clock.
ORDERS: dict[str, Callable[[Entry], tuple[float, ...]]] = {
    "host": lambda _: (),
    "idle": lambda it: (it.load is None, it.load or 0, -it.values.get("mem_used_mib", 0)),
    "throttled": lambda it: (
        not it.throttled_by,
        it.values.get("sm_clock_mhz", 0) * bool(it.throttled_by),
    ),
    "failing": lambda it: (not it.is_failing, it.is_harmless),
}
# The heading, its metric and limit, its width, and the width of screen that it needs.
_COLUMNS = (
    ("Load", "gpu_util_pct", "", 4, 0),
    ("SM", "sm_active_pct", "", 4, 44),
    ("Memory", "mem_used_mib", "mem_total_mib", 13, 32),
    ("Power", "power_w", "power_limit_w", 9, 72),
    ("Temp", "temp_c", "", 4, 80),
    ("CPU", "cpu_pct", "", 4, 130),
)
_NAME_WIDTH, _BAR_WIDTH, _STATE_WIDTH = 18, 8, 30
_MEASURED_NAMES = 200
_VERDICTS = {verdict.value: verdict for verdict in Verdict}


class FleetList:
    def __init__(self) -> None:
        self.order, self.filter = "host", ""
        self.entries: list[Entry] = []
        self.tally: dict[str, int] = {}
        self.position = 0
        self._all: Sequence[Entry] = ()

    @property
    def current(self) -> Entry | None:
        return self.entries[self.position] if self.entries else None

    def update(self, entries: Sequence[Entry]) -> None:
        """The selection stays on its GPU."""
        held = self.current
        self._all = entries
        self.tally = {
            "GPU": sum(bool(it.gpu) for it in entries),
            "host": len({it.host for it in entries}),
            "idle": sum(it.is_idle for it in entries),
            "throttled": sum(bool(it.throttled_by) for it in entries),
            "failing": sum(it.is_failing for it in entries),
        }
        self.arrange()
        self.position = next(
            (n for n, it in enumerate(self.entries) if held and it.place == held.place), 0
        )

    def arrange(self) -> None:
        word = self.filter.casefold()
        kept = (it for it in self._all if word in it.host.casefold())
        self.entries, self.position = sorted(kept, key=ORDERS[self.order]), 0

    def next_order(self) -> None:
        self.order = after(list(ORDERS), self.order)
        self.arrange()

    def move(self, steps: int) -> None:
        self.position = max(0, min(self.position + steps, len(self.entries) - 1))


def draw_fleet(frame: Frame, rect: Rect, fleet: FleetList) -> None:
    summary, rest = rect.cut_top(rect.height > 6)
    heading, body = rest.cut_top(rest.height > 2)
    detail, body = body.cut_bottom(2 * (body.height > 8))
    if summary.height:
        frame.canvas.runs(1, summary.y, _summary(frame, fleet), rect.right)
    first = max(0, min(fleet.position - body.height // 2, len(fleet.entries) - body.height))
    listed = fleet.entries[first : first + body.height]
    some = fleet.entries[:: 1 + len(fleet.entries) // _MEASURED_NAMES]
    hosts = max(4, min(rect.width // 5, max((len(cells(it.host)) for it in some), default=0)))
    tags = max([3, *(len(it.gpu.tag) for it in listed if it.gpu)])
    for place, entry in enumerate(listed):
        row = Rect(0, body.y + place, rect.width, 1)
        is_chosen = first + place == fleet.position
        repeats = fleet.order == "host" and place and listed[place - 1].host == entry.host
        frame.canvas.text(0, row.y, "▸" * is_chosen, "accent.bold")
        frame.canvas.text(1, row.y, "" if repeats else entry.host, "accent.bold", hosts + 1)
        frame.canvas.text(hosts + 2, row.y, entry.gpu.tag if entry.gpu else "", "accent", row.right)
        _draw_entry(frame, row.cut_left(hosts + tags + 3)[1], entry, NOWHERE if place else heading)
        frame.targets.append(Target(row, "entry", str(first + place)))
        if is_chosen:
            frame.canvas.tint(row, "selection")
    if heading.height:
        frame.canvas.text(1, heading.y, "Host".ljust(hosts + 1) + "GPU", "muted", rect.right)
    if current := fleet.current:
        text = current.host
        text += f", GPU {current.gpu.tag} ({current.gpu.name})" if current.gpu else ""
        text += f": {current.trouble}" if current.trouble else ""
        ink = "danger" if current.is_failing else "muted"
        frame.canvas.paragraph(detail.inside(1, 0), text, ink)


def _summary(frame: Frame, fleet: FleetList) -> Iterator[Run]:
    tally = fleet.tally
    gpus, hosts = (count(tally.get(noun, 0), noun) for noun in ("GPU", "host"))
    yield f"{gpus} on {hosts}", "text.bold"
    for name, ink in (("idle", "text"), ("throttled", "warning"), ("failing", "danger")):
        sorted_by = name == fleet.order
        text = f"  {tally.get(name, 0):,} {name}" + " ▼" * sorted_by
        yield text, (ink if tally.get(name) else "muted") + ".bold" * sorted_by
    yield f"  filter: {fleet.filter}" * bool(fleet.filter), "label"


def _draw_entry(frame: Frame, rect: Rect, entry: Entry, heading: Rect) -> None:
    """Where `heading` has room, the titles of the columns too."""
    canvas, width, x, y = frame.canvas, rect.right, rect.x, rect.y
    titles: list[tuple[int, str]] = []
    if width >= 120:
        titles.append((x, "Name"))
        name = entry.gpu.short_name if entry.gpu else ""
        canvas.text(x, y, name, "text", x + _NAME_WIDTH)
        x += _NAME_WIDTH + 1
    numbers_x, has_numbers = x, entry.gpu and len(entry.values) > 1 and entry.load is not None
    if width >= 100:
        canvas.put(x, y, *bar(_BAR_WIDTH * bool(has_numbers), (entry.load or 0) / 100, "gpu"))
        x += _BAR_WIDTH + 1
    for title, metric, limit, room, needs in _COLUMNS:
        if width >= needs and not (metric == "cpu_pct" and frame.state.scraped):
            if entry.gpu and (has_numbers or not entry.trouble):
                text = marked(entry.gpu, entry.values, metric, limit)
                canvas.text(x - 1, y, text.rjust(room + 1), "text", width)
            titles.append((x, title.rjust(room)))
            x += room + 1 + (width >= 90)
    titles.append((x, "State"))
    history = rect.cut_left(x + _STATE_WIDTH + 1 - rect.x)[1].cut_right(1)[1]
    if history.width >= 7 and not frame.state.scraped:
        titles.append((history.x, "Recent load"))
        canvas.glyphs(history.x, y, _recent_load(frame, entry, history.width), "gpu.pale")
    if entry.trouble:
        ink = "danger.bold" if entry.is_failing else "muted"
        canvas.text(x if has_numbers else numbers_x, y, entry.trouble, ink, width)
    else:
        canvas.runs(x, y, _state(frame, entry), min(width, x + _STATE_WIDTH))
    for title_x, title in titles if heading.height else ():
        canvas.text(title_x, heading.y, title, "muted", width)


def _state(frame: Frame, entry: Entry) -> Iterator[Run]:
    state = frame.state
    if state.scraped:
        verdict = _VERDICTS.get(entry.verdict or "")
        yield entry.verdict or "", f"{verdict_ink(verdict)}.bold" if verdict else "muted"
    elif not entry.values:
        yield "connecting…", "muted"
    elif entry.gpu:
        timeline = state.document.recording.hosts[entry.host]
        if (row := latest_row(timeline, state.moment)) is not None:
            yield verdict_run(state.phases_of(entry.host).at_row(timeline, entry.gpu, row))
    if reasons := entry.throttled_by:
        yield f" ▼ {reasons[0]}", "warning"


def _recent_load(frame: Frame, entry: Entry, width: int) -> str:
    timeline = frame.state.document.recording.hosts[entry.host]
    row = latest_row(timeline, frame.state.moment)
    if not entry.gpu or not entry.values or row is None:
        return ""
    metric = "gpu_util_pct" if timeline.has(entry.gpu.key, "gpu_util_pct") else "sm_active_pct"
    loads = timeline.values(entry.gpu.key, metric)[max(0, row + 1 - width) : row + 1]
    return sparkline(loads.tolist(), 100).rjust(width)
