"""The screen while the list of jobs has the keys: its actions, gestures and key bar."""

from functools import partial
from typing import ClassVar

from gputui.errors import GputuiError
from gputui.model.processes import Process
from gputui.tui.actions import Action, Groups, Keymap
from gputui.tui.documents.live import Live
from gputui.tui.drawing.canvas import Rect
from gputui.tui.state import ScreenState
from gputui.tui.ui import WHEEL_ROWS, Gestures, Handler, Pointer, after, in_background
from gputui.tui.views.base import View
from gputui.tui.views.jobs.listing import FOCUSED, listing_of
from gputui.tui.views.jobs.rows import Row, job_row
from gputui.tui.views.jobs.table import JobList
from gputui.tui.widgets.frame import Frame

_SIDEWAYS, _ARROW_CELLS = 16, 4
_FAR = 1 << 30
_ON_BOTH = (
    Action("job_above", "up", "Choose the row above", "choose", ("job_below", "Choose a row")),
    Action("job_below", "down", "Choose the row below"),
    Action("job_signal", "k", "Kill, or send any signal to, the row or the tagged", "signal"),
    Action("job_tag", "t", "Tag the row, or untag it", "tag"),
    Action("job_untag", "U", "Untag all", "untag"),
    Action("job_sort", "s", "Sort by the next column", "sort"),
    Action("job_reverse", "r", "Reverse the order", "reverse"),
    Action("job_environment", "e", "The process's environment", "environment"),
    Action("job_facts", "c", "The whole command, and the other facts", "command"),
)
_ON_LIST: Groups = {
    "While the list of jobs has the keys": (
        *_ON_BOTH,
        Action("job_enter", "enter", "The row's page: graphs and facts", "graphs"),
        Action(
            "job_left",
            "left",
            "Scroll back, or close the tree",
            "tree",
            ("job_right", "Close or open a tree; scroll a long command"),
        ),
        Action("job_right", "right", "Open the tree, or scroll a long command"),
        Action("job_trees", "*", "Open or close every job's tree", "all trees"),
        Action("job_filter", "/", "Filter by user, PID, job, command or GPU", "filter"),
        Action("job_page_up", "pageup", "A page up", pair=("job_page_down", "A page up, down")),
        Action("job_page_down", "pagedown", "A page down"),
        Action("job_first", "home", "The first row", pair=("job_last", "The first, the last row")),
        Action("job_last", "end", "The last row"),
        Action("job_back", "escape", "Give the keys back to the GPUs", "leave"),
    )
}
_ON_PAGE: Groups = {
    "On a job's page": (
        *_ON_BOTH,
        Action("job_enter", "enter", "Unfold alike processes, or fold them", "unfold"),
        Action("job_back", "escape", "Back to the list", "back"),
    )
}
_MEANINGS = [
    ("Type", "C computes, G draws"),
    ("Load", "The share of time that its kernels ran, as a mean of its GPUs"),
    ("Mem BW", "The share of time that it read or wrote GPU memory"),
    ("Enc, Dec", "Its load on the video encoder and decoder"),
    ("CPU", "100% is one core"),
    ("RAM", "Resident. A job counts what its workers share once"),
    ("State", "Blocked is waiting for a disk, a network file or a driver"),
]
_KEPT_ON_PAGE = {
    *("pause", "zoom_in", "zoom_out", "zoom_all", "cursor_left", "cursor_right", "select_left"),
    *("select_right", "page_back", "page_on", "go_start", "go_end", "go_to", "slower", "faster"),
    *("axis", "dark", "theme", "save", "export", "record", "add_label", "processes", "dismiss"),
    *("explain", "help", "palette", "repaint", "suspend", "quit"),
}
_ALSO_ON_LIST = {"info", "histograms", "legend", "weight", "labels", "open", "undo"}
_TAKEN_ON_LIST = {"cursor_left", "cursor_right", "page_back", "page_on", "go_start", "go_end"}


