"""What the inspector says of the kernels at the cursor, or in the selection."""

import numpy as np

from gputui.analysis.kernel_names import short_name
from gputui.analysis.kernel_range import allocated
from gputui.analysis.kernel_steps import NOBODY, Steps, occupation
from gputui.analysis.kernel_windows import to_ns
from gputui.model.kernel_track import Track
from gputui.model.kernels import NO_SIZE, Work
from gputui.reports.kernel_tables import COLUMNS, describe_kernels, format_percent, format_shape
from gputui.tui.drawing.canvas import Run
from gputui.tui.panels.kernel_lanes import marks
from gputui.tui.panels.scene import Ruler, Scene
from gputui.units import format_bytes, format_ns

_MOST_LAUNCHES = 3


def notes_at(scene: Scene, ruler: Ruler, moment: float) -> list[Run]:
    """Of the selected GPU, or else the first device, in the cursor's cell."""
    kernels, notes = scene.kernels, []
    x = ruler.x_of(moment)
    start, end = to_ns(ruler.time_at(x)), to_ns(ruler.time_at(x + 1))
    own = [it for it in kernels.devices if it.gpu is scene.gpu or not it.gpu] or kernels.devices
    for device, work, track in kernels.tracks(Work.KERNEL, Work.COPY, Work.MEMORY):
        if device != own[0]:
            continue
        if work is not Work.MEMORY:
            notes += _in_cell(scene, work, track, start, end)
        elif rows := track.starting(0, end).stop:
            held = format_bytes(int(allocated(kernels.log, track)[rows - 1]))
            notes.append((f"{held} allocated", "framebuffer"))
    return notes or [("No kernel runs here", "muted")]


def notes_over(scene: Scene) -> list[Run]:
    kernels = scene.kernels
    return [(part, "text") for part in describe_kernels(kernels).split(", ")] + [
        (f"{COLUMNS['share'].text(kernels, it)} {short_name(it.name)}", marks(scene).ink(*it[:2]))
        for it in kernels.totals(Work.KERNEL)[:_MOST_LAUNCHES]
    ]


def _in_cell(scene: Scene, work: Work, track: Track, start: int, end: int) -> list[Run]:
    log, before, inside = scene.kernels.log, track.running(start), track.starting(start, end)
    if (count := len(before) + inside.stop - inside.start) <= _MOST_LAUNCHES:
        rows = [*before.tolist(), *range(inside.start, inside.stop)]
        return [note for row in rows for note in _launch(scene, track, row, alone=count == 1)]
    (busy,), (name,) = occupation(log, track, Steps(np.array([start]), np.array([end])))
    noun = "kernels" if work is Work.KERNEL else "copies"
    notes = [(f"{count:,} {noun} here, busy {format_percent(100 * busy)}", "text")]
    if name != NOBODY:
        mostly = log.names[name]
        notes.append((f"mostly {short_name(mostly)}", marks(scene).ink(mostly, work)))
    return notes


def _launch(scene: Scene, track: Track, row: int, *, alone: bool) -> list[Run]:
    which, starts, ends, sizes = track.rows
    name, _, work, stream, pid, grid, block = scene.kernels.log.operations[which[row]]
    size = NO_SIZE if sizes is None else int(sizes[row])
    facts = [f"{format_ns(ends[row] - starts[row])} from {scene.time_text(starts[row] / 1e9, 6)}"]
    if size != NO_SIZE:
        facts[0] = f"{format_bytes(size)} in {facts[0]}"
    if alone:
        shapes = (f"{n} {format_shape(it)}" for n, it in (("grid", grid), ("block", block)) if it)
        ids = (f"{n} {it}" for n, it in (("stream", stream), ("process", pid)) if it is not None)
        facts += ", ".join(shapes), ", ".join(ids)
    title = short_name(name), f"{marks(scene).ink(name, work)}.bold"
    return [title, *((f"  {fact}", "text") for fact in facts if fact)]
