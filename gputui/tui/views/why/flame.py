"""The flame graph: where its boxes lie, which is chosen, and how they are drawn.

It hangs downwards. Each sort of thread has its own, whose width is all of that sort's time.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from gputui.analysis.call_trees import Call, short_name
from gputui.analysis.causes.frameworks import name_of
from gputui.model import stacks
from gputui.tui.drawing.canvas import Rect, Run, run_width
from gputui.tui.widgets.frame import Frame, Target

_SOURCE_FROM = 16
"""Cells."""
Path = tuple[object, ...]
"""A root's name, and the keys of the calls below it."""
Marks = Mapping[tuple[str, int], int]
"""The numbers of the causes, by file and line."""


class Box(NamedTuple):
    path: Path
    call: Call
    share: float
    """Of its root."""
    row: int
    x: int
    width: int


class Flame:
    """Its state goes by paths, which outlast a new tree."""

    def __init__(self) -> None:
        self.chosen: Path | None = None
        self.zoomed: Path = ()
        self.boxes: list[Box] = []
        self._first_row = 0

    def lay_out(self, roots: Sequence[Call], marks: Marks, width: int) -> None:
        self._given, self.marks, self.boxes = (roots, marks, width), marks, []
        for root in roots:
            row = max((box.row + 1 for box in self.boxes), default=0)
            self.boxes += self._below(Box((root.name,), root, 1.0, row, 0, width))

    @property
    def rows(self) -> int:
        return max((box.row + 1 for box in self.boxes), default=0)

    @property
    def roomy_rows(self) -> int:
        """With a second row for lines of source, and a blank one between graphs."""
        return self.rows + len(self._rows_with_source()) + max(0, len(self._given[0]) - 1)

    @property
    def current(self) -> Box:
        """Until one is chosen, the first cause's line, or else the user's costliest."""
        if chosen := self.chosen:
            around = [box for box in self.boxes if box.path == chosen[: len(box.path)]]
            return around[-1] if around else self.boxes[0]
        if marked := [box for box in self.boxes if self.number_of(box)]:
            return min(marked, key=lambda box: (self.number_of(box), -box.share))
        own = [box for box in self.boxes if box.call.is_own and box.x == 0]
        return next((box for box in reversed(own) if box.path[0] == own[0].path[0]), self.boxes[0])

    def number_of(self, box: Box) -> int:
        return self.marks.get(box.call.frame[:2], 0) if box.call.frame else 0

    def move_down(self) -> None:
        """To the costliest callee, or else to the next graph."""
        here = self.current
        later = self.boxes[self.boxes.index(here) + 1 :]
        below = (box for box in later if box.path[:-1] in (here.path, ()))
        self.chosen = next(below, here).path

    def move_up(self) -> None:
        here = self.current
        above = [box for box in self.boxes if box.row < here.row and not box.path[1:]]
        self.chosen = here.path[:-1] or (above[-1] if above else here).path

    def move_across(self, step: int) -> None:
        here = self.current
        row = [box for box in self.boxes if box.row == here.row]
        self.chosen = row[min(max(row.index(here) + step, 0), len(row) - 1)].path

    def zoom(self, path: Path) -> None:
        self.chosen, self.zoomed = self.current.path, path if path[1:] else ()
        self.lay_out(*self._given)

    def draw(self, frame: Frame, rect: Rect) -> None:
        here, is_roomy = self.current, rect.height >= self.roomy_rows
        tall = self._rows_with_source() if is_roomy else set()
        self._scroll_to(here, rect.height)
        y, row = rect.y, self._first_row
        while y < rect.bottom and row < self.rows:
            boxes = [(n, box) for n, box in enumerate(self.boxes) if box.row == row]
            is_root = not boxes[0][1].path[1:]
            y += is_root and is_roomy and row > 0
            for place, box in boxes:
                cells = Rect(rect.x + box.x, y, box.width, 1 + (row in tall))
                frame.targets.append(Target(cells, "why_box", str(place)))
                draw = _draw_root if is_root else _draw_call
                draw(frame, cells, box, self.number_of(box), is_chosen=box is here)
            y, row = y + 1 + (row in tall), row + 1

    def out_of_sight(self, height: int) -> list[Run]:
        """The nearest graphs above and below what was drawn."""
        roots, stop = [box for box in self.boxes if not box.path[1:]], self._first_row + height
        above = [f"↑ {box.call.name}" for box in roots if box.row < self._first_row]
        below = [f"↓ {box.call.name}" for box in roots if box.row >= stop]
        below = below or ["↓ more"] * (self.rows > stop)
        return [(f" {text} ", "accent") for text in above[-1:] + below[:1]]

    def _rows_with_source(self) -> set[int]:
        quoted = (it for it in self.boxes if it.call.frame and it.call.frame.source)
        return {box.row for box in quoted if box.call.is_own and box.width >= _SOURCE_FROM}

    def _scroll_to(self, here: Box, height: int) -> None:
        """A graph is shown from its top, unless the chosen box lies too deep for that."""
        top = here.row + 1 - len(here.path)
        stop = max(box.row for box in self.boxes if box.path[0] == here.path[0]) + 1
        if self.rows <= height:
            self._first_row = 0
        elif not (self._first_row <= top and stop <= self._first_row + height):
            self._first_row = max(top, here.row + 1 - height)

    def _below(self, box: Box) -> Iterator[Box]:
        """Each before its callees, the costliest first. Those under half a cell are left out."""
        yield box
        depth, call = len(box.path), box.call
        callees = sorted(call.callees.items(), key=lambda it: -it[1].seconds)
        whole, before = call.seconds, 0.0
        leads_on = self.zoomed[:depth] == box.path and self.zoomed[depth:]
        if leads_on and (wanted := call.callees.get(leads_on[0])):
            callees, whole = [(leads_on[0], wanted)], wanted.seconds
        for key, callee in callees:
            left, before = round(box.width * before / whole), before + callee.seconds
            if width := round(box.width * before / whole) - left:
                share = box.share * callee.seconds / call.seconds
                path = (*box.path, key)
                yield from self._below(Box(path, callee, share, box.row + 1, box.x + left, width))


