"""The top row: live, paused, recording, a file or the demo; whose machine; and when."""

from pathlib import Path

from gputui.sampling.messages import Progress
from gputui.tui.documents.file import Demo, File
from gputui.tui.documents.live import Live
from gputui.tui.drawing.canvas import Run, run_width
from gputui.tui.drawing.meters import bar
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.scene import Scene, Target
from gputui.units import format_clock, format_duration, format_elapsed


def draw_header(scene: Scene, rect: Rect) -> None:
    if rect.is_empty:
        return
    canvas, bench = scene.canvas, scene.bench
    recording = bench.live.recording if bench.live else None
    badge, role = _badge(scene)
    calm = role == "good" and not recording
    canvas.tint(rect, "surface" if calm else "danger.wash" if recording else f"{role}.wash")
    x = _draw_badge(scene, rect.x, rect, badge, role, "pause")
    if recording:
        x = _draw_recording(scene, x, rect, recording)
    clock = _clock(scene)
    stop = rect.right - run_width(clock)
    if stop - x < 8:
        clock = clock[-1:]
        stop = max(x, rect.right - run_width(clock))
    canvas.runs(stop, rect.y, clock, rect.right)
    for place, fact in enumerate(_facts(scene)):
        if place and x + run_width([fact]) + 3 >= stop:
            break
        x = canvas.text(x + 1 + bool(place), rect.y, *fact, stop - 1)


def _badge(scene: Scene) -> tuple[str, str]:
    document, following = scene.bench.document, scene.bench.viewport.following
    if (scraped := scene.bench.scraped) and scene.bench.is_listing:
        return ("STALE", "danger") if scraped.problem else ("● FLEET", "good")
    if isinstance(document, File):
        playing = following and document.playhead is not None
        speed = f" ▶ {document.speed:g}×" if playing else ""
        if isinstance(document, Demo):
            return f"DEMO{speed}", "tensor"
        if document.is_history:
            return f"HISTORY{speed}", "accent"
        return f"FILE{speed or ', GROWING' * document.growing}", "accent"
    if isinstance(document, Live) and document.failure:
        return "STOPPED", "danger"
    return ("● LIVE", "good") if following else ("PAUSED", "warning")


def _draw_badge(scene: Scene, x: int, rect: Rect, text: str, role: str, action: str) -> int:
    end = scene.canvas.text(x, rect.y, f" {text} ", "background.bold", rect.right)
    scene.canvas.tint(badge := Rect(x, rect.y, end - x, 1), role)
    scene.targets.append(Target(badge, "action", action))
    return end


def _draw_recording(scene: Scene, x: int, rect: Rect, progress: Progress) -> int:
    x = _draw_badge(scene, x, rect, "● REC", "danger", "record")
    x = scene.canvas.text(x + 1, rect.y, format_elapsed(progress.elapsed), "text.bold", rect.right)
    if progress.duration:
        width = min(20, rect.width // 10)
        scene.canvas.put(x + 1, rect.y, *bar(width, progress.elapsed / progress.duration, "danger"))
        x = scene.canvas.text(x + width + 2, rect.y, format_elapsed(progress.duration))
    stop = min(rect.right, x + rect.width // 3)
    return scene.canvas.text(x + 1, rect.y, Path(progress.path or "").name, "danger.bold", stop) + 1


def _facts(scene: Scene) -> list[Run]:
    bench, system = scene.bench, scene.timeline.system
    facts: list[Run] = []
    if bench.is_listing and bench.scraped:
        return [(bench.scraped.problem or bench.scraped.url, "text")]
    if bench.is_listing:
        name = bench.document.name if isinstance(bench.document, File) else "through SSH"
        return [(name, "text.bold")]
    if problem := bench.document.problem_of(bench.host, bench.moment):
        return [(f"{bench.host} is down: {problem}", "danger.bold")]
    if isinstance(bench.document, Demo):
        facts.append(("a recording, not this machine", "text.bold"))
    else:
        facts += [(bench.document.name, "text.bold")] * isinstance(bench.document, File)
        is_named = system.host_name and system.host_name != bench.document.name
        facts += [(system.host_name or "", "text.bold" if bench.fleet else "text")] * bool(is_named)
    if bench.overlay:
        facts.insert(1, (f"pale lines: {bench.overlay.name}", "label"))
    if bench.hidden_gpus:
        facts.append((f"{len(bench.gpus)} of {len(system.gpus)} GPUs", "warning"))
    if scene.timeline.warnings:
        facts.append((f"incomplete: see {bench.keymap.name('info')}", "warning"))
    if len(scene.timeline):
        facts.append((f"every {format_duration(scene.timeline.interval)}", "muted"))
    details = scene.gpu.details if scene.gpu else {}
    return facts + [
        (f"{name} {details[name]}", "muted") for name in ("Driver", "CUDA") if name in details
    ]


def _clock(scene: Scene) -> list[Run]:
    if scene.bench.is_listing:
        moment = scene.bench.scraped.read_at if scene.bench.scraped else scene.bench.moment
        return [(f"{format_clock(moment)} ", "text.bold")] if moment else []
    if not scene.timeline.has_times:
        return []
    viewport = scene.bench.viewport
    moment = viewport.cursor or scene.visible.end
    dated = isinstance(scene.bench.document, File) and scene.canvas.area.width >= 100
    decimals = scene.decimals if scene.is_fine else 0
    clock = format_clock(moment, decimals, date=dated)
    return [
        (f"{format_duration(viewport.span.duration)} in view  ", "muted"),
        (
            f"{clock if scene.timeline.system.dated else scene.time_text(moment, decimals)} ",
            "text.bold",
        ),
    ]