class JobsView(View):
    """It draws the view that holds the list, or else one job's page."""

    name = FOCUSED
    keys: ClassVar = {
        "Jobs": (
            Action(
                "processes", "P", "Jobs and processes: tree, sort, filter, graphs, kill", "jobs"
            ),
        )
    }

    def __init__(self, jobs: JobList, holder: View) -> None:
        self.jobs, self._holder = jobs, holder

    def open(self, state: ScreenState) -> None:
        super().open(state)
        self.reset()
        self._opened_before: str | None = None
        self._keymaps: dict[bool, Keymap] = {}

    def reset(self) -> None:
        self.jobs.reset()
        if self.state.opened == self.name:
            self.state.opened = None

    @property
    def keymap(self) -> Keymap:
        """The letters of the graph's lines do nothing here, since some of them are the list's."""
        if (on_page := self._is_on_page) not in self._keymaps:
            on_list = (_KEPT_ON_PAGE | _ALSO_ON_LIST) - _TAKEN_ON_LIST
            own, kept = (_ON_PAGE, _KEPT_ON_PAGE) if on_page else (_ON_LIST, on_list)
            self._keymaps[on_page] = self.state.keymap.with_own(own, kept)
        return self._keymaps[on_page]

    def update(self) -> None:
        self._holder.update()

    def draw(self, frame: Frame, rect: Rect) -> None:
        if self._is_on_page:
            from gputui.tui.views.jobs.page import draw_page

            draw_page(frame, rect, self.jobs)
        else:
            self._holder.draw(frame, rect)

    def hints(self, frame: Frame) -> dict[str, str]:
        self._rows(frame)
        jobs, row = self.jobs, self.jobs.chosen
        hints = {"job_back": "", "explain": ""}
        if self._is_on_page:
            hints["job_above"] = "process"
            hints |= {"pause": "follow"} if self._is_paused else {}
            hints |= {"job_enter": "fold" * jobs.is_open(row)} if row and row.is_fold else {}
            hints["cursor_left"] = ""
        else:
            scrolls = jobs.scrolled or (row and row.is_job and not row.opens)
            hints |= {"job_left": "scroll" if scrolls else "", "job_enter": ""}
        if not self._refusal:
            hints["job_signal"] = "signal tagged" * bool(jobs.tagged)
        tagging = ["job_tag", *["job_untag"] * bool(jobs.tagged)] * (not self._refusal)
        if self._is_on_page:
            rest = ["job_environment", "job_facts", "zoom_in", *tagging, "job_sort"]
        else:
            rest = [
                "job_sort",
                "job_filter",
                *tagging,
                "job_above",
                "job_reverse",
                "job_environment",
            ]
            rest += ["job_facts", "job_trees"]
        return hints | dict.fromkeys(rest, "")

    def actions(self) -> dict[str, Handler]:
        if not self._has_keys:
            return {"processes": self._take_keys}
        return {
            "processes": self._leave,
            "job_above": partial(self._move, -1),
            "job_below": partial(self._move, 1),
            "job_page_up": partial(self._move, -self.jobs.page_rows),
            "job_page_down": partial(self._move, self.jobs.page_rows),
            "job_first": partial(self._move, -_FAR),
            "job_last": partial(self._move, _FAR),
            "job_left": self._left,
            "job_right": self._right,
            "job_trees": self._toggle_trees,
            "job_enter": self._enter,
            "job_back": self._back,
            "job_tag": self._tag,
            "job_untag": self.jobs.tagged.clear,
            "job_sort": self._sort_by_next,
            "job_reverse": self._reverse,
            "job_filter": self._filter,
            "job_signal": self._signal,
            "job_environment": self._environment,
            "job_facts": self._facts,
            "help": partial(self.show_keys, "Columns", _MEANINGS),
            "palette": self.choose_command,
        }

    def gestures(self) -> dict[str, Gestures]:
        table, navigation = Gestures(wheel=self._wheel), self.controls.navigation
        return {
            "job_list": table,
            "job_column": table._replace(click=self._click_column, double_click=self._click_column),
            "job": table._replace(click=self._click_row, double_click=self._double_click),
            "job_graph": Gestures(navigation.point_at, drag=navigation.drag_selection),
        }

    @property
    def _has_keys(self) -> bool:
        return self.state.opened == self.name

    @property
    def _is_on_page(self) -> bool:
        return self.jobs.only_job is not None

    @property
    def _is_paused(self) -> bool:
        return isinstance(self.state.document, Live) and not self.state.viewport.following

    @property
    def _elsewhere(self) -> str | None:
        """Whose the processes are, if they are not this machine's now."""
        if not isinstance(document := self.state.document, Live):
            return "a file"
        return "another host" if document.recording.is_remote else None

    @property
    def _refusal(self) -> str | None:
        if self._elsewhere:
            return f"The processes of {self._elsewhere} cannot be signalled"
        return "gputui was started with --read-only" if self.ui.read_only else None

    def _now(self) -> Frame:
        """Typed keys may have outrun the screen."""
        return Frame(self.state, 0, 0, colourless=False)

    def _rows(self, frame: Frame | None = None) -> list[Row]:
        """With one of them chosen, if there are any."""
        rows = self.jobs.rows(frame or self._now())
        if rows and self.jobs.chosen is None:
            self.jobs.chosen = rows[0]
            return self._rows(frame)
        return rows

    def _current(self) -> Row:
        if not self._rows() or not self.jobs.chosen:
            raise GputuiError("There is no job here")
        return self.jobs.chosen

    def _take_keys(self) -> None:
        """At the selected GPU's job."""
        if self._has_keys:
            return
        self.state.require_samples()
        self.jobs.let_go()
        self._opened_before, self.state.opened = self.state.opened, self.name
        if rows := self.jobs.rows(frame := self._now()):
            gpu = frame.gpu and frame.gpu.key
            self._choose(next((it for it in rows if gpu in it.gpus), rows[0]))

    def _leave(self) -> None:
        self.jobs.let_go()
        self.state.opened = self._opened_before

    def _back(self) -> None:
        if not self._is_on_page:
            self._leave()
            return
        self.jobs.only_job = None
        self.jobs.changed()
        if row := self.jobs.chosen:
            keys = {it.key for it in self.jobs.rows(self._now()) if not it.is_gone}
            self._choose(row if row.key in keys else job_row(row.state))

    def _choose(self, row: Row) -> None:
        self.jobs.chosen, self.jobs.scrolled = row, 0
        gpus = row.gpus or row.state.gpus
        if gpus and self.state.selected not in gpus:
            self.state.selected = gpus[0]

    def _move(self, steps: int) -> None:
        if rows := self._rows():
            self.jobs.place = max(0, min(self.jobs.place + steps, len(rows) - 1))
            self._choose(rows[self.jobs.place])

    def _set_open(self, row: Row, is_open: bool) -> None:
        self.jobs.opened[row.key] = is_open
        self.jobs.changed()

    def _right(self) -> None:
        jobs, row = self.jobs, self._current()
        if row.opens and not jobs.is_open(row):
            self._set_open(row, True)
        else:
            jobs.scrolled += _SIDEWAYS

    def _left(self) -> None:
        jobs, row = self.jobs, self._current()
        if jobs.scrolled:
            jobs.scrolled = max(0, jobs.scrolled - _SIDEWAYS)
        elif jobs.is_open(row):
            self._set_open(row, False)
        else:
            above = reversed(self._rows()[: jobs.place + 1])
            self._choose(next((it for it in above if _holds(it, row)), row))

    def _toggle_trees(self) -> None:
        chosen = self._current()
        jobs = [row for row in self._rows() if row.is_job and row.opens]
        is_open = not all(map(self.jobs.is_open, jobs))
        for row in jobs:
            self._set_open(row, is_open)
        self._choose(chosen if is_open else job_row(chosen.state))

    def _enter(self) -> None:
        row = self._current()
        if not self._is_on_page:
            self.jobs.only_job, self.jobs.scrolled = row.state.job.id, 0
            self.jobs.changed()
        elif row.is_fold:
            self._set_open(row, not self.jobs.is_open(row))

    def _tag(self) -> None:
        if not (row := self._current()).is_gone:
            self.jobs.tagged ^= {row.key}
        self._move(1)

    def _sort(self, column: str | None) -> None:
        self.jobs.sorted_by, self.jobs.is_reversed = column, False
        self.jobs.changed(reorder=True)

    def _sort_by_next(self) -> None:
        """Also by one that has been shed, which that brings back."""
        self._sort(after([None, *listing_of(self._now()).columns], self.jobs.sorted_by))

    def _reverse(self) -> None:
        self.jobs.sorted_by = self.jobs.sorted_by or "GPU"
        self.jobs.is_reversed ^= True
        self.jobs.changed(reorder=True)

    async def _filter(self) -> None:
        from gputui.tui.views.jobs.dialogs import FilterLine

        if not await self.ui.ask(FilterLine(self.jobs.filter, self._set_filter)):
            self._set_filter("")

    def _set_filter(self, text: str) -> None:
        """Tags go, since the rows that have them may go out of sight."""
        jobs = self.jobs
        if text.strip() != jobs.filter:
            chosen, jobs.chosen, jobs.filter = jobs.chosen, None, text.strip()
            jobs.tagged.clear()
            jobs.changed()
            if rows := jobs.rows(self._now()):
                self._choose(next((it for it in rows if chosen and it.key == chosen.key), rows[0]))
            self.ui.redraw()

    async def _signal(self) -> None:
        from gputui.tui.views.jobs.dialogs import ask_and_signal

        if self._refusal:
            raise GputuiError(self._refusal)
        tagged = self.jobs.tagged
        rows = self.jobs.tagged_rows(self._now()) if tagged else [self._current()]
        if not rows or rows[0].is_gone:
            tagged.clear()
            raise GputuiError(f"{'That' if rows else 'What was tagged'} is not running any more")
        if await ask_and_signal(self.ui, rows, len(tagged)):
            self.jobs.tagged.clear()

    async def _environment(self) -> None:
        from gputui.sources.jobs import environment_of
        from gputui.tui.views.jobs.dialogs import Environment

        if self._elsewhere:
            raise GputuiError(
                f"The processes of {self._elsewhere} have no environment here: it is never stored"
                " or sent"
            )
        process = _foremost(self._current())
        # Reading it waits for as long as the process is stuck in a driver.
        found = await in_background(partial(environment_of, process))
        if isinstance(found, str):
            raise GputuiError(f"No environment of process {process.pid}: {found}")
        await self.ui.ask(Environment(process.pid, found))

    async def _facts(self) -> None:
        from gputui.reports.description import Section
        from gputui.tui.dialogs.pages import Page
        from gputui.tui.views.jobs.page import facts_of, subject

        row = self._current()
        await self.ui.ask(
            Page("Facts", [Section(f"Of {subject(row)}", facts_of(self._now(), row))])
        )

    def _wheel(self, pointer: Pointer) -> None:
        """It never takes the keys, which would give the letters other meanings unasked."""
        if not self._has_keys:
            if not pointer.is_sideways:
                self.jobs.scroll(WHEEL_ROWS * pointer.steps, self.state.selected)
        elif not pointer.is_sideways:
            self._move(WHEEL_ROWS * pointer.steps)
        else:
            self.jobs.scrolled = max(0, self.jobs.scrolled + _SIDEWAYS * pointer.steps)

    def _click_column(self, pointer: Pointer) -> None:
        if pointer.target.id == self.jobs.sorted_by:
            self._reverse()
        else:
            self._sort(pointer.target.id)

    def _click_row(self, pointer: Pointer) -> None:
        row = self.jobs.drawn[int(pointer.target.id or 0)]
        self._take_keys()
        self._choose(row)
        if row.opens and pointer.x < pointer.target.rect.x + _ARROW_CELLS:
            self._set_open(row, not self.jobs.is_open(row))

    def _double_click(self, _: Pointer) -> None:
        if self._has_keys and not self._is_on_page:
            self._enter()


def _holds(above: Row, row: Row) -> bool:
    """Whether it is the nearest that can be closed around the row."""
    return above.is_job or (above.is_fold and any(it.key == row.key for it in above.children))


def _foremost(row: Row) -> Process:
    """Of a job, the first that uses a GPU: a launcher's shell lacks what it set for the program."""
    return next((it for it in row.members if it.usages), row.members[0]).process
