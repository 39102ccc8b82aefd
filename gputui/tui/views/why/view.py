"""The view's actions and gestures. The modules that work out and draw it load on first use."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from gputui.analysis.jobs import JobState, jobs_at
from gputui.errors import GputuiError
from gputui.model.timeline import Span, Timeline
from gputui.tui.actions import Action, Groups, Keymap
from gputui.tui.documents.live import Live
from gputui.tui.drawing.canvas import Rect
from gputui.tui.state import ScreenState
from gputui.tui.ui import WHEEL_ROWS, Gestures, Handler, Pointer, after, in_background
from gputui.tui.views.base import View
from gputui.tui.views.jobs.listing import FOCUSED, JobTree, listing_of
from gputui.tui.widgets.frame import Frame

if TYPE_CHECKING:
    from gputui.tui.views.why.answer import Question
    from gputui.tui.views.why.flame import Flame
    from gputui.tui.views.why.layout import Page

LOOK_S = 10.0
_FEWEST_SAMPLES = 5
_OWN: Groups = {
    "Why a job is slow": (
        Action("why_again", "r", "Look at the running job again", "look again"),
        Action("why_job", "j", "The next job", "next job"),
        Action("why_up", "up", "To the caller", "move", ("why_down", "To the caller, a callee")),
        Action("why_down", "down", "To the costliest callee, or the next threads"),
        Action("why_left", "left", "To the box on the left", "move", ("why_right", "Left, right")),
        Action("why_right", "right", "To the box on the right"),
        Action("why_zoom", "enter", "Zoom to the box, or out again", "zoom"),
        Action("why_frames", "f", "Every frame and thread, or fold libraries", "all frames"),
        Action("why_parts", "z", "Show both, the flame graph, or the text", "layout"),
        Action("why_page_up", "pageup", "Scroll the text up"),
        Action("why_page_down", "pagedown", "Scroll the text down"),
        Action("why_earlier", "[", "Move the cursor back", "cursor", ("why_later", "The cursor")),
        Action("why_later", "]", "Move the cursor on"),
        Action("why_back", "escape", "Zoom out; clear the cursor; leave", "back"),
    )
}
_KEPT = {
    *("explain", "pause", "zoom_in", "zoom_out", "zoom_all", "select_left", "select_right"),
    *("go_start", "go_end", "go_to", "slower", "faster", "axis", "dark", "theme", "save", "export"),
    *("record", "add_label", "dismiss", "help", "palette", "repaint", "suspend", "quit"),
}
_READING = [
    ("Width", "The share of those threads' time, whether the GPU waited or not"),
    ("Down", "What it calls. A library is its first function, and the one that ran"),
    ("on a CPU", "Running. A thread that waits for the GPU spins, and counts"),
    ("click", "Choose a box; on the load, put the cursor there"),
    ("double click", "Zoom to a box"),
    ("drag", "On the load, select the range to explain"),
]


class WhyView(View):
    name = "why"
    keys: ClassVar = {
        "Why": (Action("explain", "W", "Why the job is slow: causes, flame graph, verdict", "why"),)
    }

    _page: "Page"

    def __init__(self, jobs: JobTree) -> None:
        self._jobs = jobs
        self._is_working = False
        self._asked: object = None
        """What the answer on the page, or the one on its way, is for."""
        self._looked: Span | None = None
        self._stop_looking: Callable[[], None] | None = None

    def open(self, state: ScreenState) -> None:
        super().open(state)
        self._keymap: Keymap | None = None
        self._copy: tuple[object, Timeline] | None = None
        self._end_look()

    def reset(self) -> None:
        if self.state.opened == self.name:
            self._leave()

    @property
    def keymap(self) -> Keymap:
        self._keymap = self._keymap or self.state.keymap.with_own(_OWN, _KEPT)
        return self._keymap

    def update(self) -> None:
        page, looked = self._page, self._looked
        page.status = ""
        if looked and self.state.viewport.following and (left := looked.end - self._edge) > 0:
            page.status = f"taking stacks, {left:.0f} s to go"
        page.note = self._note()
        if not self._is_working and self._asked != (self._question, self.state.timeline):
            self._is_working = True
            self.ui.attempt(self._work_out)

    def draw(self, frame: Frame, rect: Rect) -> None:
        from gputui.tui.views.why.layout import draw_page

        draw_page(frame, rect, self._page, self.keymap)

    def hints(self, frame: Frame) -> dict[str, str]:
        page, hints = self._page, {"why_back": ""}
        if isinstance(self.state.document, Live):
            hints |= {"why_again": ""} | (
                {} if self.state.viewport.following else {"pause": "follow"}
            )
        if page.has_flame:
            hints |= {"why_up": "", "why_zoom": ""}
            hints["why_frames"] = "fold" * self._whole_stacks
        hints |= {"why_parts": ""} if page.answer and page.answer.trees.roots else {}
        hints |= {"why_job": ""} if len(listing_of(frame).jobs or ()) > 1 else {}
        return hints | {"why_earlier": "", "select_left": "select", "zoom_in": "time", "save": ""}

    def actions(self) -> dict[str, Handler]:
        if self.state.opened != self.name:
            return {"explain": self._enter}
        page, shared = self._page, self.controls.actions
        actions: dict[str, Handler] = {
            "explain": self._leave,
            "why_back": self._back,
            "why_again": self._look_again,
            "why_job": self._next_job,
            "why_up": partial(self._scroll, -1),
            "why_down": partial(self._scroll, 1),
            "why_left": shared["cursor_left"],
            "why_right": shared["cursor_right"],
            "why_zoom": self._zoom,
            "why_frames": self._toggle_frames,
            "why_parts": self._next_parts,
            "why_page_up": partial(self._scroll, -page.text_rows),
            "why_page_down": partial(self._scroll, page.text_rows),
            "why_earlier": shared["cursor_left"],
            "why_later": shared["cursor_right"],
            "help": partial(self.show_keys, "The flame graph", _READING),
            "palette": self.choose_command,
        }
        if page.has_flame:
            actions["why_up"] = lambda: self._flame().move_up()
            actions["why_down"] = lambda: self._flame().move_down()
            actions["why_left"] = lambda: self._flame().move_across(-1)
            actions["why_right"] = lambda: self._flame().move_across(1)
        return actions

    def gestures(self) -> dict[str, Gestures]:
        navigation = self.controls.navigation
        flame = Gestures(wheel=self._wheel)
        return {
            "why_text": Gestures(wheel=lambda it: self._scroll(WHEEL_ROWS * it.steps)),
            "why_time": Gestures(navigation.point_at, drag=navigation.drag_selection),
            "why_flame": flame,
            "why_box": flame._replace(click=self._click_box, double_click=lambda _: self._zoom()),
        }

    @property
    def _edge(self) -> float:
        return self.state.timeline.span.end

    @property
    def _span(self) -> Span:
        """The selection, the time around the cursor, the look, the latest, or all in view."""
        viewport, timeline = self.state.viewport, self.state.timeline
        if viewport.selection:
            return viewport.selection
        (start, end), width = timeline.span, max(LOOK_S, _FEWEST_SAMPLES * timeline.interval)
        if (cursor := viewport.cursor) is not None:
            cursor = min(max(cursor, start), end)
            return Span(max(start, cursor - width / 2), min(end, cursor + width / 2))
        if self._looked and start <= self._looked.start <= end:
            end = min(self._looked.end, end)
            return Span(min(self._looked.start, end - timeline.interval), end)
        if viewport.following:
            end = self.state.visible.end // timeline.interval * timeline.interval
            return Span(end - width, end)
        return self.state.visible

    @property
    def _question(self) -> "Question":
        from gputui.tui.views.why.answer import Question

        state = self.state
        gpu = state.gpu.key if state.gpu else None
        is_chosen = state.viewport.cursor is not None or bool(self._looked)
        return Question(self._span, is_chosen, gpu, self._job, state.only, self._whole_stacks)

    async def _work_out(self) -> None:
        """On a copy and off the screen's thread, since a long range takes a while."""
        from gputui.tui.views.why.answer import answer

        page, question, timeline = self._page, self._question, self.state.timeline
        self._asked = question, timeline
        if not self._copy or self._copy[0] != (timeline, timeline.extent):
            self._copy = (timeline, timeline.extent), timeline.frozen()
        try:
            page.answer = await in_background(partial(answer, self._copy[1], question))
        finally:
            self._is_working = False

    def _note(self) -> str:
        answer = self._page.answer
        if not (answer and answer.job) or answer.trees.roots or answer.trees.problems:
            return ""
        how = "`gputui record --stacks` and `gputui why -o FILE` keep them"
        if isinstance(self.state.document, Live):
            how = f"{self.keymap.name('why_again')} takes some now"
        return f"Which lines it runs: this range has no stacks of it. {how}."

    def _enter(self) -> None:
        from gputui.tui.views.why.layout import Page

        state = self.state
        state.require_samples()
        row = self._jobs.chosen if state.opened == FOCUSED else None
        self._job = row.state.job.id if row else None
        self._page = Page()
        self._asked = None
        self._whole_stacks = False
        self._opened_before, state.opened = state.opened, self.name
        self._cursor_before = state.viewport.cursor
        self._look()

    def _leave(self) -> None:
        self._end_look()
        self._copy, self.state.opened = None, self._opened_before

    def _back(self) -> None:
        viewport = self.state.viewport
        if self._page.has_flame and self._page.flame.zoomed:
            self._flame().zoom(())
        elif viewport.cursor not in (None, self._cursor_before):
            viewport.cursor = viewport.anchor = None
        else:
            self._leave()

    def _look(self) -> JobState | None:
        """At the job that runs now, if the screen follows it."""
        from gputui.tui.views.why.answer import job_among

        self._end_look()
        state, live = self.state, self.state.document
        if not (isinstance(live, Live) and state.viewport.following):
            return None
        jobs = jobs_at(state.timeline, self._edge, state.only) or ()
        if not (job := job_among(jobs, self._job, self._question.gpu)) or not job.members:
            return None
        pid = job.main_process.pid
        host = list(live.recording.links).index(state.host) if live.recording.is_remote else 0
        live.feed.sampler.take_stacks(pid, LOOK_S + state.timeline.interval, host)
        self._stop_looking = partial(live.feed.sampler.take_stacks, pid, 0, host)
        self._job, self._looked = job.job.id, Span(self._edge, self._edge + LOOK_S)
        return job

    def _end_look(self) -> None:
        if self._stop_looking:
            self._stop_looking()
        self._looked = self._stop_looking = None

    def _look_again(self) -> None:
        if not isinstance(self.state.document, Live):
            raise GputuiError("This is a file; `gputui record --stacks` keeps stacks in one")
        self.state.follow()
        if not self._look():
            raise GputuiError("No job runs on this GPU now")

    def _next_job(self) -> None:
        listed = listing_of(Frame(self.state, 0, 0, colourless=False)).jobs or ()
        if not (jobs := {it.job.id: it for it in listed if it.gpus}):
            raise GputuiError("There is no job here")
        shown = self._page.answer and self._page.answer.job
        self._job = after(list(jobs), self._job or (shown.job.id if shown else ""))
        self.state.selected = jobs[self._job].gpus[0]
        self._page = type(self._page)(parts=self._page.parts)
        self._asked = None
        self._look()

    def _flame(self) -> "Flame":
        """Typed keys may have outrun the screen."""
        return self._page.lay_out(self.ui.frame.canvas.area.width)

    def _zoom(self) -> None:
        if self._page.has_flame:
            path = (flame := self._flame()).current.path
            flame.zoom(() if path == flame.zoomed else path)

    def _toggle_frames(self) -> None:
        self._whole_stacks ^= True
        self._page.flame.chosen, self._page.flame.zoomed = None, ()

    def _next_parts(self) -> None:
        from gputui.tui.views.why.layout import PARTS

        self._page.parts = after(PARTS, self._page.parts)

    def _scroll(self, rows: int) -> None:
        self._page.scrolled = max(0, self._page.scrolled + rows)

    def _click_box(self, pointer: Pointer) -> None:
        flame, place = self._page.flame, int(pointer.target.id or 0)
        flame.chosen = next((box.path for box in flame.boxes[place:]), None)

    def _wheel(self, pointer: Pointer) -> None:
        names = ("why_left", "why_right") if pointer.is_sideways else ("why_up", "why_down")
        self.ui.do(names[pointer.steps > 0])
