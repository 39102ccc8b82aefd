"""The few bytes that turn one frame into the next."""

import numpy as np
from numpy.typing import NDArray

from gputui.tui.drawing.canvas import Canvas
from gputui.tui.drawing.cells import SECOND_HALF, role_of, spelled
from gputui.tui.drawing.palette import Palette, Pen

_UTF32 = "utf-32-le"
Places = NDArray[np.intp]
"""Of cells, counted row by row."""


def difference(old: Canvas, new: Canvas, palette: Palette) -> str:
    """Textual would send whole rows again, which is several times as much over SSH.

    Cells go out pen by pen, since a change of colour is three times as long as a move.
    """
    chars, inks, papers = now = _grids(new)
    new_char, new_ink, new_paper = now != _grids(old)
    is_changed = new_char | new_paper | (new_ink & (chars != ord(" ")))
    places = (is_changed & (chars != ord(SECOND_HALF))).nonzero()[0]
    if not len(places):
        return ""
    pens = papers[places] << 16 | inks[places]
    order = pens.argsort(kind="stable")
    places, pens = places[order], pens[order]
    text, is_new_pen = chars[places].tobytes().decode(_UTF32), _differs(pens, 0)
    firsts, runs = _runs(text, places, is_new_pen, new.area.width)
    pen: Pen | None = None
    starts = is_new_pen[firsts].nonzero()[0]
    for run, code in zip(starts.tolist(), pens[is_new_pen].tolist(), strict=True):
        wanted = role_of(chr(code & 0xFFFF)), role_of(chr(code >> 16))
        runs[run], pen = palette.change(pen, wanted) + runs[run], wanted
    return spelled("".join(runs)) + "\x1b[0m"


def _grids(canvas: Canvas) -> NDArray[np.uint32]:
    """Its characters, inks and papers, each as one long row."""
    text = "".join([*canvas.chars, *canvas.inks, *canvas.papers])
    return np.frombuffer(text.encode(_UTF32), "<u4").reshape(3, -1)


def _runs(
    text: str, places: Places, is_new_pen: NDArray[np.bool_], width: int
) -> tuple[Places, list[str]]:
    """Where each run of neighbours begins in the text, and each after the move that leads to it."""
    ys, xs = np.divmod(places, width)
    is_new_row = _differs(ys, 0)
    firsts = (is_new_pen | is_new_row | _differs(xs, 1)).nonzero()[0]
    rows, columns = ((ys + 1) * is_new_row)[firsts].tolist(), (xs[firsts] + 1).tolist()
    cuts = firsts.tolist()
    return firsts, [
        f"\x1b[{row};{column}H{text[first:stop]}" if row else f"\x1b[{column}G{text[first:stop]}"
        for row, column, first, stop in zip(rows, columns, cuts, [*cuts[1:], None], strict=True)
    ]


def _differs(values: NDArray[np.integer], step: int) -> NDArray[np.bool_]:
    """Whether each is other than that step past the one before. The first is."""
    differs = np.ones(len(values), np.bool_)
    differs[1:] = values[1:] != values[:-1] + step
    return differs
