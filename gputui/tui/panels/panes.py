"""The box of one GPU, and of the host."""

from gputui.analysis.hardware_findings import throttled_at
from gputui.analysis.hollow_load import hollow_load
from gputui.analysis.verdicts import Verdict
from gputui.model.annotations import UNREAD
from gputui.model.system import HOST, STATE_TEXT, Gpu, State
from gputui.model.timeline import Span, state_in
from gputui.tui.documents.hosts import recent_error
from gputui.tui.drawing.canvas import Run, run_width
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.gauges import draw_gauges, gauge_width, reading_text
from gputui.tui.panels.graph import draw_graph, lines_of
from gputui.tui.panels.scene import Scene, Target
from gputui.tui.panels.verdicts import verdict_run
from gputui.units import format_duration

_RECENT_S = 60.0
_NEVER_HOLLOW = Verdict.IDLE, Verdict.COMPUTE_BOUND, Verdict.MEMORY_BOUND, Verdict.BALANCED


def draw_gpu_pane(scene: Scene, rect: Rect, gpu: Gpu, *, gauges: bool, with_host: bool) -> None:
    scene.targets.append(Target(rect, "gpu", gpu.key))
    _draw_frame(scene, rect, gpu)
    inner = rect.inside()
    # The histograms are about the graph's range, so beside them the gauges give way first.
    if gauges and not (scene.bench.panels.histograms and gauge_width(inner.width) == inner.width):
        left, inner = inner.cut_left(gauge_width(inner.width) + 2)
        is_hollow = hollow_load(scene.readings.get(gpu.key, {}))
        rest = draw_gauges(scene, left.inside(1, 0), gpu, "sm" if is_hollow else None)
        _draw_advice(scene, rest.cut_top(1)[1], gpu)
    chosen = scene.shown_of(gpu) + (scene.shown_of(None) if with_host else [])
    draw_graph(scene, inner, lines_of(scene, gpu, chosen), gpu)


def draw_host_pane(scene: Scene, rect: Rect, *, gauges: bool = True, alone: bool = False) -> None:
    name = f" {scene.timeline.system.host_name or ''}".rstrip()
    scene.canvas.box(rect, title=[("Host", "accent.bold"), (name, "text")])
    inner = rect.inside()
    if gauges:
        left, inner = inner.cut_left(gauge_width(inner.width) + 2)
        draw_gauges(scene, left.inside(1, 0), None)
    draw_graph(scene, inner, lines_of(scene, None, scene.shown_of(None)), None, labelled=alone)


def draw_host_line(scene: Scene, rect: Rect) -> None:
    if rect.is_empty or HOST not in scene.readings:
        return
    runs: list[Run] = [(" Host", "accent.bold")]
    for series in scene.series_of(None):
        runs += (f"  {series.name} ", series.colour), (reading_text(scene, series, None), "text")
    scene.canvas.runs(rect.x, rect.y, runs, rect.right)


def gpu_alert(scene: Scene, gpu: Gpu) -> Run | None:
    """The one thing about it that most needs saying."""
    if scene.row is None:
        return ("no sample here", "muted") if len(scene.timeline) else None
    if (state := state_in(scene.readings, gpu.key)) not in (State.OK, State.ASLEEP):
        return f"{STATE_TEXT[state]}{_silence(scene, gpu)}", "danger.bold"
    now = float(scene.timeline.times[scene.row])
    if error := recent_error(scene.timeline, gpu.key, now):
        age = f" ({format_duration(round(now - error.time))} ago)" * (now - error.time > _RECENT_S)
        return f"× {error.text.partition(':')[0]}{age}", "danger.bold"
    if state is State.ASLEEP:
        return STATE_TEXT[state], "muted"
    values = scene.readings.get(gpu.key, {})
    if len(values) <= 1 and (pause := _why_unread(scene, gpu)):
        return pause, "muted"
    if hollow := hollow_load(values):
        return hollow, "danger.bold"
    if reasons := throttled_at(scene.timeline, gpu, scene.row):
        return f"▼ clocks held down: {', '.join(reasons)}", "warning.bold"
    return None


def _draw_advice(scene: Scene, rect: Rect, gpu: Gpu) -> None:
    if rect.height < 2 or not (diagnosis := scene.diagnosis(gpu)):
        return
    name, ink = verdict_run(diagnosis)
    rest = scene.canvas.paragraph(rect, f"{name}: {diagnosis.evidence}", "text")
    scene.canvas.text(rect.x, rect.y, name, ink, rect.right)
    scene.canvas.paragraph(rest, diagnosis.advice, "muted")


def _why_unread(scene: Scene, gpu: Gpu) -> str | None:
    now = float(scene.timeline.times[scene.row or 0])
    events = reversed(scene.timeline.events_within(Span(now - _RECENT_S, now)))
    found = (it.text for it in events if it.gpu == gpu.key and it.kind == UNREAD)
    return next(found, "").partition(":")[0] or None


def _silence(scene: Scene, gpu: Gpu) -> str:
    now = float(scene.timeline.times[scene.row or 0])
    events = (it for it in reversed(scene.timeline.events) if it.gpu == gpu.key and it.time < now)
    since = next((it.time for it in events if it.kind in ("lost", "stalled")), None)
    return "" if since is None else f" (for {format_duration(round(now - since))})"


def _draw_frame(scene: Scene, rect: Rect, gpu: Gpu) -> None:
    chosen = gpu is scene.gpu and len(scene.bench.gpus) > 1
    alert, diagnosis = gpu_alert(scene, gpu), scene.diagnosis(gpu)
    # A verdict trails the readings, and must not stand beside a warning that refutes it.
    is_hollow = hollow_load(scene.readings.get(gpu.key, {}))
    is_refuted = is_hollow and diagnosis and diagnosis.verdict in _NEVER_HOLLOW
    verdict = verdict_run(None if is_refuted else diagnosis)
    notes = [run for note in (verdict, alert) if note and note[0] for run in (("  ", ""), note)]
    tag: Run = ("▸ " * chosen + f"GPU {gpu.tag}", "accent.bold")
    room = rect.width - 4 - run_width([tag, *notes])
    names = gpu.name, gpu.short_name, "".join(gpu.short_name.split()[:1])
    name = next((f" {name}" for name in names if len(name) < room and name != "GPU"), "")
    title = [tag, (name, "text"), *((text, ink or "text") for text, ink in notes)]
    scene.canvas.box(rect, "accent" if chosen else "border", title)
