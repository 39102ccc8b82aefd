"""A canvas as Textual takes it, and filters for what Textual draws itself."""

from itertools import groupby
from operator import itemgetter

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter
from textual.strip import Strip

from gputui.tui.drawing.ascii import to_ascii
from gputui.tui.drawing.canvas import Canvas
from gputui.tui.drawing.palette import Palette


def strip(canvas: Canvas, y: int, palette: Palette) -> Strip:
    segments = [
        Segment("".join(cell[0] for cell in run), palette.style(pen))
        for pen, run in groupby(canvas.row(y), itemgetter(1, 2))
    ]
    return Strip(segments, canvas.area.width)


class AsciiOnly(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [segment._replace(text=to_ascii(segment.text)) for segment in segments]


class Colourless(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [s._replace(style=(s.style or Style()).without_color) for s in segments]