def details(box: Box) -> list[Run]:
    """Of the chosen box, which may be too narrow to say anything."""
    call, frame = box.call, box.call.frame
    running = (f"{call.running / call.seconds:.0%} on a CPU  ", "muted")
    if frame is None:
        return [(f"{call.name}  ", "text.bold"), running]
    return [
        (f"{box.share:.0%} ", "text.bold"),
        (_place(frame, is_own=call.is_own), "accent.bold" if call.is_own else "text"),
        (f" in {short_name(frame)}  ", "accent" if call.is_own else "text"),
        running,
        ((frame.source or "") * call.is_own, "text"),
    ]


def _place(frame: stacks.Frame, *, is_own: bool) -> str:
    if is_own:
        return f"{PureWindowsPath(frame.file).name}:{frame.line}"
    return name_of(frame).rpartition(":")[0]


def _draw_root(frame: Frame, rect: Rect, box: Box, _: int, *, is_chosen: bool) -> None:
    canvas, call = frame.canvas, box.call
    ink = "background.bold" if is_chosen else "text.bold"
    end = canvas.text(rect.x, rect.y, f"{call.name} ", ink, rect.right)
    canvas.tint(Rect(rect.x, rect.y, (end - rect.x - 1) * is_chosen, 1), "text")
    running = f" {call.running / call.seconds:.0%} on a CPU "
    end = canvas.text(end, rect.y, running, "muted", rect.right)
    canvas.glyphs(end, rect.y, "─" * (rect.right - end), "border")


def _draw_call(frame: Frame, rect: Rect, box: Box, cause: int, *, is_chosen: bool) -> None:
    canvas, call = frame.canvas, box.call
    role = "warning" if cause else "accent" if call.is_own else "muted"
    # Neighbours differ a little, so that each reads as one piece.
    paper = f"{role}.{(16 if role == 'muted' else 34) + 6 * (box.row % 2)}"
    ink, second = ("text.bold", "text") if call.is_own else ("text", "muted")
    if is_chosen:
        paper, ink, second = role.replace("muted", "text"), "background.bold", "background"
    canvas.tint(rect, paper)
    share = f" {box.share:.0%}"
    name: list[Run] = [(f"{cause}. " * bool(cause) + call.name, ink)]
    source = ""
    if call.frame:
        source = (call.frame.source or "") if call.is_own else _place(call.frame, is_own=False)
    name += [(share, second)] * (run_width(name) + len(share) < rect.width)
    has_room = rect.height == 1 and call.is_own and run_width(name) + _SOURCE_FROM < rect.width
    lines = [name + [(f"  {source}", second)] * bool(has_room), [(source, second)]]
    for y, line in zip(range(rect.y, rect.bottom), lines, strict=False):
        # In its paper's colour, the rule shows only where papers are left out.
        canvas.glyphs(rect.x, y, ("─" if y == rect.y else " ") * rect.width, paper)
        canvas.glyphs(rect.x, y, "▏", "background" if is_chosen else role)
        if rect.width > 3 and (end := canvas.runs(rect.x + 1, y, line, rect.right)) < rect.right:
            canvas.glyphs(end, y, " ", paper)
