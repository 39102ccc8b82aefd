"""The processes at the cursor."""

from gputui.model.processes import Usage
from gputui.tui.drawing.cells import cells
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.scene import Scene, Target
from gputui.tui.process_order import NUMBER_COLUMNS, process_cells

_WIDTHS = {"GPU": 3, "PID": 7, "User": 8, "Memory": 8, "Load": 5}
_WIDEST = 16


def draw_process_list(scene: Scene, rect: Rect) -> None:
    """The selected GPU's come first, where not all fit."""
    canvas, inner, order = scene.canvas, rect.inside(2), scene.bench.panels.processes
    if inner.is_empty:
        return
    canvas.box(rect)
    scene.targets.append(Target(rect, "action", "processes"))
    tags = {gpu.key: gpu.tag for gpu in scene.bench.gpus}
    usages = _usages(scene)
    listed = order.apply(usages or (), tags)
    if len(listed) > inner.height and scene.gpu:
        own = scene.gpu.key
        listed.sort(key=lambda usage: usage.gpu != own)
    rows = [process_cells(usage, tags) for usage in listed[: inner.height]]
    x = inner.x
    for name in (*_WIDTHS, *["Job"] * any(row["Job"] for row in rows), "Command"):
        widest = max((len(cells(row[name])) for row in rows), default=0)
        width = (
            inner.width if name == "Command" else min(_WIDEST, max(widest, _WIDTHS.get(name, 3)))
        )
        stop = min(x + width, inner.right)
        start = max(x, stop - len(name)) if name in NUMBER_COLUMNS else x
        ink = "accent.bold" if name == order.column else "muted"
        canvas.text(
            x - 1,
            rect.y,
            f"{' ' * (start - x)} {name} ".ljust(0 if name == "Command" else width + 2),
            ink,
            inner.right,
        )
        for y, row in enumerate(rows, inner.y):
            start = max(x, stop - len(row[name])) if name in NUMBER_COLUMNS else x
            canvas.text(start, y, row[name], "accent" if name == "GPU" else "text", stop)
        x += width + 2
    if not rows:
        canvas.text(inner.x, inner.y, _why_empty(scene, usages), "muted", inner.right)
    more = len(listed) - len(rows)
    notes = [f"filter: {order.filter}"] * bool(order.filter) + [f"{more} more"] * bool(more)
    if note := ", ".join(notes):
        key = scene.bench.keymap.name("processes")
        canvas.text(inner.x, rect.bottom - 1, f" {note} ({key}) ", "muted", inner.right)


def _usages(scene: Scene) -> tuple[Usage, ...] | None:
    if scene.row is None:
        return None
    return scene.timeline.processes.at(float(scene.timeline.times[scene.row]))


def _why_empty(scene: Scene, usages: tuple[Usage, ...] | None) -> str:
    if scene.gpu and (reason := scene.gpu.missing.get("processes")):
        return f"Processes are unavailable: {reason}"
    if usages is None:
        return "No process list was taken at this time"
    if usages:
        return "No process matches"
    sees_all = all(gpu.is_nvidia for gpu in scene.bench.gpus)
    return f"No process {'' if sees_all else 'that this user may see '}is using a GPU"
