"""The kernel view's actions and gestures. The modules that draw it load with the first trace."""

from functools import partial
from typing import TYPE_CHECKING, ClassVar

from gputui.errors import GputuiError
from gputui.model.timeline import Span
from gputui.tui.actions import Action
from gputui.tui.drawing.canvas import Rect
from gputui.tui.state import ScreenState
from gputui.tui.ui import WHEEL_ROWS, Gestures, Handler, after
from gputui.tui.views.base import View
from gputui.tui.views.gpus.view import GpuView
from gputui.tui.views.kernels.state import KernelState, Mode, modes_for
from gputui.tui.widgets.frame import Frame

if TYPE_CHECKING:
    from gputui.tui.views.kernels.trace import Trace, TraceIndex


_AROUND = 2.0
"""How many times its own length is shown on each side of a launch."""
_LEAST_SEEN = 0.02
_PRECISION_NS = 500
_DOUBLE_CLICK_ZOOM = 0.1

_WITHOUT_TIMES = ("save", "export", "open", "dark", "info", "palette")
_OF_SAMPLES = ("view", "histograms", "explain", "processes", "legend", "weight", "enter", "table")


class KernelView(View):
    """The GPU view with lanes and a table, for any timeline that has kernels."""

    name = "kernels"
    keys: ClassVar = {
        "Kernels": (
            Action("kernels", "J", "Kernels: under the graph, alone, counters, hidden", "kernels"),
            Action("sort_kernels", "j", "Sort the kernel table by its next column", "sort"),
            Action(
                "kernel_above",
                "{ shift+up",
                "Choose the kernel above",
                "choose",
                pair=("kernel_below", "Choose a kernel, which gets its own lane"),
            ),
            Action("kernel_below", "} shift+down", "Choose the kernel below"),
            Action(
                "launch_previous",
                "(",
                "Go to the previous launch",
                "launch",
                pair=("launch_next", "Go to the previous, the next launch"),
            ),
            Action("launch_next", ")", "Go to the next launch"),
        )
    }

    def __init__(self, gpus: GpuView) -> None:
        self._gpus = gpus

    def open(self, state: ScreenState) -> None:
        super().open(state)
        self.options = KernelState()
        self._index: TraceIndex | None = None
        self._scrolled_in: Frame | None = None

    @property
    def is_default(self) -> bool:
        return bool(self.state.timeline.kernels)

    def draw(self, frame: Frame, rect: Rect) -> None:
        from gputui.tui.views.kernels.layout import draw_trace

        draw_trace(self._trace_in(frame), self._gpus.panels, self._gpus.jobs, rect)

    def hints(self, frame: Frame) -> dict[str, str]:
        timeline, urgent, mode = frame.timeline, self._gpus.urgent_hints(frame), self._mode
        if not len(timeline):
            del urgent["pause"]
        if self.options.chosen and timeline.kernels.extent and not self.state.viewport.selection:
            first = {id_: word for id_, word in urgent.items() if id_ in ("pause", self.state.home)}
            urgent = first | {"enter": "longest launch", "back": ""} | urgent
        own = ["kernels"] * (len(modes_for(timeline)) > 1)
        if mode != "hidden":
            own += ["kernel_above", *["sort_kernels"] * (mode != "counters")]
            own += ["launch_previous"] * bool(timeline.kernels.extent)
        kept = [id_ for id_ in self._gpus.usual_hints() if len(timeline) or id_ not in _OF_SAMPLES]
        rest = [*kept[:2], *own, *kept[2:]] if timeline.has_times else [*own, *_WITHOUT_TIMES]
        return urgent | {id_: "" for id_ in rest if id_ not in urgent}

    def actions(self) -> dict[str, Handler]:
        actions: dict[str, Handler] = {
            "kernels": self._next_mode,
            "sort_kernels": self._next_order,
            "kernel_above": partial(self._move_choice, -1),
            "kernel_below": partial(self._move_choice, 1),
            "launch_previous": partial(self._step, -1),
            "launch_next": partial(self._step, 1),
        }
        viewport, chosen = self.state.viewport, self.options.chosen
        if chosen and self._mode != "hidden" and not viewport.selection:
            actions["enter"] = self._zoom_to_longest
        if chosen and viewport.cursor is None and not self._gpus.panels.inspector:
            actions["back"] = partial(setattr, self.options, "chosen", None)
        return actions

    def gestures(self) -> dict[str, Gestures]:
        navigation = self.controls.navigation
        table = Gestures(wheel=lambda pointer: self._scroll(WHEEL_ROWS * pointer.steps))
        return {
            "kernel_table": table,
            "kernel_order": table._replace(click=lambda it: self._sort_by(str(it.target.id))),
            "kernel_row": table._replace(
                click=lambda it: self._choose_row(int(it.target.id or 0)),
                double_click=lambda _: self._zoom_to_longest(),
            ),
            "launches": Gestures(
                lambda it: self._gpus.point_at(it, lambda ruler, x: ruler.time_at(x + 0.5)),
                lambda _: navigation.zoom(_DOUBLE_CLICK_ZOOM),
                navigation.drag_selection,
            ),
        }

    @property
    def _mode(self) -> Mode:
        return self.options.mode(self.state.timeline)

    def _trace_in(self, frame: Frame) -> "Trace":
        from gputui.tui.views.kernels.trace import Trace, TraceIndex

        def index() -> TraceIndex:
            if not (self._index and self._index.is_of(frame.timeline.kernels)):
                self._index = TraceIndex(frame.timeline.kernels)
            return self._index

        return Trace(frame, self.options, index)

    def _shown(self) -> "Trace":
        """Typed keys may have outrun the screen, so this is of the view as it is now."""
        self._require_kernels()
        if self._mode == "hidden":
            self.options.wanted_mode = "below"
        return self._trace_in(Frame(self.state, 0, 0, colourless=False))

    def _next_mode(self) -> None:
        self._require_kernels()
        self.options.wanted_mode = after(modes_for(self.state.timeline), self._mode)
        self._scroll_to(0)

    def _next_order(self) -> None:
        orders = [it for it in (*self._shown().sortable, "name") if it != "share"]
        if self._mode == "counters":  # They are always in order of time.
            self.options.wanted_mode = "alone"
        self._sort_by(after(orders, self.options.order))

    def _sort_by(self, order: str) -> None:
        self.options.order = order
        self._scroll_to(0)

    def _move_choice(self, steps: int) -> None:
        trace, chosen = self._shown(), self.options.chosen
        if trace.mode == "counters":
            self._scroll(steps)
        elif names := [(total.name, total.work) for total in trace.listed]:
            row = names.index(chosen) + steps if chosen in names else 0
            self._choose_row(min(max(row, 0), len(names) - 1))

    def _choose_row(self, row: int) -> None:
        if totals := self._shown().listed[row : row + 1]:
            self._scroll(0)
            self.options.chosen = totals[0].name, totals[0].work
            self.options.follows_choice = True

    def _scroll(self, rows: int) -> None:
        """From where the table was drawn, which its target says, unless it has moved since."""
        frame, first = self.ui.frame, self.options.first_row
        if frame is not self._scrolled_in:
            first = next(
                (int(it.id or 0) for it in frame.targets if it.kind == "kernel_table"), first
            )
        self._scroll_to(first + rows)

    def _scroll_to(self, row: int) -> None:
        self.options.first_row, self.options.follows_choice = row, False
        self._scrolled_in = self.ui.frame

    def _zoom_to_longest(self) -> None:
        """Of the chosen name's launches in view."""
        trace, found = self._shown(), []
        for track in trace.tracks():
            for choice in trace.kernels.windows.rows(track):
                _, starts, ends, _ = track.rows.taken(choice)
                if len(starts):
                    row = (ends - starts).argmax()
                    found.append((int(starts[row]), int(ends[row])))
        if not found:
            raise GputuiError("No launch of it is in view")
        self._go_to(*max(found, key=lambda launch: launch[1] - launch[0]), zoom=True)

    def _step(self, direction: int) -> None:
        """To the launch whose start is nearest to that of the one at the cursor."""
        from gputui.analysis.kernels.windows import to_ns

        trace, viewport = self._shown(), self.state.viewport
        moment = to_ns(self.state.visible[direction < 0]) - direction * _PRECISION_NS
        if viewport.cursor is not None:
            at, start = self.options.launch
            moment = start if at == viewport.cursor else to_ns(viewport.cursor)
        found = []
        for track in trace.tracks():
            _, starts, ends, _ = track.rows
            row = int(starts.searchsorted(moment + (direction > 0))) - (direction < 0)
            found += [(int(starts[row]), int(ends[row]))] if 0 <= row < len(track) else []
        if not found:
            raise GputuiError(f"No launch is {'later' if direction > 0 else 'earlier'} than this")
        self._go_to(*(min(found) if direction > 0 else max(found)), zoom=False)

    def _go_to(self, start_ns: int, end_ns: int, *, zoom: bool) -> None:
        """Without `zoom`, it zooms only at the first step, to a launch too short to be seen."""
        state, launch = self.state, Span(start_ns / 1e9, end_ns / 1e9)
        state.pause()
        middle, margin = sum(launch) / 2, _AROUND * launch.duration
        is_lost = launch.duration < _LEAST_SEEN * state.visible.duration
        if zoom or (is_lost and state.viewport.cursor is None):
            state.fit(Span(launch.start - margin, launch.end + margin))
        state.viewport.place_cursor(middle, state.timeline)
        self._gpus.panels.inspector, self.options.launch = True, (middle, start_ns)

    def _require_kernels(self) -> None:
        if not self.state.timeline.kernels:
            raise GputuiError(
                "There are no kernels here; `gputui record --kernels -- COMMAND` traces a program"
            )
