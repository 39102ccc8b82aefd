"""A canvas as Textual's strips, or as the few bytes that turn one frame into the next."""

from itertools import groupby
from operator import itemgetter

from rich.segment import Segment
from textual.strip import Strip

from gputui.tui.drawing.canvas import BACKGROUND, Canvas
from gputui.tui.drawing.palette import Palette, Pen


def strip(canvas: Canvas, y: int, palette: Palette) -> Strip:
    cells = zip(canvas.inks[y], canvas.papers[y], canvas.chars[y], strict=True)
    segments = [
        Segment("".join(cell[2] for cell in run), palette.style(pen))
        for pen, run in groupby(cells, itemgetter(0, 1))
    ]
    return Strip(segments, canvas.area.width)


def difference(old: Canvas, new: Canvas, palette: Palette) -> str:
    """Textual would send whole rows again, which is several times as much over SSH."""
    parts: list[str] = []
    pen: Pen | None = None
    rows = zip(new.chars, new.inks, new.papers, old.chars, old.inks, old.papers, strict=True)
    for y, row in enumerate(rows):
        if row[:3] == row[3:]:
            continue
        chars, inks, papers = row[:3]
        changed = [
            x
            for x, (char, ink, paper, old_char, old_ink, old_paper) in enumerate(zip(*row))  # noqa: B905
            if char != old_char or paper != old_paper or (ink != old_ink and char != " ")
        ]
        at = None
        for x in changed:
            if not (char := chars[x]):
                continue
            if x != at:
                parts.append(f"\x1b[{y + 1};{x + 1}H" if at is None else f"\x1b[{x + 1}G")
            wanted = inks[x], papers[x]
            if wanted != pen and not (char == " " and pen and pen[1] == papers[x] == BACKGROUND):
                parts.append(palette.change(pen, wanted))
                pen = wanted
            parts.append(char)
            at = x + 1
    return "".join(parts) + "\x1b[0m" if parts else ""
