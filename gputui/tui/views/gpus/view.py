"""The GPU view's state, actions and gestures."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from gputui.analysis.jobs import JobState, jobs_at
from gputui.errors import GputuiError
from gputui.model.catalogue import BUILT_IN
from gputui.tui.actions import SERIES_PREFIX, Action
from gputui.tui.documents.file import File
from gputui.tui.drawing.canvas import Rect
from gputui.tui.settings import AXES, HISTOGRAM_WIDTHS, LAYOUTS, LINE_WEIGHTS, SERIES_STATES
from gputui.tui.ui import Gestures, Handler, Pointer, after
from gputui.tui.views.base import View
from gputui.tui.views.gpus.layout import Panels, draw_gpus, draw_on_top
from gputui.tui.views.jobs.listing import listing_of
from gputui.tui.views.jobs.rows import is_mine
from gputui.tui.views.jobs.table import JobList
from gputui.tui.widgets.frame import Frame, Ruler

_WIDTH_STEP = 13
_BY_NEED = (
    *("explain", "processes", "zoom_in", "add_label", "save", "cursor_left", "histograms"),
    *("record", "view", "weight", "legend", "labels", "inspector", "zoom_all", "open", "export"),
    *("past_jobs", "dark", "info", "go_to", "palette"),
)


class GpuView(View):
    name = "gpus"
    keys: ClassVar = {
        "GPUs": (
            Action("gpu_previous", "up", "Previous GPU", "GPU", pair=("gpu_next", "Select a GPU")),
            Action("gpu_next", "down", "Next GPU"),
            Action("table", "M", "Rows and one pane, or a pane for each GPU", "panes"),
            Action("choose_gpus", "G", "Choose the GPUs to show"),
            Action("dismiss", "!", "Dismiss the faults on screen", "dismiss"),
            Action("default_view", "backspace", "The default lines and layout", "default view"),
            Action("charts", "Z", "Charts and large histograms of the selection or view", "charts"),
            Action("info", "i", "System information", "info"),
        )
    }

    def __init__(self, jobs: JobList) -> None:
        self.panels, self.jobs = Panels(), jobs
        self._before_click = False, False
        """Whether the view was following, and whether the inspector was open."""

    def reset(self) -> None:
        self.panels, self.state.preferences.view = Panels(), LAYOUTS[0]

    @property
    def is_default(self) -> bool:
        return True

    @property
    def is_retained(self) -> bool:
        panels, state = self.panels, self.state
        is_plain = not (panels.histograms or panels.inspector or state.overlay or state.opened)
        return is_plain and state.preferences.view != "resources"

    def update(self) -> None:
        """Until the user chooses a GPU, it is the first with a job of theirs, or else with any."""
        state, timeline = self.state, self.state.timeline
        if state.selected is not None or len(state.gpus) < 2 or not len(timeline):
            return
        found: Sequence[JobState] | None
        if state.viewport.following:
            found = jobs_at(timeline, state.document.edge, state.only)
        elif state.suggested is None:
            found = listing_of(Frame(state, 0, 0, colourless=False)).jobs
            state.suggested = state.gpus[0].key if not found else None
        else:
            return
        jobs = [it for it in found or () if it.gpus]
        if job := min(
            jobs, key=lambda it: (not is_mine(it.job), not it.gpu_util_pct), default=None
        ):
            state.selected = job.gpus[0] if is_mine(job.job) else None
            state.suggested = state.suggested or job.gpus[0]

    def draw(self, frame: Frame, rect: Rect) -> None:
        if not len(frame.timeline):
            is_file = isinstance(self.state.document, File)
            text = "This file holds no samples." if is_file else "Starting…"
            frame.canvas.paragraph(rect.inside(1, 0), text, "muted")
        elif not (main := draw_gpus(frame, self.panels, self.jobs, rect)).is_empty:
            draw_on_top(frame, self.panels, main)

    def hints(self, frame: Frame) -> dict[str, str]:
        urgent = self.urgent_hints(frame)
        return urgent | {id_: "" for id_ in self.usual_hints() if id_ not in urgent}

    def urgent_hints(self, frame: Frame) -> dict[str, str]:
        state, viewport, document = self.state, self.state.viewport, self.state.document
        plays = isinstance(document, File) and (
            document.playhead is not None or not document.recording.growing
        )
        hints = {"pause": "pause" if viewport.following else "play" if plays else "follow"}
        if not state.preferences.has_default_look or state.hidden_gpus:
            hints["default_view"] = ""
        hints |= {state.home: ""} if state.home else {}
        if viewport.selection:
            hints |= {"enter": "zoom in", "add_label": "label it"}
        if viewport.cursor is not None or self.panels.enlarged:
            hints["back"] = ""
        if isinstance(document, File) and state.live:
            hints["new"] = "live"
        if len(frame.timeline) and not frame.timeline.system.gpus:
            hints["demo"] = ""
        if state.live and state.live.recording.progress:
            hints["record"] = "stop"
        hints |= {"histograms_wider": ""} if self.panels.histograms else {}
        return hints | ({"slower": ""} if plays and viewport.following else {})

    def usual_hints(self) -> list[str]:
        many = ["gpu_previous", "enter", "table"] * (len(self.state.gpus) > 1)
        hints = [*_BY_NEED[:2], *many[:1], *_BY_NEED[2:9], *many[1:], *_BY_NEED[9:]]
        if isinstance(self.state.document, File):
            hints.remove("record")
        hints.insert(len(hints) if self.state.viewport.following else 4, "charts")
        return hints

    def actions(self) -> dict[str, Handler]:
        preferences, panels = self.state.preferences, self.panels
        width, room = preferences.histogram_width, self.ui.frame.canvas.area.width
        return {
            "view": partial(_cycle, preferences, "view", LAYOUTS),
            "axis": partial(_cycle, preferences, "axis", AXES),
            "weight": partial(_cycle, preferences, "line_weight", LINE_WEIGHTS),
            "legend": partial(_cycle, preferences, "legend"),
            "inspector": partial(_cycle, panels, "inspector"),
            "histograms": partial(_cycle, panels, "histograms"),
            "histograms_wider": partial(self._resize_histograms, width + _WIDTH_STEP),
            "histograms_narrower": partial(self._resize_histograms, min(width, room) - _WIDTH_STEP),
            "gpu_previous": partial(self._move_selection, -1),
            "gpu_next": partial(self._move_selection, 1),
            "table": self._toggle_table,
            "choose_gpus": self._choose_gpus,
            "dismiss": self._dismiss,
            "default_view": self._default_view,
            "charts": self._charts,
            "info": self._info,
            "enter": self._enter,
            "back": self._back,
            **{SERIES_PREFIX + id_: partial(self._cycle_series, id_) for id_ in BUILT_IN.series},
        }

    def gestures(self) -> dict[str, Gestures]:
        select, room = self.controls.navigation.drag_selection, self.ui.frame.canvas.area.width
        return {
            "gpu": Gestures(self._click_gpu, self._double_click, wheel=self._wheel_on_gpu),
            "graph": Gestures(self._click_graph, self._double_click, select),
            "history": Gestures(self._click_graph, self._double_click, select),
            "inspector": Gestures(lambda _: self._back()),
            "divider": Gestures(drag=lambda pointer: self._resize_histograms(room - pointer.x)),
        }

    def point_at(self, pointer: Pointer, moment: Callable[[Ruler, int], float]) -> object:
        """Inspect the moment that a cell stands for or, with the other button, label it."""
        state, ruler = self.state, pointer.target.ruler
        self._click_gpu(pointer)
        if ruler and not (pointer.is_secondary and state.viewport.selection):
            state.pause()
            state.viewport.place_cursor(moment(ruler, pointer.x), state.timeline)
        if pointer.is_secondary:
            return self.controls.labels.add_label()
        self.panels.inspector = True
        return None

    def _click_gpu(self, pointer: Pointer) -> None:
        self._before_click = self.state.viewport.following, self.panels.inspector
        self.state.selected = pointer.target.id or self.state.selected

    def _click_graph(self, pointer: Pointer) -> object:
        return self.point_at(pointer, self.controls.navigation.sample_in_cell)

    def _double_click(self, pointer: Pointer) -> None:
        if pointer.target.kind == "gpu" and len(self.state.gpus) > 1:
            self.panels.enlarged ^= True
            return
        was_following, self.panels.inspector = self._before_click
        if was_following:
            self.state.follow()
            self.controls.navigation.keep_playing()
        _cycle(self.state.preferences, "view", LAYOUTS)

    def _wheel_on_gpu(self, pointer: Pointer) -> None:
        if pointer.target.rect.height == 1 and not pointer.is_sideways:
            self._move_selection(pointer.steps)
        else:
            self.controls.navigation.wheel(pointer)

    def _enter(self) -> None:
        if selection := self.state.viewport.selection:
            self.state.fit(selection)
        elif len(self.state.gpus) > 1:
            self.panels.enlarged ^= True

    def _back(self) -> None:
        """One thing at a time."""
        viewport, panels = self.state.viewport, self.panels
        if viewport.cursor is not None or panels.inspector:
            viewport.cursor = viewport.anchor = None
            panels.inspector = False
        elif panels.histograms:
            panels.histograms = False
        elif panels.enlarged:
            panels.enlarged = False
        else:
            self.state.opened = self.state.home

    def _cycle_series(self, id_: str) -> None:
        state, series, styles = self.state, BUILT_IN.series[id_], self.state.preferences.series
        styles[id_] = after(SERIES_STATES, styles[id_])
        lines = [line for line in BUILT_IN.lines if line.id == id_]
        if not any(self.ui.frame.series_of(gpu, lines) for gpu in (*state.gpus, None)):
            from gputui.reports.description import why_silent

            metric, gpu = series.metrics[0], None if series.on_host else state.gpu
            text = f"{metric.name} is {styles[id_]}, but has no data"
            why = gpu and why_silent(state.timeline, gpu, metric.id)
            self.ui.say(f"{text}: {why}" if why else text)

    def _resize_histograms(self, width: int) -> None:
        width = min(width, self.ui.frame.canvas.area.width, HISTOGRAM_WIDTHS[-1])
        self.state.preferences.histogram_width = max(HISTOGRAM_WIDTHS[0], width)
        self.panels.histograms = True

    def _move_selection(self, steps: int) -> None:
        if gpu := self.state.gpu:
            gpus = self.state.gpus
            self.state.selected = gpus[(gpus.index(gpu) + steps) % len(gpus)].key

    def _toggle_table(self) -> None:
        frame = self.ui.frame
        self.panels.table = not (frame.has_table or (frame.has_rows and not frame.main_graph))
        self.panels.enlarged = False
        self.state.preferences.view = LAYOUTS[0]

    async def _choose_gpus(self) -> None:
        from gputui.tui.dialogs.basic import Checklist

        if not (gpus := self.state.timeline.system.gpus):
            raise GputuiError("There is no GPU to choose")
        names = {gpu.key: f"{gpu.tag:>2}  {gpu.name}" for gpu in gpus}
        checklist = Checklist("GPUs to show", names, names.keys() - self.state.hidden_gpus)
        if chosen := await self.ui.ask(checklist):
            self.state.hidden_gpus = names.keys() - chosen

    def _dismiss(self) -> None:
        frame = self.ui.frame
        now = self.state.viewport.cursor or frame.visible.end
        times = [it.time for it in frame.errors if self.state.dismissed < it.time <= now]
        if not times:
            raise GputuiError("There is no XID or ECC error to dismiss")
        self.state.dismissed_until[self.state.host] = max(times)

    def _default_view(self) -> None:
        self.state.preferences.restore_look()
        self.panels, self.state.hidden_gpus = Panels(), set()

    async def _charts(self) -> None:
        from gputui.tui.views.charts.screen import Charts

        self.state.require_samples()
        await self.ui.ask(Charts(self.state, self.ui))

    async def _info(self) -> None:
        from gputui.reports.description import describe_recording, describe_system
        from gputui.tui.dialogs.pages import Page

        timeline, is_file = self.state.timeline, isinstance(self.state.document, File)
        sections = [describe_recording(timeline)] * is_file + describe_system(timeline)
        await self.ui.ask(Page("System", sections))


def _cycle(owner: object, field: str, choices: Sequence[object] = (False, True)) -> None:
    setattr(owner, field, after(choices, getattr(owner, field)))
