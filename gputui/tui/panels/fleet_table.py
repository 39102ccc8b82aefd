"""The GPUs of all hosts, a row each."""

from collections.abc import Iterator

from gputui.analysis.diagnosis import Verdict
from gputui.reports.latest import marked
from gputui.text import count
from gputui.tui.documents.hosts import latest_row
from gputui.tui.drawing.canvas import Run
from gputui.tui.drawing.cells import cells
from gputui.tui.drawing.meters import bar, sparkline
from gputui.tui.drawing.rect import NOWHERE, Rect
from gputui.tui.fleet_list import Entry, FleetList
from gputui.tui.panels.scene import Scene, Target
from gputui.tui.panels.verdicts import verdict_ink, verdict_run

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


def draw_fleet(scene: Scene, rect: Rect, fleet: FleetList) -> None:
    summary, rest = rect.cut_top(rect.height > 6)
    heading, body = rest.cut_top(rest.height > 2)
    detail, body = body.cut_bottom(2 * (body.height > 8))
    if summary.height:
        scene.canvas.runs(1, summary.y, _summary(scene, fleet), rect.right)
    first = max(0, min(fleet.position - body.height // 2, len(fleet.entries) - body.height))
    listed = fleet.entries[first : first + body.height]
    some = fleet.entries[:: 1 + len(fleet.entries) // _MEASURED_NAMES]
    hosts = max(4, min(rect.width // 5, max((len(cells(it.host)) for it in some), default=0)))
    tags = max([3, *(len(it.gpu.tag) for it in listed if it.gpu)])
    for place, entry in enumerate(listed):
        row = Rect(0, body.y + place, rect.width, 1)
        is_chosen = first + place == fleet.position
        repeats = fleet.order == "host" and place and listed[place - 1].host == entry.host
        scene.canvas.text(0, row.y, "▸" * is_chosen, "accent.bold")
        scene.canvas.text(1, row.y, "" if repeats else entry.host, "accent.bold", hosts + 1)
        scene.canvas.text(hosts + 2, row.y, entry.gpu.tag if entry.gpu else "", "accent", row.right)
        _draw_entry(scene, row.cut_left(hosts + tags + 3)[1], entry, NOWHERE if place else heading)
        scene.targets.append(Target(row, "entry", str(first + place)))
        if is_chosen:
            scene.canvas.tint(row, "selection")
    if heading.height:
        scene.canvas.text(1, heading.y, "Host".ljust(hosts + 1) + "GPU", "muted", rect.right)
    if current := fleet.current:
        text = current.host
        text += f", GPU {current.gpu.tag} ({current.gpu.name})" if current.gpu else ""
        text += f": {current.trouble}" if current.trouble else ""
        ink = "danger" if current.is_failing else "muted"
        scene.canvas.paragraph(detail.inside(1, 0), text, ink)


def _summary(scene: Scene, fleet: FleetList) -> Iterator[Run]:
    tally = fleet.tally
    gpus, hosts = (count(tally.get(noun, 0), noun) for noun in ("GPU", "host"))
    yield f"{gpus} on {hosts}", "text.bold"
    for name, ink in (("idle", "text"), ("throttled", "warning"), ("failing", "danger")):
        sorted_by = name == fleet.order
        text = f"  {tally.get(name, 0):,} {name}" + " ▼" * sorted_by
        yield text, (ink if tally.get(name) else "muted") + ".bold" * sorted_by
    yield f"  filter: {fleet.filter}" * bool(fleet.filter), "label"


def _draw_entry(scene: Scene, rect: Rect, entry: Entry, heading: Rect) -> None:
    """Where `heading` has room, the titles of the columns too."""
    canvas, width, x, y = scene.canvas, rect.right, rect.x, rect.y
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
        if width >= needs and not (metric == "cpu_pct" and scene.bench.scraped):
            if entry.gpu and (has_numbers or not entry.trouble):
                text = marked(entry.gpu, entry.values, metric, limit)
                canvas.text(x - 1, y, text.rjust(room + 1), "text", width)
            titles.append((x, title.rjust(room)))
            x += room + 1 + (width >= 90)
    titles.append((x, "State"))
    history = rect.cut_left(x + _STATE_WIDTH + 1 - rect.x)[1].cut_right(1)[1]
    if history.width >= 7 and not scene.bench.scraped:
        titles.append((history.x, "Recent load"))
        canvas.glyphs(history.x, y, _recent_load(scene, entry, history.width), "gpu.pale")
    if entry.trouble:
        ink = "danger.bold" if entry.is_failing else "muted"
        canvas.text(x if has_numbers else numbers_x, y, entry.trouble, ink, width)
    else:
        canvas.runs(x, y, _state(scene, entry), min(width, x + _STATE_WIDTH))
    for title_x, title in titles if heading.height else ():
        canvas.text(title_x, heading.y, title, "muted", width)


def _state(scene: Scene, entry: Entry) -> Iterator[Run]:
    bench = scene.bench
    if bench.scraped:
        verdict = _VERDICTS.get(entry.verdict or "")
        yield entry.verdict or "", f"{verdict_ink(verdict)}.bold" if verdict else "muted"
    elif not entry.values:
        yield "connecting…", "muted"
    elif entry.gpu:
        timeline = bench.document.hosts[entry.host]
        if (row := latest_row(timeline, bench.moment)) is not None:
            yield verdict_run(bench.phases_of(entry.host).at_row(timeline, entry.gpu, row))
    if reasons := entry.throttled_by:
        yield f" ▼ {reasons[0]}", "warning"


def _recent_load(scene: Scene, entry: Entry, width: int) -> str:
    timeline = scene.bench.document.hosts[entry.host]
    row = latest_row(timeline, scene.bench.moment)
    if not entry.gpu or not entry.values or row is None:
        return ""
    metric = "gpu_util_pct" if timeline.has(entry.gpu.key, "gpu_util_pct") else "sm_active_pct"
    loads = timeline.values(entry.gpu.key, metric)[max(0, row + 1 - width) : row + 1]
    return sparkline(loads.tolist(), 100).rjust(width)
