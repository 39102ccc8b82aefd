"""The processes at the cursor: their order, their filter, and the list on the main screen."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from gputui.model.processes import Usage
from gputui.tui.drawing.canvas import Rect, cells
from gputui.tui.widgets.frame import Frame, Target
from gputui.units import MISSING, format_value

# What is unknown comes last.
_SORT_KEYS: dict[str, Callable[[Usage], tuple[bool, int | str]]] = {
    "Memory": lambda it: (it.mem_used_mib is None, -(it.mem_used_mib or 0)),
    "Load": lambda it: (it.gpu_util_pct is None, -(it.gpu_util_pct or 0)),
    "GPU": lambda _: (False, 0),
    "PID": lambda it: (False, it.process.pid),
    "User": lambda it: (not it.process.user, it.process.user or ""),
    "Job": lambda it: (not it.process.group, it.process.group_name or ""),
    "Command": lambda it: (not it.process.command, it.process.command or ""),
}
SORT_COLUMNS = tuple(_SORT_KEYS)
NUMBER_COLUMNS = "PID", "Memory", "Load"
_WIDTHS = {"GPU": 3, "PID": 7, "User": 8, "Memory": 8, "Load": 5}
_WIDEST = 16


def process_cells(usage: Usage, tags: Mapping[str, str]) -> dict[str, str]:
    process = usage.process
    return {
        "GPU": tags[usage.gpu],
        "PID": str(process.pid),
        "User": process.user or MISSING,
        "Memory": format_value(usage.mem_used_mib, "MiB"),
        "Load": format_value(usage.gpu_util_pct, "%"),
        "Job": process.group_name or "",
        "Command": "▸ " * process.own + process.description,
    }


@dataclass
class ProcessOrder:
    column: str = SORT_COLUMNS[0]
    filter: str = ""

    def apply(self, usages: Iterable[Usage], tags: Mapping[str, str]) -> list[Usage]:
        """`tags` names the GPUs to include, in their order."""
        places = {key: place for place, key in enumerate(tags)}
        words = self.filter.casefold().split()
        kept = [it for it in usages if it.gpu in tags and all(w in _text(it) for w in words)]
        return sorted(kept, key=lambda it: (_SORT_KEYS[self.column](it), places[it.gpu]))


def _text(usage: Usage) -> str:
    process = usage.process
    group = process.group_name or ""
    return f"{process.pid} {process.user or ''} {group} {process.description}".casefold()


def draw_process_list(frame: Frame, rect: Rect, order: ProcessOrder) -> None:
    """The selected GPU's come first, where not all fit."""
    canvas, inner = frame.canvas, rect.inside(2)
    if inner.is_empty:
        return
    canvas.box(rect)
    frame.targets.append(Target(rect, "action", "processes"))
    tags = {gpu.key: gpu.tag for gpu in frame.gpus}
    usages = _usages(frame)
    listed = order.apply(usages or (), tags)
    if len(listed) > inner.height and frame.gpu:
        own = frame.gpu.key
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
        canvas.text(inner.x, inner.y, _why_empty(frame, usages), "muted", inner.right)
    more = len(listed) - len(rows)
    notes = [f"filter: {order.filter}"] * bool(order.filter) + [f"{more} more"] * bool(more)
    if note := ", ".join(notes):
        key = frame.state.keymap.name("processes")
        canvas.text(inner.x, rect.bottom - 1, f" {note} ({key}) ", "muted", inner.right)


def _usages(frame: Frame) -> tuple[Usage, ...] | None:
    if frame.row is None:
        return None
    return frame.timeline.processes.at(float(frame.timeline.times[frame.row]))


def _why_empty(frame: Frame, usages: tuple[Usage, ...] | None) -> str:
    if frame.gpu and (reason := frame.gpu.missing.get("processes")):
        return f"Processes are unavailable: {reason}"
    if usages is None:
        return "No process list was taken at this time"
    if usages:
        return "No process matches"
    sees_all = all(gpu.is_nvidia for gpu in frame.gpus)
    return f"No process {'' if sees_all else 'that this user may see '}is using a GPU"
